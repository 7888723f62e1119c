// The Node worker of the benchmark; tests/bench/workers.py has the protocol.

import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import Redis from "ioredis";
import { Client } from "lockbroker";
import Redlock from "redlock";
import Redlock4 from "redlock4";

const LEASE_MS = 10_000;
/** What the callers inside one lock may weigh together. A reader weighs 1. */
const FULL = 2 ** 20;
const NEVER_NOTIFIED = new Int32Array(new SharedArrayBuffer(4));

/**
 * Each opens a library for a job: `lock(name, shared)` waits for a hold, and `release(hold)` for
 * its release. One without a read lock takes the exclusive one.
 */
const libraries = {
  lockbroker(job) {
    const client = new Client({ address: job.addresses, sticky: job.sticky === "1" });
    return {
      lock: (name, shared) => client.lock(name, shared ? { mode: "shared" } : undefined),
      release: (hold) => hold.release(),
      close: () => client.close(),
    };
  },
  redlock: (job) => redlock(Redlock, job, false),
  "redlock-pipeline": (job) => redlock(Redlock, job, true),
  "redlock4-pipeline": (job) => redlock(Redlock4, job, true),
};

function redlock(Version, job, enableAutoPipelining) {
  const redis = new Redis(`redis://${job.addresses}`, { enableAutoPipelining });
  const retry = { retryCount: -1, retryDelay: Number(job.retry_ms), retryJitter: 0 };
  const locks = new Version([redis], retry);
  return {
    lock: (name) => locks.acquire([name], LEASE_MS),
    release: (hold) => locks.release(hold),
    close: () => redis.quit(),
  };
}

/** Timers cannot wait for less than a millisecond, so a shorter hold blocks the thread. */
function holdFor(ms) {
  return ms < 1 ? Atomics.wait(NEVER_NOTIFIED, 0, 0, ms) : sleep(ms);
}

async function run(library, job) {
  const holdMs = Number(job.hold_ms);
  const names = Number(job.names);
  const stride = Number(job.all_callers);
  const readers = Number(job.readers);
  const inside = new Map();
  const waits = new Uint32Array(3000);
  let violations = 0;
  const started = performance.now();
  const deadline = started + 1000 * Number(job.seconds);

  function weigh(number, change) {
    const weight = (inside.get(number) ?? 0) + change;
    if (change > 0 && weight > FULL) violations++;
    if (weight === 0) inside.delete(number);
    else inside.set(number, weight);
  }

  async function call(caller) {
    let number = caller % names;
    do {
      const shared = 100 * Math.random() < readers;
      const weight = shared ? 1 : FULL;
      const asked = performance.now();
      const hold = await library.lock(job.prefix + number, shared);
      waits[Math.floor(100 * Math.log1p(1e6 * (performance.now() - asked)))]++;
      weigh(number, weight);
      if (holdMs) await holdFor(holdMs);
      weigh(number, -weight);
      await library.release(hold);
      number = (number + stride) % names;
    } while (performance.now() < deadline);
  }

  const length = Number(job.callers);
  await Promise.all(Array.from({ length }, (_, i) => call(Number(job.first_caller) + i)));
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
  const key = `${job.library} ${job.addresses} ${job.sticky} ${job.retry_ms}`;
  if (!opened.has(key)) opened.set(key, libraries[job.library](job));
  return run(opened.get(key), job);
}

for await (const line of createInterface({ input: process.stdin })) {
  const [verb, ...fields] = line.split(" ");
  const job = Object.fromEntries(fields.map((field) => field.split("=")));
  console.log(JSON.stringify(await answer(verb, job)));
}
process.exit();
