// Turns the application's arguments into messages, and refuses what the wire could not carry.

import { status } from "@grpc/grpc-js";
import { LockMode, type writeSessionCommand } from "../generated/broker.js";
import { LockbrokerError } from "./errors.js";
import type { LockOptions, Mode } from "./options.js";

export type Message = Parameters<typeof writeSessionCommand>[0];

/** gRPC would break the stream at a message over 4 MiB. A resend needs room for its token. */
const MAX_MESSAGE_BYTES = (4 << 20) - (64 << 10);
const INT32_MAX = 2 ** 31 - 1;
const MODES = new Map<Mode, LockMode>([
  ["exclusive", LockMode.LOCK_MODE_EXCLUSIVE],
  ["shared", LockMode.LOCK_MODE_SHARED],
  ["semaphore", LockMode.LOCK_MODE_SEMAPHORE],
]);

export function amount(name: string, value: number | undefined, most = INT32_MAX): number {
  if (value === undefined) return 0;
  if (value >= 0 && value <= most) return Math.ceil(value);
  throw new RangeError(`${name} must be from 0 to ${most}, not ${value}`);
}

function wireWait(waitMs: number): number {
  return waitMs === Infinity ? -1 : amount("waitMs", waitMs);
}

/** The most that a text can take on the wire. */
function textBytes(name: string, text: string): number {
  if (typeof text !== "string") throw new TypeError(`${name} must be a string`);
  return 3 * text.length + 8;
}

function checkSize(what: string, bytes: number): void {
  if (bytes > MAX_MESSAGE_BYTES) {
    throw new LockbrokerError(`${what} is too large to send`, status.INVALID_ARGUMENT);
  }
}

export function acquireMessage(names: string | readonly string[], options: LockOptions): Message {
  const { waitMs = Infinity, reentryKey = "", label = "" } = options;
  const several = Array.isArray(names);
  const name = several ? names[0] : names;
  const extraNames = several ? names.slice(1) : undefined;
  let bytes = textBytes("name", name) + textBytes("label", label);
  if (extraNames) for (const extra of extraNames) bytes += textBytes("name", extra);
  checkSize("the request", bytes + textBytes("reentryKey", reentryKey));

  const mode = options.mode === undefined ? 0 : MODES.get(options.mode);
  if (mode === undefined) {
    throw new TypeError(`mode must be one of ${[...MODES.keys()].join(", ")}, not ${options.mode}`);
  }
  return {
    id: 0,
    asked_at_ms: 0,
    acquire: {
      name,
      extra_names: extraNames,
      wait_ms: wireWait(waitMs),
      mode,
      capacity: amount("capacity", options.capacity),
      permits: amount("permits", options.permits),
      reentry_key: reentryKey,
      label,
      lease_ms: amount("leaseMs", options.leaseMs),
      max_hold_ms: amount("maxHoldMs", options.maxHoldMs),
    },
  };
}

export function loadMessage(key: string, waitMs: number | undefined): Message {
  checkSize("the key", textBytes("key", key));
  // The encoder leaves a 0 out, which would ask for the broker's default.
  return { id: 0, get_or_load: { key, wait_ms: waitMs === undefined ? 0 : wireWait(waitMs) || 1 } };
}

export function fillRequest(value: Buffer | null, ttlMs: number): Message["fill"] {
  checkSize("the value", value?.length ?? 0);
  return { value: value ?? undefined, absent: value === null, ttl_ms: ttlMs };
}

export function invalidateMessage(key: string): Message {
  checkSize("the key", textBytes("key", key));
  return { id: 0, invalidate: { key } };
}
