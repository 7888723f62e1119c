export { Client, type Loader } from "./client.js";
export type { ClientOptions } from "./endpoint.js";
export { BusyError, LockbrokerError, LostError, UnavailableError } from "./errors.js";
export type { Hold } from "./hold.js";
export type { Leader } from "./leader.js";
export type { LoadOptions, LockOptions, Mode } from "./options.js";
