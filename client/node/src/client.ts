import { setTimeout as sleep } from "node:timers/promises";
import { isUint8Array } from "node:util/types";
import type { Cached, SessionEvent } from "../generated/broker.js";
import { Command } from "./command.js";
import { Endpoint } from "./endpoint.js";
import { errorText, isTransient, streamFailure, toError } from "./errors.js";
import { Reporter } from "./events.js";
import { Hold, throwIfLost } from "./hold.js";
import { refuseOwnKey, runLoader } from "./loaders.js";
import {
  acquireMessage,
  amount,
  clearMessage,
  failureRequest,
  fillRequest,
  getMessage,
  invalidateMessage,
  loadMessage,
  type Message,
  putMessage,
  wireTtl,
} from "./messages.js";
import type {
  ClientOptions,
  LoadOptions,
  LockHook,
  LockOptions,
  Logger,
  PutOptions,
} from "./options.js";
import { Session } from "./session.js";
import { type Leader, type LockState, leaderIn, toLockState } from "./state.js";
import { firstState, watch } from "./watching.js";

type Loaded = Uint8Array | string | null;
/** Gives the value, or null if no such thing exists. */
export type Loader = () => Loaded | PromiseLike<Loaded>;

const OBSERVE_RETRY_MS = 500;

/** Any number of holds on one stream. It connects at the first call. */
export class Client {
  readonly #endpoint: Endpoint;
  readonly #session: Session;
  readonly #closed = new AbortController();
  readonly #logger: Logger;
  readonly #sticky: boolean;
  readonly #onEvent: LockHook | undefined;

  constructor(options: ClientOptions = {}) {
    this.#endpoint = new Endpoint(options);
    this.#logger = options.logger ?? console;
    this.#session = new Session(this.#endpoint, this.#logger);
    this.#sticky = options.sticky ?? false;
    this.#onEvent = options.onEvent;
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
    const command = this.#acquire(name, options);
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
    const command = this.#acquire(name, options);
    await this.#ask(command, options.waitMs ?? Infinity, options.signal);
    if (command.failure) throw toError(command.failure);
    return new Hold(this.#session, command, keepMs);
  }

  /** Leader election: the holder leads, and `label`, such as its address, says who it is. */
  campaign(name: string, label: string, options: { signal?: AbortSignal } = {}): Promise<Hold> {
    return this.lock(name, { ...options, label, sticky: false });
  }

  /** Who holds the lock now, and who waits for it. */
  async inspect(name: string): Promise<LockState> {
    return toLockState(await firstState(this.#endpoint, { name, holders_only: false }));
  }

  /** Who leads now. */
  async leader(name: string): Promise<Leader | null> {
    return leaderIn(await firstState(this.#endpoint, { name, holders_only: true }));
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
        for await (const state of watch(this.#endpoint, { name, holders_only: true }, stop)) {
          const leader = leaderIn(state);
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
   * A loaded value is given even if it cannot be stored. If `loader` throws, so does this call,
   * unless `staleMs` lets it give the old value.
   */
  async getOrLoad(key: string, options: LoadOptions, loader: Loader): Promise<Buffer | null> {
    const ttlMs = wireTtl(options.ttlMs);
    const command = new Command(loadMessage(key, options));
    refuseOwnKey(this.#endpoint.address, key);
    await this.#ask(command, options.waitMs ?? 0, options.signal);
    if (command.failure) throw toError(command.failure);
    return command.cached
      ? cachedValue(command.cached)
      : this.#load(command, loader, ttlMs, options.signal);
  }

  /** The fresh value, null if its absence is cached, or else undefined. It loads nothing. */
  async get(key: string): Promise<Buffer | null | undefined> {
    const cached = (await this.#call(getMessage(key)))?.got?.cached;
    return cached && cachedValue(cached);
  }

  /** Gives whether it stored the value. A load that is under way will not replace it. */
  async put(key: string, value: Uint8Array | string, options: PutOptions = {}): Promise<boolean> {
    const bytes = toBuffer(value, "a value must be bytes or a string");
    return (await this.#call(putMessage(key, bytes, options)))?.filled?.stored ?? false;
  }

  /** Drops a cached value, and keeps a load that is under way from storing its own. */
  async invalidate(key: string): Promise<void> {
    await this.#call(invalidateMessage(key));
  }

  /** Invalidates every Redis string whose key starts with `prefix`, and gives how many. */
  async clear(prefix: string): Promise<number> {
    return (await this.#call(clearMessage(prefix)))?.cleared?.count ?? 0;
  }

  /** Frees what is still held, and fails what is still waiting. */
  close(): Promise<void> {
    this.#closed.abort();
    return this.#session.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #acquire(name: string | readonly string[], options: LockOptions): Command {
    const command = new Command(acquireMessage(name, options, this.#sticky));
    if (this.#onEvent) {
      command.reporter = new Reporter(
        this.#onEvent,
        this.#logger,
        command.name,
        options.mode ?? "exclusive",
      );
    }
    return command;
  }

  /** Uses the turn that `command` holds. */
  async #load(
    command: Command,
    loader: Loader,
    ttlMs: number,
    signal: AbortSignal | undefined,
  ): Promise<Buffer | null> {
    const key = JSON.stringify(command.name);
    let value: Buffer | null;
    try {
      const loaded = await runLoader(this.#endpoint.address, command.name, loader);
      value =
        loaded === null ? null : toBuffer(loaded, "a loader must return bytes, a string or null");
    } catch (error) {
      if (signal?.aborted) void this.#session.end(command);
      else await this.#session.end(command, 0, failureRequest(error));
      const stale = command.answer?.filled?.stale;
      if (!stale) throw error;
      this.#session.warn(`serving ${key} stale, as its loader failed: ${errorText(error)}`);
      return cachedValue(stale);
    }
    // With no fill, this is a release and not a failure: the waiters can load the value too.
    const fill = fillRequest(value, ttlMs);
    await this.#session.end(command, 0, fill);
    const refusal = fill ? command.failure?.message : "it is too large to send";
    if (refusal) this.#session.warn(`the value of ${key} was not stored: ${refusal}`);
    return value;
  }

  async #call(message: Message): Promise<SessionEvent | undefined> {
    const command = new Command(message);
    await this.#session.ask(command, 0);
    if (command.failure) throw toError(command.failure);
    return command.answer;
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
function cachedValue({ absent, value }: Cached): Buffer | null {
  return absent ? null : Buffer.from(value ?? "");
}

function toBuffer(value: Uint8Array | string, rule: string): Buffer {
  if (typeof value === "string" || isUint8Array(value)) return Buffer.from(value);
  throw new TypeError(`${rule}, not ${typeof value}`);
}
