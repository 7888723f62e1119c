import { status } from "@grpc/grpc-js";
import type { Call } from "./call.js";
import { amount } from "./commands.js";
import { LostError, toError } from "./errors.js";
import type { Session } from "./session.js";

/** A held lock. The broker renews it until it is released or lost. */
export class Hold {
  readonly #session: Session;
  readonly #call: Call;
  readonly #keepMs: number;
  #lost: AbortController | undefined;

  /** @internal */
  constructor(session: Session, call: Call, keepMs: number) {
    this.#session = session;
    this.#call = call;
    this.#keepMs = keepMs;
  }

  /** The lock's name; of several, the first. */
  get name(): string {
    return this.#call.command.acquire?.name ?? "";
  }

  /** Above the fence of every earlier holder of `name`. Send it with each write. */
  get fence(): number {
    return this.#call.grant?.fence ?? 0;
  }

  /** The fence of each name. */
  get fences(): Record<string, number> {
    return { [this.name]: this.fence, ...this.#call.grant?.extra_fences };
  }

  /** Whether the lock is still held, by the clock at this moment. */
  get valid(): boolean {
    return this.#session.isValid(this.#call);
  }

  /** When, on `performance.now()`, the hold is lost unless renewed; or when it was lost. */
  get validUntil(): number {
    return this.#call.validUntil;
  }

  /** Aborts with a LostError when the hold is lost: stop the work that it protects. */
  get signal(): AbortSignal {
    if (!this.#lost) {
      const lost = new AbortController();
      this.#call.onLoss = () => lost.abort(lossError(this.#call));
      this.#lost = lost;
    }
    if (!this.valid && this.#call.loss && !this.#lost.signal.aborted) this.#call.onLoss?.();
    return this.#lost.signal;
  }

  /** Lets go. Rejects with a LostError if the hold had been lost. */
  async release(options?: { keepMs?: number }): Promise<void> {
    await this.#session.release(this.#call, amount("keepMs", options?.keepMs ?? this.#keepMs));
    throwIfLost(this.#call);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }
}

function lossError({ command, loss }: Call): LostError {
  const name = JSON.stringify(command.acquire?.name);
  return new LostError(`lost the lock ${name}: ${loss}`, status.NOT_FOUND);
}

/** @internal */
export function throwIfLost(call: Call): void {
  if (call.loss) throw lossError(call);
  if (call.failure) throw toError(call.failure);
}
