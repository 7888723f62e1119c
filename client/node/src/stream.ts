import type { Client as Channel, ClientDuplexStream, Metadata } from "@grpc/grpc-js";
import { PbfReader, PbfWriter } from "pbf";
import {
  readSessionResponse,
  type SessionResponse,
  writeSessionRequest,
} from "../generated/broker.js";
import { type Command, MAX_REQUEST_BYTES } from "./commands.js";
import { type Failure, streamFailure } from "./errors.js";

const BATCH_COMMANDS = 4096;
const FINISH_TIMEOUT_MS = 3000;

// Encoding is synchronous, so all streams can share one buffer.
const writer = new PbfWriter(new Uint8Array(1 << 14));

export interface Listener {
  receive(response: SessionResponse): void;
  broken(failure: Failure): void;
}

/** One Session call. All that is sent in one turn of the event loop shares a request. */
export class Stream {
  readonly #call: ClientDuplexStream<Buffer, SessionResponse>;
  readonly #ended: Promise<void>;
  #outbox: Command[] = [];
  #open = true;

  constructor(channel: Channel, metadata: Metadata, listener: Listener) {
    this.#call = channel.makeBidiStreamRequest(
      "/lockbroker.v1.Broker/Session",
      (request: Buffer) => request,
      (bytes) => readSessionResponse(new PbfReader(bytes)),
      metadata,
    );
    let reporting = true;
    this.#call.on("data", (response) => reporting && listener.receive(response));
    this.#call.on("error", () => {}); // "status" follows
    this.#ended = new Promise((resolve) => {
      this.#call.on("status", (status) => {
        const unexpected = this.#open;
        reporting = this.#open = false;
        if (unexpected) listener.broken(streamFailure(status));
        resolve();
      });
    });
  }

  send(command: Command): void {
    if (this.#outbox.push(command) === 1) setImmediate(this.#flush);
  }

  /** Sends the clock alone, unless earlier requests are still stuck. */
  heartbeat(): void {
    if (this.#call.writableLength === 0) this.#write([]);
  }

  /** Half-closes, which frees all that the stream holds. The listener is not told of the end. */
  async finish(): Promise<void> {
    this.#flush();
    this.#open = false;
    this.#call.end();
    const timeout = setTimeout(() => this.#call.cancel(), FINISH_TIMEOUT_MS);
    await this.#ended;
    clearTimeout(timeout);
  }

  readonly #flush = (): void => {
    const commands = this.#outbox;
    this.#outbox = [];
    if (!this.#open) return;
    for (let first = 0; first < commands.length; first += BATCH_COMMANDS) {
      this.#write(commands.slice(first, first + BATCH_COMMANDS));
    }
  };

  #write(commands: Command[]): void {
    writer.pos = 0;
    const client_time_ms = Math.floor(performance.now());
    writeSessionRequest({ commands, client_time_ms, takes_repeats: true }, writer);
    if (writer.pos > MAX_REQUEST_BYTES && commands.length > 1) {
      const half = commands.length >> 1;
      this.#write(commands.slice(0, half));
      this.#write(commands.slice(half));
    } else {
      this.#call.write(Buffer.from(writer.buf.subarray(0, writer.pos)));
    }
  }
}
