import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { debuglog } from "node:util";
import type { Client as Channel, ClientDuplexStream } from "@grpc/grpc-js";
import { PbfReader, PbfWriter } from "pbf";
import * as wire from "../generated/broker.js";
import { Beacon } from "./beacon.js";
import { now } from "./clock.js";
import type { Endpoint } from "./endpoint.js";
import { CLOSED, type Failure, OLD_BROKER, SILENT, streamFailure } from "./errors.js";
import type { Message } from "./messages.js";

const FIRST_PAUSE_MS = 50;
const LAST_PAUSE_MS = 250;
const MOST_UNANSWERED = 3; // heartbeats
const GOODBYE: Message = { id: 0, release: {} }; // frees all that the stream has

// These keep grpc-js from cancelling a call of its own accord: see Link's #retire.
const NEVER_CANCEL = { "grpc.keepalive_time_ms": -1, "grpc.max_receive_message_length": -1 };

const debug = debuglog("lockbroker");
// Encoding is synchronous, so all streams can share one buffer.
const writer = new PbfWriter(new Uint8Array(1 << 14));

export interface Listener {
  readonly commands: ReadonlyMap<number, unknown>;
  opened(): void;
  welcomed(heartbeatMs: number): void;
  /** A stream broke before its welcome. */
  unwelcomed(failure: Failure): void;
  /** The event was sent when the clock read at least `sent`. */
  received(event: wire.SessionEvent, sent: number, time: number): void;
}

/** All that a link forgets at a break. */
interface Stream {
  call: ClientDuplexStream<Buffer, wire.SessionResponse | Error>;
  channel: Channel;
  cut(failure: Failure): void;
  welcome?: wire.Welcome;
  hasStatus?: boolean;
  unanswered: number;
  outbox: Message[];
}

/** Carries a session's commands on one stream after another. */
export class Link {
  /** Set from the first command until a stream ends with none left. */
  running: Promise<void> | undefined;
  /** A stream was given up for its silence, and the link has sought a welcome ever since. */
  silent = false;
  readonly #endpoint: Endpoint;
  readonly #session: Listener;
  readonly #key = randomBytes(16);
  /** Streams that were given up and are still open, with the ids that they may have carried. */
  readonly #retired = new Map<Stream, number[]>();
  #beacon: Beacon | undefined;
  #stream: Stream | undefined;

  constructor(endpoint: Endpoint, session: Listener) {
    this.#endpoint = endpoint;
    this.#session = session;
  }

  /** One turn of the event loop shares a request. Before the welcome, this only connects, and is false. */
  send(message: Message): boolean {
    const stream = this.#stream;
    if (!stream?.welcome) this.running ??= this.#run();
    else if (stream.outbox.push(message) === 1) setImmediate(flush, stream);
    return stream?.welcome !== undefined;
  }

  beat(): void {
    this.#closeRetired();
    const stream = this.#stream;
    if (stream && ++stream.unanswered > MOST_UNANSWERED) {
      this.silent = true;
      stream.cut(SILENT);
    } else if (stream?.welcome) write(stream, []);
  }

  /** Ends the stream of a session that has nothing left: if it was welcomed, by a goodbye. */
  finish(): void {
    const stream = this.#stream;
    if (stream?.welcome) {
      stream.outbox.push(GOODBYE);
      flush(stream);
      stream.call.end();
    } else stream?.cut(CLOSED);
  }

  /** Waits for the last stream to end. */
  async close(): Promise<void> {
    await this.running;
    this.#beacon?.close();
  }

  async #run(): Promise<void> {
    this.#beacon ??= new Beacon();
    const proof = await this.#beacon.proof;
    for (let pauseMs = 0; this.#session.commands.size > 0; ) {
      const failure = await this.#serve(proof).catch(streamFailure);
      const welcomed = this.#stream?.welcome;
      if (this.#stream) this.#retire(this.#stream);
      this.#stream = undefined;
      debug("the stream to the broker has ended: %s", failure.message);
      pauseMs = welcomed ? 0 : Math.min(2 * pauseMs || FIRST_PAUSE_MS, LAST_PAUSE_MS);
      if (!welcomed) this.#session.unwelcomed(failure);
      if (!welcomed) await sleep(pauseMs);
    }
    this.#closeRetired();
    this.silent = false;
    this.running = undefined;
  }

  /** Opens a stream on a new connection, and resolves to why it ended. */
  async #serve(proof: string | undefined): Promise<Failure> {
    this.#session.opened();
    const channel = this.#endpoint.openChannel(NEVER_CANCEL);
    const metadata = this.#endpoint.metadata();
    // For the half-closes that #retire cannot prevent, such as after a proxy's own status.
    metadata.set("lockbroker-half-close-is-cancel", "1");
    if (proof) metadata.set("lockbroker-proof", proof);
    const call = channel.makeBidiStreamRequest(
      "/lockbroker.v1.Broker/Session",
      (request: Buffer) => request,
      decode,
      metadata,
    );
    return new Promise<Failure>((cut) => {
      const stream: Stream = { call, channel, cut, unanswered: 0, outbox: [] };
      this.#stream = stream;
      call.on("data", (response) => stream === this.#stream && this.#receive(stream, response));
      call.on("error", () => {});
      call.on("status", (status) => {
        stream.hasStatus = true;
        cut(streamFailure(status));
      });
      write(stream, [{ greeting: { session_key: this.#key, owner: thisProcess() } }]);
    });
  }

  /**
   * grpc-js half-closes a call as it cancels it, which frees the stream's holds if a proxy has
   * dropped our metadata. So a stream is only left silent, until the broker ends it or none of its
   * commands is left.
   */
  #retire(stream: Stream): void {
    this.#retired.set(stream, stream.welcome ? [...this.#session.commands.keys()] : []);
    this.#closeRetired();
  }

  #closeRetired(): void {
    for (const [stream, ids] of this.#retired) {
      if (!stream.hasStatus && ids.some((id) => this.#session.commands.has(id))) continue;
      this.#retired.delete(stream);
      stream.call.cancel();
      stream.channel.close();
    }
  }

  #receive(stream: Stream, response: wire.SessionResponse | Error): void {
    if (response instanceof Error) {
      stream.cut(streamFailure(response));
      return;
    }
    const { events, client_time_ms } = response;
    stream.unanswered = 0;
    const time = now();
    for (const event of events) {
      if (event.id !== 0) this.#session.received(event, client_time_ms, time);
      else if (event.failed) stream.cut(OLD_BROKER);
      else if (event.welcome) {
        stream.welcome = event.welcome;
        this.silent = false;
        this.#session.welcomed(event.welcome.heartbeat_ms);
      }
    }
  }
}

function thisProcess(): Partial<wire.Owner> {
  return { program: basename(process.argv[1] ?? "node"), host: hostname(), pid: process.pid };
}

/** Does not throw, since grpc-js would cancel the call. */
function decode(bytes: Buffer): wire.SessionResponse | Error {
  try {
    return wire.readSessionResponse(new PbfReader(bytes));
  } catch {
    return new Error("the broker's response could not be read");
  }
}

function flush(stream: Stream): void {
  if (stream.outbox.length > 0) write(stream, stream.outbox.splice(0));
}

/** Splits the commands into requests that are within the welcome's limits. */
function write(stream: Stream, commands: Message[]): void {
  const { call, welcome } = stream;
  if (!call.writable) return;
  writer.pos = 0;
  wire.writeSessionRequest({ commands, client_time_ms: now(), takes_repeats: true }, writer);
  const half = commands.length >> 1;
  if (
    half &&
    welcome &&
    (commands.length > welcome.max_commands || writer.pos > welcome.max_request_bytes)
  ) {
    write(stream, commands.slice(0, half));
    write(stream, commands.slice(half));
  } else {
    call.write(Buffer.from(writer.buf.subarray(0, writer.pos)));
  }
}
