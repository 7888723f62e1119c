export interface Logger {
  warn(message: string): void;
}

/** What is left out is read from LOCKBROKER_ADDRESS, _TOKEN, _CA, _CERT and _KEY. */
export interface ClientOptions {
  /** host:port or unix:/path. */
  address?: string;
  token?: string;
  /** The paths of PEM files. Any of them turns TLS on. */
  ca?: string;
  cert?: string;
  key?: string;
  /** Turns TLS on with Node's own roots. */
  tls?: boolean;
  /** Is warned of losses, unconfirmed releases and values not stored. The default is `console`. */
  logger?: Logger;
  /** The default of a lock's `sticky`. */
  sticky?: boolean;
  /** Hears of each grant, release and loss. What it throws is logged. */
  onEvent?: LockHook;
}

export type LockHook = (event: LockEvent) => unknown;

/** Each "granted" is followed by one "released" or one "lost". */
export interface LockEvent {
  readonly kind: "granted" | "released" | "lost";
  /** The lock's name; of several, the first. */
  readonly name: string;
  readonly mode: Mode;
  readonly fence: number;
  readonly waitedMs: number;
  readonly heldMs: number;
  /** Why the hold was lost. */
  readonly cause?: string;
}

export type Mode = "exclusive" | "shared" | "semaphore";

export interface LockOptions {
  /** How long to queue. 0 tries once; the default is until `signal` aborts. */
  waitMs?: number;
  /** Cancels the wait, and has no effect once the lock is held. */
  signal?: AbortSignal;
  mode?: Mode;
  /** Semaphores only: how many permits exist, and how many to take (one by default). */
  capacity?: number;
  permits?: number;
  /** Holds with the same key re-enter the lock. Make it random for each task. */
  reentryKey?: string;
  /** Shown to whoever inspects or observes the lock. */
  label?: string;
  leaseMs?: number;
  /** The hold is lost this long after the grant. */
  maxHoldMs?: number;
  /** Keeps others out for this long after the release, unless the work threw. */
  keepMs?: number;
  /** Lets the broker lend the lock to its own callers, which is faster and less fair. */
  sticky?: boolean;
}

interface Lifetime {
  /** The default is the broker's `cache.ttl`. Infinity never expires. */
  ttlMs?: number;
  /** For this long after `ttlMs`, the value is still served while one caller reloads it. */
  staleMs?: number;
}

export interface LoadOptions extends Lifetime {
  /** How long to wait for another caller's load. The default is the broker's `cache.wait`. */
  waitMs?: number;
  /** Cancels the wait. A loader that throws once this has aborted has not failed. */
  signal?: AbortSignal;
}

export interface PutOptions extends Lifetime {
  /** Leaves a value that is already there. */
  ifAbsent?: boolean;
}
