// What `inspect` and `leader` give.

import type * as wire from "../generated/broker.js";
import { MODES } from "./messages.js";
import type { Mode } from "./options.js";

export interface Leader {
  label: string;
  fence: number;
}

export interface Owner {
  program: string;
  host: string;
  pid: number;
  /** The thread or task; empty if its client did not say. */
  task: string;
}

/** A holder or a waiter. */
export interface Party {
  label: string;
  owner: Owner | null;
  broker: string;
  mode: Mode;
  permits: number;
  fence: number;
  /** How long it has held, or waited. */
  ageMs: number;
  expiresInMs: number;
  /** Released with `keepMs`: it only keeps others out now. */
  kept: boolean;
  /** A broker that lends the lock to its sticky callers. */
  lender: boolean;
}

export interface LockState {
  name: string;
  holders: Party[];
  /** In the order in which they will be served. */
  waiters: Party[];
  /** How many there are in all; the lists are cut short on a very crowded lock. */
  holderCount: number;
  waiterCount: number;
  capacity: number;
  /** If another lock client wrote the key: its type and TTL, in words. */
  foreign: string | null;
}

/** @internal */
export function toLockState(state: wire.LockState): LockState {
  return {
    name: state.name,
    holders: state.holders.map(toParty),
    waiters: state.waiters.map(toParty),
    holderCount: state.holder_count,
    waiterCount: state.waiter_count,
    capacity: state.capacity,
    foreign: state.foreign || null,
  };
}

/** @internal */
export function leaderIn(state: wire.LockState): Leader | null {
  const holder = state.holders.find((party) => !party.kept && !party.lender);
  return holder ? { label: holder.label, fence: holder.fence } : null;
}

function toParty({ owner, mode, age_ms, expires_in_ms, ...same }: wire.Party): Party {
  return {
    ...same,
    owner: owner ?? null,
    mode: [...MODES].find(([, number]) => number === mode)?.[0] ?? "exclusive",
    ageMs: age_ms,
    expiresInMs: expires_in_ms,
  };
}
