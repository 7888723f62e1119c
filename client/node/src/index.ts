export { Client, type Loader } from "./client.js";
export { BusyError, LockbrokerError, LostError, UnavailableError } from "./errors.js";
export type { Hold } from "./hold.js";
export type { Leader } from "./leader.js";
export type { ClientOptions, LoadOptions, LockOptions, Logger, Mode } from "./options.js";
