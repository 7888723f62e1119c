// Needs a broker at LOCKBROKER_ADDRESS; tests/clients/test_node.py starts one and runs this file.
// No test closes the shared client, so the run ends only if an idle client lets the process exit.

import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import { getEventListeners, once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { BusyError, Client, LockbrokerError, LostError } from "lockbroker";

const client = new Client();
const unique = () => `test:${randomUUID()}`;
const blockTheLoop = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
const isFree = (name) => client.withLock(name, { waitMs: 0 }, () => true);

test("withLock gives the work's result, and keepMs applies only if it did not throw", async () => {
  const name = unique();
  const failure = new Error("no stock");
  const failing = client.withLock(name, { keepMs: 60_000 }, () => Promise.reject(failure));
  await assert.rejects(failing, (error) => error === failure);
  assert.equal(await client.withLock(name, { waitMs: 0, keepMs: 60_000 }, () => 42), 42);
  await assert.rejects(isFree(name), BusyError);
});

test("a loss aborts the signal, and withLock then rejects", async () => {
  let reason;
  const work = async ({ signal }) => {
    await once(signal, "abort");
    reason = signal.reason;
  };
  await assert.rejects(client.withLock(unique(), { maxHoldMs: 1000 }, work), LostError);
  assert.ok(reason instanceof LostError);
});

test("the logger hears of a loss that nobody asks about", async () => {
  const name = unique();
  let other;
  const warned = new Promise((warn) => {
    other = new Client({ logger: { warn } });
  });
  await other.lock(name, { maxHoldMs: 1000 });
  assert.match(await warned, new RegExp(`lost the lock "${name}": .*max.?hold`, "i"));
  await other.close();
});

test("a client that has been idle connects again, even while its stream is ending", async () => {
  await Promise.all(
    [1990, 2000, 2010, 2500].map(async (idleMs) => {
      const other = new Client();
      await other.withLock(unique(), {}, () => {});
      await sleep(idleMs);
      await other.withLock(unique(), { waitMs: 0 }, () => sleep(50));
      await other.close();
    }),
  );
});

test("a hold reads as lost on a loop that has not run its timers", async () => {
  const hold = await client.lock(unique(), { leaseMs: 1000 });
  blockTheLoop(1000);
  assert.ok(hold.signal.aborted);
  assert.ok(!hold.valid);
  await assert.rejects(hold.release(), LostError);
  assert.ok(hold.validUntil <= performance.now());
});

test("a signal cancels the wait with its reason, and leaves a hold alone", async () => {
  const name = unique();
  const controller = new AbortController();
  const { signal } = controller;
  const hold = await client.lock(name, { signal });
  assert.equal(getEventListeners(signal, "abort").length, 0);
  const waiting = client.lock(name, { signal });
  controller.abort(new RangeError("enough"));
  await assert.rejects(waiting, RangeError);
  await assert.rejects(client.lock(unique(), { signal }), RangeError);
  assert.ok(hold.valid);
  await hold[Symbol.asyncDispose]();
  assert.ok(await isFree(name));
});

test("large values and ill-formed text never break the stream", async () => {
  const large = Buffer.alloc(2 << 20, "x");
  await client.withLock(unique(), {}, async () => {
    const loads = Array.from({ length: 9 }, () => client.getOrLoad(unique(), {}, () => large));
    for (const value of await Promise.all(loads)) assert.ok(value.equals(large));
    const key = unique();
    const huge = Buffer.alloc(5 << 20);
    assert.ok((await client.getOrLoad(key, {}, () => huge)).equals(huge));
    await assert.rejects(client.put(key, huge), /too large/);
    assert.equal((await client.getOrLoad(key, {}, () => "")).length, 0);
    assert.equal((await client.getOrLoad(key, {}, () => "unused")).length, 0);
    assert.ok(await isFree(`${unique()}\ud800x\udc00`));
  });
});

test("bad arguments are refused at the call", async () => {
  await assert.rejects(client.lock("a", { waitMs: -1 }), /waitMs must be/);
  await assert.rejects(client.lock("a", { leaseMs: 2 ** 32 }), /leaseMs must be/);
  await assert.rejects(client.lock("a", { mode: "write" }), /mode must be/);
  await assert.rejects(client.put("a", 7), /a value must be/);
  await assert.rejects(client.getOrLoad("a", { ttlMs: 0.4 }, assert.fail), /ttlMs must be/);
  await assert.rejects(client.getOrLoad("a", { staleMs: -1 }, assert.fail), /staleMs must be/);
  await assert.rejects(client.lock([]), /name must be a string/);
  await assert.rejects(
    client.getOrLoad(unique(), {}, () => undefined),
    /a loader must return/,
  );
});

test("leader says who leads now", async () => {
  const name = unique();
  const hold = await client.campaign(name, "me");
  assert.deepEqual(await client.leader(name), { label: "me", fence: hold.fence });
  await hold.release();
  assert.equal(await client.leader(name), null);
});

test("closing loses the holds, fails the waits and refuses new calls", async () => {
  const name = unique();
  const other = new Client();
  const hold = await other.lock(name);
  const waiting = assert.rejects(other.lock(name), /closed/);
  await other.close();
  await waiting;
  assert.ok(hold.signal.aborted);
  await assert.rejects(other.lock(name), LockbrokerError);
  assert.ok(await client.withLock(name, {}, () => true));
});

test("loaders that were cancelled are no failures", async () => {
  const key = unique();
  const load = () => {
    const controller = new AbortController();
    return client.getOrLoad(key, { signal: controller.signal }, () => {
      controller.abort();
      controller.signal.throwIfAborted();
    });
  };
  await Promise.all([1, 2, 3].map(() => assert.rejects(load(), { name: "AbortError" })));
});

test("whatever a loader throws reaches its caller", async () => {
  for (const thrown of ["", undefined, Object.create(null)]) {
    const key = unique();
    await assert.rejects(
      client.getOrLoad(key, {}, () => Promise.reject(thrown)),
      (error) => error === thrown,
    );
  }
});

test("work that outlives its loader may ask for the key", async () => {
  const key = unique();
  const loaded = new AbortController();
  let later;
  // The outer load keeps the client on the watch for own keys.
  await client.getOrLoad(unique(), {}, async () => {
    await client.getOrLoad(key, {}, () => {
      later = once(loaded.signal, "abort").then(() => client.getOrLoad(key, {}, assert.fail));
      return "value";
    });
    loaded.abort();
    assert.equal(String(await later), "value");
    return null;
  });
});

test("onEvent hears of each grant and its one end, in the caller's context", async () => {
  const name = unique();
  const request = new AsyncLocalStorage();
  const seen = [];
  const other = new Client({ onEvent: (event) => seen.push({ ...event, in: request.getStore() }) });
  const first = await request.run("first", () => other.lock(name, { mode: "shared" }));
  await assert.rejects(other.lock(name, { waitMs: 0 }), BusyError);
  await sleep(50);
  await first.release();
  const second = await request.run("second", () => other.lock(name));
  await other.close();
  await assert.rejects(second.release(), LostError);
  assert.deepEqual(
    seen.map((event) => [event.kind, event.name, event.mode, event.fence, event.cause, event.in]),
    [
      ["granted", name, "shared", first.fence, undefined, "first"],
      ["released", name, "shared", first.fence, undefined, "first"],
      ["granted", name, "exclusive", second.fence, undefined, "second"],
      ["lost", name, "exclusive", second.fence, "the client is closed", "second"],
    ],
  );
  assert.ok(seen[1].waitedMs > 0 && seen[1].heldMs >= 45);
});

test("what onEvent throws is only logged", async () => {
  const warnings = [];
  const logger = { warn: (warning) => warnings.push(warning) };
  const other = new Client({ logger, onEvent: () => assert.fail("broken hook") });
  assert.ok(await other.withLock(unique(), {}, (hold) => hold.valid));
  await other.close();
  assert.equal(warnings.filter((warning) => warning.includes("broken hook")).length, 2);
});
