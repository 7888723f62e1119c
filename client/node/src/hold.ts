import { status } from "@grpc/grpc-js";
import { toPerformanceTime } from "./clock.js";
import type { Command } from "./command.js";
import { LostError, toError } from "./errors.js";
import { amount } from "./messages.js";
import type { Session } from "./session.js";

/** A held lock. It is renewed until it is released or lost, through restarts of the broker. */
export class Hold {
  readonly #session: Session;
  readonly #command: Command;
  readonly #keepMs: number;
  #lost: AbortController | undefined;

  /** @internal */
  constructor(session: Session, command: Command, keepMs: number) {
    this.#session = session;
    this.#command = command;
    this.#keepMs = keepMs;
  }

  /** The lock's name; of several, the first. */
  get name(): string {
    return this.#command.name;
  }

  /** Above the fence of every earlier holder of `name`. Send it with each write. */
  get fence(): number {
    return this.#command.grant?.fence ?? 0;
  }

  /** The fence of each name. */
  get fences(): Record<string, number> {
    return { [this.name]: this.fence, ...this.#command.grant?.extra_fences };
  }

  /**
   * Whether the lock is still held, by the clock at this moment. After a blocked event loop, a hold
   * with a long `leaseMs` is not valid until the broker confirms that it was never interrupted.
   */
  get valid(): boolean {
    return this.#session.isValid(this.#command);
  }

  /** When, on `performance.now()`, the hold is lost unless renewed; or when it was lost. */
  get validUntil(): number {
    return toPerformanceTime(this.#command.deadline);
  }

  /** Aborts with a LostError when the hold is lost: stop the work that it protects. */
  get signal(): AbortSignal {
    if (!this.#lost) {
      const lost = new AbortController();
      this.#command.onLoss = () => lost.abort(lossError(this.#command));
      this.#lost = lost;
    }
    if (!this.valid && this.#command.loss && !this.#lost.signal.aborted) this.#command.onLoss?.();
    return this.#lost.signal;
  }

  /** Always lets go. Rejects with a LostError if the hold had been lost, and with the refusal of a `keepMs`. */
  async release(options?: { keepMs?: number }): Promise<void> {
    await this.#session.end(this.#command, amount("keepMs", options?.keepMs ?? this.#keepMs));
    throwIfLost(this.#command);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }
}

function lossError({ loss = "" }: Command): LostError {
  return new LostError(loss, status.NOT_FOUND);
}

/** @internal */
export function throwIfLost(command: Command): void {
  if (command.loss) throw lossError(command);
  if (command.failure) throw toError(command.failure);
}
