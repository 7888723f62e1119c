// The Node worker of the benchmark; tests/bench/workers.py has the protocol.

import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import Redis from "ioredis";
import { Client } from "lockbroker";
import Redlock from "redlock";
import Redlock4 from "redlock4";

const LEASE_MS = 10_000;
const RETRY = { retryCount: -1, retryDelay: 2, retryJitter: 0 };

/** Each opens a library: `lock(name)` waits for a hold, and `release(hold)` for its release. */
const libraries = {
  lockbroker(address) {
    const client = new Client({ address });
    return {
      lock: (name) => client.lock(name),
      release: (hold) => hold.release(),
      close: () => client.close(),
    };
  },
  redlock: (address) => redlock(Redlock, address, false),
  "redlock-pipeline": (address) => redlock(Redlock, address, true),
  "redlock4-pipeline": (address) => redlock(Redlock4, address, true),
};

function redlock(Version, address, enableAutoPipelining) {
  const redis = new Redis(`redis://${address}`, { enableAutoPipelining });
  const locks = new Version([redis], RETRY);
  return {
    lock: (name) => locks.acquire([name], LEASE_MS),
    release: (hold) => locks.release(hold),
    close: () => redis.quit(),
  };
}

async function run(library, job) {
  const holdMs = Number(job.hold_ms);
  const inside = new Set();
  const waits = new Uint32Array(3000);
  let violations = 0;
  const started = performance.now();
  const deadline = started + 1000 * Number(job.seconds);

  async function call(name) {
    do {
      const asked = performance.now();
      const hold = await library.lock(name);
      waits[Math.floor(100 * Math.log1p(1e6 * (performance.now() - asked)))]++;
      if (inside.has(name)) violations++;
      inside.add(name);
      if (holdMs) await sleep(holdMs);
      inside.delete(name);
      await library.release(hold);
    } while (performance.now() < deadline);
  }

  const length = Number(job.callers);
  await Promise.all(Array.from({ length }, (_, i) => call(job.prefix + (i % Number(job.names)))));
  return {
    seconds: (performance.now() - started) / 1000,
    cycles: waits.reduce((sum, count) => sum + count),
    violations,
    waits: Object.fromEntries([...waits.entries()].filter(([, count]) => count > 0)),
  };
}

const opened = new Map();

async function answer(verb, job) {
  if (verb === "close") {
    await Promise.all([...opened.values()].map((library) => library.close()));
    opened.clear();
    return {};
  }
  const key = `${job.library} ${job.addresses}`;
  if (!opened.has(key)) opened.set(key, libraries[job.library](job.addresses));
  return run(opened.get(key), job);
}

for await (const line of createInterface({ input: process.stdin })) {
  const [verb, ...fields] = line.split(" ");
  const job = Object.fromEntries(fields.map((field) => field.split("=")));
  console.log(JSON.stringify(await answer(verb, job)));
}
process.exit();
