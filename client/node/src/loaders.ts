// Knows which loaders the running code was called from, so that none waits for itself.

import { AsyncLocalStorage } from "node:async_hooks";
import { status } from "@grpc/grpc-js";
import { LockbrokerError } from "./errors.js";

interface Load {
  address: string;
  key: string;
}

/** Work that a loader starts inherits these, and may outlive them. */
const callers = new AsyncLocalStorage<Load[]>();
const running = new Set<Load>();

function runningCallers(): Load[] {
  return callers.getStore()?.filter((load) => running.has(load)) ?? [];
}

export function refuseOwnKey(address: string, key: string): void {
  if (
    running.size &&
    runningCallers().some((load) => load.key === key && load.address === address)
  ) {
    throw new LockbrokerError(
      `the loader of ${JSON.stringify(key)} asked for its own key, and would wait for itself`,
      status.FAILED_PRECONDITION,
    );
  }
}

export async function runLoader<T>(
  address: string,
  key: string,
  loader: () => T | PromiseLike<T>,
): Promise<T> {
  const load = { address, key };
  running.add(load);
  try {
    return await callers.run([...runningCallers(), load], loader);
  } finally {
    running.delete(load);
    // While it is enabled, it may slow every promise in the process.
    if (running.size === 0) callers.disable();
  }
}
