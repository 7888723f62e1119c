import type { Cached, Grant } from "../generated/broker.js";
import type { Command } from "./commands.js";
import type { Failure } from "./errors.js";

export type State =
  | "pending"
  | "parked" // refused for now, and to be sent again
  | "held"
  | "lost" // but not let go by the application yet
  | "ending" // its release or fill is not answered yet
  | "ended";

/** One command, and the hold that it may become. Times are on `performance.now()`. */
export class Call {
  id = 0;
  state: State = "pending";
  /** Of the next answer or renewal. */
  deadline = Infinity;
  validUntil = 0;
  keepMs = 0;
  waiter: (() => void) | undefined;
  grant: Grant | undefined;
  cached: Cached | undefined;
  failure: Failure | undefined;
  loss: string | undefined;
  onLoss: (() => void) | undefined;
  readonly command: Command;
  readonly waitEnds: number;
  readonly patienceMs: number;

  /** The command is retried for `waitMs`. Its answer may take `patienceMs` longer than usual. */
  constructor(command: Command, waitMs: number, patienceMs = 0) {
    this.command = command;
    this.waitEnds = waitMs === Infinity ? waitMs : performance.now() + waitMs;
    this.patienceMs = patienceMs;
  }

  /** Resolves at the next `wake`. The outcome is in the fields. */
  woken(): Promise<void> {
    this.wake();
    return new Promise((resolve) => {
      this.waiter = resolve;
    });
  }

  wake(): void {
    this.waiter?.();
    this.waiter = undefined;
  }

  markLost(reason: string): void {
    this.loss ??= reason;
    // The application's listeners must not run in the middle of the session's bookkeeping.
    if (this.onLoss) queueMicrotask(this.onLoss);
  }

  releaseByToken(): Command {
    return { id: this.id, release: { token: this.grant?.token, keep_ms: this.keepMs } };
  }
}
