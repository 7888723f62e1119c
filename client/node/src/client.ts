import { setTimeout as sleep } from "node:timers/promises";
import { isUint8Array } from "node:util/types";
import { Command } from "./command.js";
import { Endpoint } from "./endpoint.js";
import { isTransient, SILENT, streamFailure, toError } from "./errors.js";
import { Hold, throwIfLost } from "./hold.js";
import { type Leader, watchLeader } from "./leader.js";
import {
  acquireMessage,
  amount,
  fillRequest,
  invalidateMessage,
  loadMessage,
  type Message,
} from "./messages.js";
import type { ClientOptions, LoadOptions, LockOptions } from "./options.js";
import { Session } from "./session.js";

type Loaded = Uint8Array | string | null;
/** Gives the value, or null if no such thing exists. */
export type Loader = () => Loaded | PromiseLike<Loaded>;

const INSPECT_TIMEOUT_MS = 5000;
const OBSERVE_RETRY_MS = 500;

/** Any number of holds on one stream. It connects at the first call. */
export class Client {
  readonly #endpoint: Endpoint;
  readonly #session: Session;
  readonly #closed = new AbortController();

  constructor(options: ClientOptions = {}) {
    this.#endpoint = new Endpoint(options);
    this.#session = new Session(this.#endpoint, options.logger ?? console);
  }

  /**
   * Runs `work` under one lock, or several taken all or none, and then releases.
   * Rejects with what `work` threw, or else with a LostError if the hold was lost meanwhile.
   */
  async withLock<T>(
    name: string | readonly string[],
    options: LockOptions,
    work: (hold: Hold) => T | PromiseLike<T>,
  ): Promise<T> {
    const keepMs = amount("keepMs", options.keepMs);
    const command = new Command(acquireMessage(name, options));
    await this.#ask(command, options.waitMs ?? Infinity, options.signal);
    if (command.failure) throw toError(command.failure);
    let result: T;
    try {
      result = await work(new Hold(this.#session, command, keepMs));
    } catch (error) {
      await this.#session.end(command);
      throw error;
    }
    await this.#session.end(command, keepMs);
    throwIfLost(command);
    return result;
  }

  /** Takes a lock that the caller must release, by `await using` or `hold.release()`. */
  async lock(name: string | readonly string[], options: LockOptions = {}): Promise<Hold> {
    const keepMs = amount("keepMs", options.keepMs);
    const command = new Command(acquireMessage(name, options));
    await this.#ask(command, options.waitMs ?? Infinity, options.signal);
    if (command.failure) throw toError(command.failure);
    return new Hold(this.#session, command, keepMs);
  }

  /** Leader election: the holder leads, and `label`, such as its address, says who it is. */
  campaign(name: string, label: string, options: { signal?: AbortSignal } = {}): Promise<Hold> {
    return this.lock(name, { ...options, label });
  }

  /** Who leads now. */
  async leader(name: string): Promise<Leader | null> {
    const timeout = AbortSignal.timeout(INSPECT_TIMEOUT_MS);
    try {
      for await (const leader of watchLeader(this.#endpoint, name, timeout)) return leader;
    } catch (error) {
      throw toError(streamFailure(error));
    }
    throw toError(SILENT);
  }

  /** Who leads now, then each change, through reconnects, until `signal` aborts or `close`. */
  async *observe(
    name: string,
    { signal }: { signal?: AbortSignal } = {},
  ): AsyncGenerator<Leader | null, void> {
    const stop = AbortSignal.any([this.#closed.signal, ...(signal ? [signal] : [])]);
    let lastFence: number | undefined;
    while (!stop.aborted) {
      try {
        for await (const leader of watchLeader(this.#endpoint, name, stop)) {
          if ((leader?.fence ?? 0) === lastFence) continue;
          lastFence = leader?.fence ?? 0;
          yield leader;
        }
      } catch (error) {
        const failure = streamFailure(error);
        if (!isTransient(failure)) throw toError(failure);
      }
      if (!stop.aborted) await sleep(OBSERVE_RETRY_MS);
    }
  }

  /**
   * The cached value, or else what one caller in the fleet loads. Null means absent.
   * If `loader` throws, so does this call, and the turn passes to a waiter.
   */
  async getOrLoad(key: string, options: LoadOptions, loader: Loader): Promise<Buffer | null> {
    const { waitMs, signal } = options;
    const ttlMs = amount("ttlMs", options.ttlMs, Number.MAX_SAFE_INTEGER);
    const command = new Command(loadMessage(key, waitMs));
    await this.#ask(command, waitMs ?? 0, signal);
    if (command.failure) throw toError(command.failure);
    if (command.cached) return command.cached.absent ? null : toBuffer(command.cached.value ?? "");

    let value: Buffer | null;
    let fill: Message["fill"];
    try {
      const loaded = await loader();
      value = loaded === null ? null : toBuffer(loaded);
      fill = fillRequest(value, ttlMs);
    } catch (error) {
      void this.#session.end(command);
      throw error;
    }
    await this.#session.end(command, 0, fill);
    if (command.failure) throw toError(command.failure);
    return value;
  }

  /** Drops a cached value, and keeps a load that is under way from storing its own. */
  async invalidate(key: string): Promise<void> {
    const command = new Command(invalidateMessage(key));
    await this.#session.ask(command, 0);
    if (command.failure) throw toError(command.failure);
  }

  /** Frees what is still held, and fails what is still waiting. */
  close(): Promise<void> {
    this.#closed.abort();
    return this.#session.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #ask(command: Command, waitMs: number, signal: AbortSignal | undefined): Promise<void> {
    return signal
      ? this.#askAbortable(command, waitMs, signal)
      : this.#session.ask(command, waitMs);
  }

  async #askAbortable(command: Command, waitMs: number, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const answered = this.#session.ask(command, waitMs);
    const cancel = () => void this.#session.end(command);
    signal.addEventListener("abort", cancel);
    await answered;
    signal.removeEventListener("abort", cancel);
    signal.throwIfAborted();
  }
}

/** Copies, so that a small value does not keep a whole response alive. */
function toBuffer(value: Uint8Array | string): Buffer {
  if (typeof value === "string" || isUint8Array(value)) return Buffer.from(value);
  throw new TypeError(`a loader must return bytes, a string or null, not ${typeof value}`);
}
