import { status } from "@grpc/grpc-js";

/** The base of this package's errors. `code` is the gRPC status. */
export class LockbrokerError extends Error {
  readonly code: status;

  constructor(message: string, code: status) {
    super(message);
    this.name = new.target.name;
    this.code = code;
  }
}

/** The lock stayed busy for the whole wait. */
export class BusyError extends LockbrokerError {}

/** The hold ended before its release, so somebody else may have had the lock. */
export class LostError extends LockbrokerError {}

/** The broker could not be reached, or Redis could not grant safely, within the wait. */
export class UnavailableError extends LockbrokerError {}

/** The loaders of other callers, whom this one waited for, failed. The message has the cause. */
export class LoadFailedError extends LockbrokerError {}

/** An error not yet thrown, and so without the cost of a stack. */
export interface Failure {
  code: status;
  message: string;
}

export const CLOSED: Failure = { code: status.CANCELLED, message: "the client is closed" };
export const SILENT: Failure = {
  code: status.UNAVAILABLE,
  message: "the broker did not answer in time",
};
export const OLD_BROKER: Failure = {
  code: status.FAILED_PRECONDITION,
  message: "the broker is older than this client: upgrade the broker",
};

const TYPES: Partial<Record<status, typeof LockbrokerError>> = {
  [status.ABORTED]: BusyError,
  [status.NOT_FOUND]: LostError,
  [status.UNKNOWN]: LoadFailedError,
  [status.UNAVAILABLE]: UnavailableError,
};

// Statuses with which a broker refuses a whole stream.
const REFUSALS = new Set([
  status.UNAUTHENTICATED,
  status.PERMISSION_DENIED,
  status.INVALID_ARGUMENT,
  status.FAILED_PRECONDITION,
  status.RESOURCE_EXHAUSTED,
  status.UNIMPLEMENTED,
]);

/** Takes gRPC's status, or whatever else was thrown while connecting. */
export function streamFailure(cause: unknown): Failure {
  const { code, details, message } = cause as { code: status; details?: string; message?: string };
  return {
    code: REFUSALS.has(code) ? code : status.UNAVAILABLE,
    message: details || message || "the broker ended the stream",
  };
}

export function isTransient(failure: Failure): boolean {
  return failure.code === status.UNAVAILABLE;
}

/** Whether the next stream would end with this `streamFailure` too. */
export function isLasting(failure: Failure): boolean {
  return !isTransient(failure) && failure.code !== status.RESOURCE_EXHAUSTED;
}

export function toError({ code, message }: Failure): LockbrokerError {
  return new (TYPES[code] ?? LockbrokerError)(message, code);
}

/** Of whatever the application threw. It is never empty. */
export function errorText(thrown: unknown): string {
  try {
    return String(thrown) || "an empty message";
  } catch {
    return "a value that has no text";
  }
}
