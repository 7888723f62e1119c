import type { Cached, Grant, Renewed, SessionEvent } from "../generated/broker.js";
import type { Failure } from "./errors.js";
import type { Reporter } from "./events.js";
import type { Message } from "./messages.js";

/** The life of one id. Times are on the clock of clock.ts. */
export class Command {
  /** One that is lost or done has left the session's table. */
  state: "asking" | "held" | "ending" | "lost" | "done" = "asking";
  sent = false;
  giveUpAt = Infinity;
  grant: Grant | undefined;
  deadline = 0;
  grace = 0;
  reachesMaxHold = false;
  /** Of a loss that was reported while it was ending. */
  cause: string | undefined;

  /** Wakes the caller, who finds the outcome in the fields that follow. */
  waiter: (() => void) | undefined;
  cached: Cached | undefined;
  /** Of a fill, get, put or clear. */
  answer: SessionEvent | undefined;
  failure: Failure | undefined;
  loss: string | undefined;
  onLoss: (() => void) | undefined;
  reporter: Reporter | undefined;

  readonly name: string;
  /** To send again. */
  message: Message;

  constructor(message: Message) {
    this.name = message.acquire?.name ?? message.get_or_load?.key ?? "";
    this.message = message;
  }

  /** The cause of a loss by the clock. */
  get lapse(): string {
    return this.reachesMaxHold ? "it reached maxHoldMs" : "no renewal came in time";
  }

  get withdrawal(): Message {
    return { id: this.message.id, generation: this.message.generation, release: {} };
  }

  takeValidity(sent: number, validity: Renewed): void {
    this.deadline = sent + validity.valid_ms;
    this.grace = validity.grace_ms;
    this.reachesMaxHold = validity.reaches_max_hold;
  }

  /** Resolves at the next `wake`. */
  woken(): Promise<void> {
    return new Promise((resolve) => {
      this.waiter = resolve;
    });
  }

  wake(failure?: Failure): void {
    if (!this.waiter) return;
    this.failure = failure;
    this.waiter();
    this.waiter = undefined;
  }
}
