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
  /** Is warned of each lost hold and each unconfirmed release. The default is `console`. */
  logger?: Logger;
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
}

export interface LoadOptions {
  /** How long to wait for another caller's load. The default is the broker's `cache.wait`. */
  waitMs?: number;
  /** The default is the broker's `cache.ttl`. */
  ttlMs?: number;
  /** Cancels the wait. */
  signal?: AbortSignal;
}
