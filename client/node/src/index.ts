export { Client, type Loader } from "./client.js";
export {
  BusyError,
  LoadFailedError,
  LockbrokerError,
  LostError,
  UnavailableError,
} from "./errors.js";
export type { Hold } from "./hold.js";
export type {
  ClientOptions,
  LoadOptions,
  LockEvent,
  LockHook,
  LockOptions,
  Logger,
  Mode,
  PutOptions,
} from "./options.js";
export type { Leader, LockState, Owner, Party } from "./state.js";
