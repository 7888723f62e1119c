import type { Cached, SessionEvent } from "../generated/broker.js";
import { now } from "./clock.js";
import type { Command } from "./command.js";
import type { Endpoint } from "./endpoint.js";
import { CLOSED, type Failure, isLasting, isTransient, SILENT, toError } from "./errors.js";
import { Link, type Listener } from "./link.js";
import type { Message } from "./messages.js";
import type { Logger } from "./options.js";

const PATIENCE_MS = 5000; // for the answer to a release, and for a renewal after a stall
const RELEASE_RETRY_MS = 60_000; // how long a release is tried while no broker answers
const IDLE_LIMIT_MS = 1000; // an unused stream ends, which lets the process exit

/** The table of commands, with the rules of docs/sessions.md. Its link does the I/O. */
export class Session implements Listener {
  readonly commands = new Map<number, Command>();
  readonly #link: Link;
  readonly #logger: Logger;
  #lastId = 0;
  #lastUsed = 0;
  #cached: Cached | undefined; // the last that was not a repeat
  #closed = false;
  #timer: NodeJS.Timeout | undefined;
  #alarm = Infinity;
  #heartbeatMs = 1000;
  #nextBeat = 0;
  #excusedUntil = 0;

  constructor(endpoint: Endpoint, logger: Logger) {
    this.#link = new Link(endpoint, this);
    this.#logger = logger;
  }

  /** Resolves once the command is held or done. */
  ask(command: Command, waitMs: number): Promise<void> {
    if (this.#closed) throw toError(CLOSED);
    if (waitMs !== Infinity) {
      command.message.asked_at_ms = now();
      command.giveUpAt = command.message.asked_at_ms + waitMs;
    }
    command.message.id = ++this.#lastId;
    this.commands.set(this.#lastId, command);
    command.sent = this.#link.send(command.message);
    return command.woken();
  }

  /** It does not wait for the timer to lose a hold that is past hope: that is late after a stall. */
  isValid(command: Command, time = now()): boolean {
    if (command.state === "held" && time >= command.deadline + command.grace)
      this.#abandon(command);
    return command.state === "held" && time < command.deadline;
  }

  /** Ends a command in any state. Only one that is held sends `fill`, and awaits the broker. */
  end(command: Command, keep_ms = 0, fill?: Message["fill"]): Promise<void> | undefined {
    const time = now();
    this.isValid(command, time);
    const { state, message } = command;
    const { id = 0, generation = 0 } = message;
    if (state === "asking") this.#withdraw(command, CLOSED);
    if (state !== "held" && (state !== "lost" || this.#closed)) return;
    const token = state === "lost" ? command.grant?.token : undefined;
    command.message =
      fill && state === "held"
        ? { id, generation, asked_at_ms: time, fill }
        : { id, generation, asked_at_ms: time, release: { token, keep_ms } };
    command.state = "ending";
    command.giveUpAt = time + RELEASE_RETRY_MS;
    command.reporter?.releasing();
    if (state === "lost") this.commands.set(id, command);
    this.#link.send(command.message);
    return state === "held" ? command.woken() : undefined;
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const command of this.commands.values()) {
      if (command.state === "asking") this.#withdraw(command, CLOSED);
      else if (command.state === "held") this.#lose(command, CLOSED.message);
    }
    if (this.commands.size === 0) this.#link.finish();
    await this.#link.close();
    clearTimeout(this.#timer);
  }

  opened(): void {
    this.#nextBeat = now() + this.#heartbeatMs;
    this.#setAlarm(this.#nextBeat);
  }

  welcomed(heartbeatMs: number): void {
    this.#heartbeatMs = heartbeatMs;
    this.opened();
    for (const command of this.commands.values()) this.#sendAgain(command);
  }

  unwelcomed(failure: Failure): void {
    const time = now();
    for (const command of this.commands.values()) {
      if (time < command.giveUpAt && !isLasting(failure)) continue;
      if (command.state === "asking") this.#withdraw(command, failure);
      else if (command.state === "ending") {
        this.#unconfirmed(command, failure);
        this.#finish(command);
      }
    }
  }

  received(event: SessionEvent, sent: number, time: number): void {
    this.#lastUsed = time;
    if (event.cached && !event.cached.repeat) this.#cached = event.cached;
    const command = this.commands.get(event.id);
    if (command?.state === "asking") {
      if (event.granted && sent + event.granted.valid_ms <= time) {
        this.#sendAgain(command);
      } else if (event.granted) {
        command.state = "held";
        command.grant = event.granted;
        command.takeValidity(sent, event.granted);
        this.#setAlarm(command.deadline);
        command.reporter?.granted(event.granted.fence);
        command.wake();
      } else if (event.failed || event.cached) {
        command.cached = event.cached && this.#cached;
        this.#finish(command, event.failed);
      } else if (event.got || event.filled || event.invalidated || event.cleared) {
        command.answer = event;
        this.#finish(command);
      }
    } else if (command?.state === "held") {
      const loss = event.lost ?? event.failed;
      if (loss) this.#lose(command, loss.message);
      else if (event.renewed && sent + event.renewed.valid_ms >= command.deadline) {
        command.takeValidity(sent, event.renewed);
        this.#setAlarm(command.deadline);
      }
    } else if (event.failed && command && isTransient(event.failed)) {
      this.#unconfirmed(command, event.failed);
      this.#finish(command);
    } else if (command && (event.released || event.filled || event.cached || event.failed)) {
      if (event.released?.was_held === false) {
        this.#report(command, command.cause ?? "it had ended before its release");
      }
      if (event.filled) command.answer = event;
      this.#finish(command, event.failed);
    } else if (command && event.lost) {
      command.cause = event.lost.message;
    }
  }

  #setAlarm(at: number): void {
    if (at >= this.#alarm) return;
    this.#alarm = at;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#onTimer(), Math.max(at - now(), 1)).unref();
  }

  #onTimer(): void {
    const time = now();
    if (time - this.#alarm > this.#heartbeatMs) this.#excusedUntil = time + PATIENCE_MS;
    if (time >= this.#nextBeat) {
      this.#nextBeat = time + this.#heartbeatMs;
      this.#link.beat();
    }
    let next = this.#nextBeat;
    for (const command of this.commands.values()) {
      const due = this.#due(command);
      if (time < due) next = Math.min(next, due);
      else if (command.state === "held") this.#abandon(command);
      else if (command.state === "asking") this.#withdraw(command, SILENT);
      else {
        this.#unconfirmed(command, SILENT);
        this.#closed ? this.#finish(command) : command.wake();
      }
    }
    if (this.commands.size === 0 && time >= this.#lastUsed + IDLE_LIMIT_MS) this.#link.finish();
    this.#alarm = Infinity;
    if (this.#link.running) this.#setAlarm(next);
  }

  /** When the timer must lose a hold, or end a wait that the broker has not. */
  #due({ state, deadline, grace, giveUpAt, waiter, message }: Command): number {
    if (state === "asking") return this.#link.silent ? giveUpAt : Infinity;
    if (state === "held") return Math.min(deadline + grace, Math.max(deadline, this.#excusedUntil));
    const awaited = state === "ending" && (waiter || this.#closed);
    return awaited ? (message.asked_at_ms ?? 0) + PATIENCE_MS : Infinity;
  }

  #sendAgain(command: Command): void {
    const { message, grant, deadline } = command;
    const resume = grant && { token: grant.token, deadline_ms: deadline };
    command.message = { ...message, generation: (message.generation ?? 0) + 1, resume };
    command.sent = this.#link.send(command.message);
    if (command.state === "ending" && !grant) this.#link.send(command.withdrawal);
  }

  /**
   * Ends a wait. The command stays until the broker answers, as a grant may be on its way.
   * One that gets no grant leaves at once: a put that was sent again could undo a later one.
   */
  #withdraw(command: Command, failure: Failure): void {
    const mayBeGranted = command.sent && (command.message.acquire || command.message.get_or_load);
    command.state = "ending";
    command.giveUpAt = now() + RELEASE_RETRY_MS;
    command.wake(failure);
    this.#link.send(command.withdrawal);
    if (!mayBeGranted || this.#closed) this.#finish(command);
  }

  #abandon(command: Command): void {
    this.#link.send({ id: command.message.id, abandon: {} });
    this.#lose(command, command.lapse);
  }

  #lose(command: Command, cause: string): void {
    this.#report(command, cause);
    this.commands.delete(command.message.id ?? 0);
    command.state = "lost";
    command.deadline = Math.min(command.deadline, now());
  }

  /** A release with no answer is a loss only if the work was not protected. */
  #unconfirmed(command: Command, { message }: Failure): void {
    if (command.cause || (command.message.asked_at_ms ?? 0) >= command.deadline) {
      this.#report(command, command.cause ?? command.lapse);
    } else if (command.waiter) {
      const end = command.message.fill ? "fill" : "release";
      this.warn(`could not confirm the ${end} of ${JSON.stringify(command.name)}: ${message}`);
      command.reporter?.ended();
    }
  }

  /** Reports a loss, unless the caller has had the outcome of its release already. */
  #report(command: Command, cause: string): void {
    if (command.state === "ending" && !command.waiter) return;
    command.loss = `lost the lock ${JSON.stringify(command.name)}: ${cause}`;
    this.warn(command.loss);
    command.reporter?.ended(cause);
    if (command.onLoss) queueMicrotask(command.onLoss);
  }

  /** The application's code must not run in the middle of the bookkeeping. */
  warn(message: string): void {
    queueMicrotask(() => this.#logger.warn(`lockbroker: ${message}`));
  }

  #finish(command: Command, failure?: Failure): void {
    this.commands.delete(command.message.id ?? 0);
    command.state = "done";
    command.reporter?.ended();
    command.wake(failure);
    if (this.#closed && this.commands.size === 0) this.#link.finish();
  }
}
