// Turns the application's arguments into messages, and refuses what the wire could not carry.

import { status } from "@grpc/grpc-js";
import { LockMode, type writeSessionCommand } from "../generated/broker.js";
import { errorText, LockbrokerError } from "./errors.js";
import type { LoadOptions, LockOptions, Mode, PutOptions } from "./options.js";

export type Message = Parameters<typeof writeSessionCommand>[0];

/** gRPC would break the stream at a message over 4 MiB. A resend needs room for its token. */
const MAX_MESSAGE_BYTES = (4 << 20) - (64 << 10);
const INT32_MAX = 2 ** 31 - 1;
const LONGEST_FAILURE = 256;
export const MODES = new Map<Mode, LockMode>([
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

function tooLarge(what: string): LockbrokerError {
  return new LockbrokerError(`${what} is too large to send`, status.INVALID_ARGUMENT);
}

export function acquireMessage(
  names: string | readonly string[],
  options: LockOptions,
  stickyByDefault: boolean,
): Message {
  const { waitMs = Infinity, reentryKey = "", label = "", sticky = stickyByDefault } = options;
  const several = Array.isArray(names);
  const name = several ? names[0] : names;
  const extraNames = several ? names.slice(1) : undefined;
  let bytes = textBytes("name", name) + textBytes("label", label);
  if (extraNames) for (const extra of extraNames) bytes += textBytes("name", extra);
  if (bytes + textBytes("reentryKey", reentryKey) > MAX_MESSAGE_BYTES)
    throw tooLarge("the request");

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
      sticky,
    },
  };
}

export function wireTtl(ttlMs: number | undefined): number {
  if (ttlMs === Infinity) return -1;
  if (ttlMs === undefined || ttlMs >= 1) return amount("ttlMs", ttlMs, Number.MAX_SAFE_INTEGER);
  throw new RangeError(`ttlMs must be at least 1, or Infinity for ever, not ${ttlMs}`);
}

function wireStale(staleMs: number | undefined): number {
  return amount("staleMs", staleMs, Number.MAX_SAFE_INTEGER);
}

function checked(name: string, text: string): string {
  if (textBytes(name, text) > MAX_MESSAGE_BYTES) throw tooLarge(`the ${name}`);
  return text;
}

export function loadMessage(key: string, { waitMs, staleMs }: LoadOptions): Message {
  // The encoder leaves a 0 out, which would ask for the broker's default.
  const wait_ms = waitMs === undefined ? 0 : wireWait(waitMs) || 1;
  return {
    id: 0,
    get_or_load: { key: checked("key", key), wait_ms, stale_ms: wireStale(staleMs) },
  };
}

/** Undefined if the value is too large to send. */
export function fillRequest(value: Buffer | null, ttl_ms: number): Message["fill"] {
  if (value === null) return { absent: true, ttl_ms };
  return value.length > MAX_MESSAGE_BYTES ? undefined : { value, ttl_ms };
}

export function failureRequest(thrown: unknown): Message["fill"] {
  // A broker that knows no `failure` refuses this TTL, where it would store an empty value.
  return { failure: errorText(thrown).slice(0, LONGEST_FAILURE), ttl_ms: -1 };
}

export function getMessage(key: string): Message {
  return { id: 0, get: { key: checked("key", key) } };
}

export function putMessage(key: string, value: Buffer, options: PutOptions): Message {
  if (textBytes("key", key) + value.length > MAX_MESSAGE_BYTES) throw tooLarge("the value");
  const { ttlMs, staleMs, ifAbsent } = options;
  return {
    id: 0,
    put: { key, value, ttl_ms: wireTtl(ttlMs), stale_ms: wireStale(staleMs), if_absent: ifAbsent },
  };
}

export function invalidateMessage(key: string): Message {
  return { id: 0, invalidate: { key: checked("key", key) } };
}

export function clearMessage(prefix: string): Message {
  return { id: 0, clear: { prefix: checked("prefix", prefix) } };
}
