import { AsyncResource } from "node:async_hooks";
import { errorText } from "./errors.js";
import type { LockEvent, LockHook, Logger, Mode } from "./options.js";

/** Tells a hook of one hold, in the async context of the code that asked for it. */
export class Reporter {
  readonly #tell: (event: LockEvent) => void;
  readonly #name: string;
  readonly #mode: Mode;
  /** When the wait began, and then when the hold did. */
  #since = performance.now();
  #releasedAt: number | undefined;
  /** Set until the hold's end is reported. */
  #grant: LockEvent | undefined;

  constructor(hook: LockHook, logger: Logger, name: string, mode: Mode) {
    this.#name = name;
    this.#mode = mode;
    // The application's code must not run in the middle of the bookkeeping.
    this.#tell = AsyncResource.bind((event: LockEvent) => {
      Promise.resolve(event)
        .then(hook)
        .catch((error) => {
          logger.warn(
            `lockbroker: onEvent failed for ${JSON.stringify(name)}: ${errorText(error)}`,
          );
        });
    });
  }

  granted(fence: number): void {
    const waitedMs = performance.now() - this.#since;
    this.#since += waitedMs;
    this.#grant = {
      kind: "granted",
      name: this.#name,
      mode: this.#mode,
      fence,
      waitedMs,
      heldMs: 0,
    };
    this.#tell(this.#grant);
  }

  releasing(): void {
    this.#releasedAt = performance.now();
  }

  /** Does nothing if there was no grant, or if the end has been reported. */
  ended(loss?: string): void {
    if (!this.#grant) return;
    const event = { ...this.#grant, heldMs: (this.#releasedAt ?? performance.now()) - this.#since };
    this.#grant = undefined;
    this.#tell(
      loss === undefined ? { ...event, kind: "released" } : { ...event, kind: "lost", cause: loss },
    );
  }
}
