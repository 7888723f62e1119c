// Turns the application's arguments into commands, and refuses what the wire could not carry.

import { status } from "@grpc/grpc-js";
import { LockMode, type writeSessionCommand } from "../generated/broker.js";
import { LockbrokerError } from "./errors.js";
import type { LockOptions, Mode } from "./options.js";

export type Command = Parameters<typeof writeSessionCommand>[0];

/** gRPC refuses a message over 4 MiB. That would break the stream, and lose every hold on it. */
export const MAX_REQUEST_BYTES = (4 << 20) - 1024;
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
  if (bytes > MAX_REQUEST_BYTES) {
    throw new LockbrokerError(`${what} is too large to send`, status.INVALID_ARGUMENT);
  }
}

export function acquireCommand(names: string | readonly string[], options: LockOptions): Command {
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

export function loadCommand(key: string, waitMs: number | undefined): Command {
  checkSize("the key", textBytes("key", key));
  // The encoder leaves a 0 out, which would ask for the broker's default.
  return { id: 0, get_or_load: { key, wait_ms: waitMs === undefined ? 0 : wireWait(waitMs) || 1 } };
}

export function fillCommand(id: number, value: Buffer | null, ttlMs: number): Command {
  checkSize("the value", value?.length ?? 0);
  return { id, fill: { value: value ?? undefined, absent: value === null, ttl_ms: ttlMs } };
}

export function invalidateCommand(key: string): Command {
  checkSize("the key", textBytes("key", key));
  return { id: 0, invalidate: { key } };
}

/** Before a command is sent again, leaves it only the rest of its wait. */
export function shortenWait(command: Command, leftMs: number): void {
  const request = command.acquire ?? command.get_or_load;
  if (request?.wait_ms && request.wait_ms > 0) request.wait_ms = Math.max(1, Math.ceil(leftMs));
}
