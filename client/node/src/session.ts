import { debuglog } from "node:util";
import { type Client as Channel, status } from "@grpc/grpc-js";
import {
  type Grant,
  LostReason,
  type SessionEvent,
  type SessionResponse,
} from "../generated/broker.js";
import type { Call } from "./call.js";
import { type Command, shortenWait } from "./commands.js";
import type { Endpoint } from "./endpoint.js";
import { CLOSED, type Failure, isTransient, SILENT, streamFailure, toError } from "./errors.js";
import { type Listener, Stream } from "./stream.js";

const HEARTBEAT_MS = 500;
const ANSWER_GRACE_MS = 5000; // how long after its wait a call still expects the broker's answer
const RELEASE_PATIENCE_MS = 60_000; // how long a release that nobody waits for is still retried
const IDLE_LIMIT_MS = 1000; // an unused stream ends, which lets the process exit
const FIRST_RETRY_MS = 50;
const LAST_RETRY_MS = 1000;

const debug = debuglog("lockbroker");

const RAN_OUT = "its validity ran out without a renewal";
const GONE = "Redis no longer has it";
const LOSS_REASONS: Partial<Record<LostReason, string>> = {
  [LostReason.REASON_UNREACHABLE]: "Redis confirmed no renewal in time",
  [LostReason.REASON_GONE]: GONE,
  [LostReason.REASON_FORCED]: "it was released by force",
  [LostReason.REASON_MAX_HOLD]: "it reached maxHoldMs",
  [LostReason.REASON_SHUTDOWN]: "the broker is shutting down",
};

/** Carries every call of one client over one stream after another. */
export class Session implements Listener {
  readonly #endpoint: Endpoint;
  readonly #calls = new Map<number, Call>();
  #lastId = 0;
  #channel: Channel | undefined;
  #stream: Stream | undefined;
  #reconnect: NodeJS.Timeout | undefined;
  #retryMs = 0;
  #lastCached: Call["cached"];
  #timer: NodeJS.Timeout | undefined;
  #alarm = Infinity;
  #nextDeadline = Infinity; // no call's deadline is earlier
  #lastUsed = 0;
  #closing: Promise<void> | undefined;

  constructor(endpoint: Endpoint) {
    this.#endpoint = endpoint;
  }

  /** Resolves once the call is held, answered or failed. */
  start(call: Call): Promise<void> {
    if (this.#closing) throw toError(CLOSED);
    const answered = call.woken();
    this.#submit(call);
    return answered;
  }

  isValid(call: Call): boolean {
    if (call.state === "held" && performance.now() >= call.deadline) this.#lose(call, RAN_OUT);
    return call.state === "held";
  }

  /**
   * Ends a call in any state. Only a valid hold waits for the broker, and only a valid loader's
   * turn sends its `fill`.
   */
  release(call: Call, keepMs = 0, fill?: Command): Promise<void> | undefined {
    if (this.isValid(call)) {
      const answered = call.woken();
      call.state = "ending";
      call.keepMs = keepMs;
      this.#send(fill ?? { id: call.id, release: { keep_ms: keepMs } });
      return answered;
    }
    if (call.state === "lost" && !this.#closing) {
      call.state = "ending";
      call.keepMs = keepMs;
      this.#calls.set(call.id, call);
      this.#expect(call, performance.now() + RELEASE_PATIENCE_MS);
      this.#send(call.releaseByToken());
    } else if (call.state === "pending" || call.state === "parked") {
      this.#withdraw(call);
      call.wake();
    }
    return undefined;
  }

  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  receive(response: SessionResponse): void {
    this.#retryMs = 0;
    const now = performance.now();
    this.#lastUsed = now;
    for (const event of response.events) {
      if (event.cached && !event.cached.repeat) this.#lastCached = event.cached;
      const call = this.#calls.get(event.id);
      if (call) this.#apply(call, event, response.client_time_ms, now);
    }
  }

  broken(failure: Failure): void {
    this.#channel?.close();
    this.#channel = this.#stream = undefined;
    const now = performance.now();
    const retry = isTransient(failure);
    for (const call of this.#calls.values()) {
      if (call.state === "held") this.#lose(call, `its stream broke: ${failure.message}`);
      else if (call.state === "ending") retry ? call.wake() : this.#end(call);
      else if (!retry || now >= call.waitEnds) this.#end(call, failure);
    }
    if (this.#calls.size === 0) return;
    debug("no stream to the broker, trying again: %s", failure.message);
    this.#retryMs = Math.min(this.#retryMs * 2 || FIRST_RETRY_MS, LAST_RETRY_MS);
    this.#reconnect = setTimeout(() => this.#connect(), this.#retryMs);
  }

  async #close(): Promise<void> {
    for (const call of this.#calls.values()) {
      if (call.state === "held") this.#lose(call, CLOSED.message);
      else if (call.state !== "ending") this.#end(call, CLOSED);
    }
    if (!this.#stream) this.#connect(); // one more try for the releases that are owed
    clearTimeout(this.#reconnect);
    clearTimeout(this.#timer);
    await this.#stream?.finish();
    this.#channel?.close();
    for (const call of this.#calls.values()) this.#end(call);
  }

  /** A new stream knows nothing of the last, so all is said again. */
  #connect(): void {
    clearTimeout(this.#reconnect);
    this.#reconnect = undefined;
    if (this.#calls.size === 0) return;
    try {
      this.#channel ??= this.#endpoint.openChannel();
    } catch (error) {
      this.broken(streamFailure(error));
      return;
    }
    this.#stream = new Stream(this.#channel, this.#endpoint.metadata(), this);
    const now = performance.now();
    for (const call of this.#calls.values()) {
      if (call.state === "ending") {
        this.#stream.send(call.releaseByToken());
      } else if (call.state === "pending") {
        shortenWait(call.command, call.waitEnds - now);
        this.#stream.send(call.command);
      }
    }
  }

  /** Without a stream the command is dropped: `#connect` says what the calls need. */
  #send(command: Command): void {
    if (this.#stream) this.#stream.send(command);
    else if (!this.#reconnect) this.#connect();
  }

  #submit(call: Call): void {
    call.id = call.command.id = ++this.#lastId;
    call.state = "pending";
    this.#calls.set(call.id, call);
    this.#expect(call, call.waitEnds + call.patienceMs + ANSWER_GRACE_MS);
    this.#send(call.command);
  }

  #resubmit(call: Call, now: number): void {
    this.#calls.delete(call.id);
    shortenWait(call.command, call.waitEnds - now);
    this.#submit(call);
  }

  #apply(call: Call, event: SessionEvent, sent: number, now: number): void {
    if (event.granted) {
      this.#grant(call, event.granted, sent + event.granted.valid_ms, now);
    } else if (event.released) {
      if (call.state === "held") {
        this.#lose(call, "it was released by its token");
      } else {
        if (!event.released.was_held && call.waiter) call.markLost(GONE);
        this.#end(call);
      }
    } else if (event.renewed) {
      if (!this.isValid(call)) return;
      call.deadline = call.validUntil = Math.max(call.deadline, sent + event.renewed.valid_ms);
    } else if (event.lost) {
      const reason = LOSS_REASONS[event.lost.reason] ?? "the broker ended it";
      if (call.state === "held") this.#lose(call, reason);
      else if (call.waiter) call.markLost(reason);
    } else if (event.failed) {
      this.#refuse(call, event.failed, now);
    } else if (event.cached || event.filled || event.invalidated) {
      call.cached = event.cached && this.#lastCached;
      this.#end(call);
    }
  }

  #grant(call: Call, grant: Grant, deadline: number, now: number): void {
    if (now < deadline) {
      call.state = "held";
      call.grant = grant;
      call.validUntil = deadline;
      this.#expect(call, deadline);
      call.wake();
      return;
    }
    // This process stalled, and the grant is of no use any more.
    this.#withdraw(call);
    if (now < call.waitEnds + call.patienceMs) this.#resubmit(call, now);
    else
      this.#end(call, { code: status.NOT_FOUND, message: "the grant ran out before it was read" });
  }

  #refuse(call: Call, failure: Failure, now: number): void {
    if (call.state === "held") {
      this.#lose(call, failure.message);
    } else if (call.state === "ending") {
      // The broker keeps trying a release that Redis did not confirm.
      this.#end(call, isTransient(failure) ? undefined : failure);
    } else if (isTransient(failure) && now + HEARTBEAT_MS < call.waitEnds) {
      call.state = "parked";
      this.#expect(call, now + HEARTBEAT_MS);
    } else {
      this.#end(call, failure);
    }
  }

  /** One timer serves all calls: the table is walked only when a deadline may have passed. */
  #expect(call: Call, deadline: number): void {
    call.deadline = deadline;
    if (deadline < this.#nextDeadline) this.#nextDeadline = deadline;
    if (deadline < this.#alarm || this.#alarm === Infinity) this.#setAlarm();
  }

  #setAlarm(): void {
    const now = performance.now();
    this.#alarm = Math.min(this.#nextDeadline, now + HEARTBEAT_MS);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#tick(), Math.max(1, Math.ceil(this.#alarm - now)));
  }

  #tick(): void {
    const now = performance.now();
    this.#alarm = now; // keeps `#expect` from setting an alarm for each call
    if (now >= this.#nextDeadline) {
      this.#nextDeadline = Infinity;
      for (const call of this.#calls.values()) {
        if (now >= call.deadline) this.#expire(call, now);
        else this.#expect(call, call.deadline);
      }
    }
    if (this.#calls.size > 0) {
      this.#stream?.heartbeat();
    } else if (now >= this.#lastUsed + IDLE_LIMIT_MS) {
      void this.#stream?.finish();
      this.#stream = undefined;
      this.#alarm = Infinity;
      return;
    }
    this.#setAlarm();
  }

  #expire(call: Call, now: number): void {
    if (call.state === "held") {
      this.#lose(call, RAN_OUT);
    } else if (call.state === "parked") {
      this.#resubmit(call, now);
    } else if (call.state === "pending") {
      this.#withdraw(call);
      this.#end(call, SILENT);
    } else if (call.waiter) {
      call.wake();
      this.#expect(call, now + RELEASE_PATIENCE_MS);
    } else {
      this.#end(call);
    }
  }

  /** Cancels a wait. The release also ends a grant that is already on its way. */
  #withdraw(call: Call): void {
    this.#calls.delete(call.id);
    call.state = "ended";
    this.#stream?.send({ id: call.id, release: { keep_ms: 0 } });
  }

  #lose(call: Call, reason: string): void {
    this.#calls.delete(call.id);
    call.state = "lost";
    call.validUntil = Math.min(call.validUntil, performance.now());
    call.markLost(reason);
  }

  #end(call: Call, failure?: Failure): void {
    this.#calls.delete(call.id);
    call.state = "ended";
    call.failure = failure;
    call.wake();
  }
}
