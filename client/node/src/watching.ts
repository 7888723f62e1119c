import { PbfReader, PbfWriter } from "pbf";
import {
  type InspectRequest,
  type LockState,
  readLockState,
  writeInspectRequest,
} from "../generated/broker.js";
import type { Endpoint } from "./endpoint.js";
import { SILENT, streamFailure, toError } from "./errors.js";

const INSPECT_TIMEOUT_MS = 5000;

function encode(request: InspectRequest): Buffer {
  const writer = new PbfWriter();
  writeInspectRequest(request, writer);
  return Buffer.from(writer.finish());
}

/** The lock's state now. */
export async function firstState(endpoint: Endpoint, request: InspectRequest): Promise<LockState> {
  const timeout = AbortSignal.timeout(INSPECT_TIMEOUT_MS);
  try {
    for await (const state of watch(endpoint, request, timeout)) return state;
  } catch (error) {
    throw toError(streamFailure(error));
  }
  throw toError(SILENT);
}

/** The states of one Watch call. Throws what ends the call, unless `stop` did. */
export async function* watch(
  endpoint: Endpoint,
  request: InspectRequest,
  stop: AbortSignal,
): AsyncGenerator<LockState, void> {
  const channel = endpoint.openChannel();
  const states = channel.makeServerStreamRequest(
    "/lockbroker.v1.Broker/Watch",
    encode,
    (bytes) => readLockState(new PbfReader(bytes)),
    request,
    endpoint.metadata(),
  );
  const cancel = () => states.cancel();
  states.on("error", () => {}); // a cancelled call reports after the loop has left
  stop.addEventListener("abort", cancel);
  try {
    yield* states;
  } catch (error) {
    if (!stop.aborted) throw error;
  } finally {
    stop.removeEventListener("abort", cancel);
    cancel();
    channel.close();
  }
}
