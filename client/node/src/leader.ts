import { PbfReader, PbfWriter } from "pbf";
import { readLockState, writeInspectRequest } from "../generated/broker.js";
import type { Endpoint } from "./endpoint.js";

export interface Leader {
  label: string;
  fence: number;
}

function encodeName(name: string): Buffer {
  const writer = new PbfWriter();
  writeInspectRequest({ name }, writer);
  return Buffer.from(writer.finish());
}

function decodeLeader(bytes: Buffer): { leader: Leader | null } {
  const holder = readLockState(new PbfReader(bytes)).holders.find((party) => !party.kept);
  return { leader: holder ? { label: holder.label, fence: holder.fence } : null };
}

/** The leader in each state of one Watch call. Throws what ends the call, unless `stop` did. */
export async function* watchLeader(
  endpoint: Endpoint,
  name: string,
  stop: AbortSignal,
): AsyncGenerator<Leader | null, void> {
  const channel = endpoint.openChannel();
  const states = channel.makeServerStreamRequest(
    "/lockbroker.v1.Broker/Watch",
    encodeName,
    decodeLeader,
    name,
    endpoint.metadata(),
  );
  const cancel = () => states.cancel();
  states.on("error", () => {}); // a cancelled call reports after the loop has left
  stop.addEventListener("abort", cancel);
  try {
    for await (const { leader } of states) yield leader;
  } catch (error) {
    if (!stop.aborted) throw error;
  } finally {
    stop.removeEventListener("abort", cancel);
    cancel();
    channel.close();
  }
}
