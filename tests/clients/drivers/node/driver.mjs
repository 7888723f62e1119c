// The conformance driver of the Node client. The protocol is in tests/clients/README.md.

import { EventEmitter, on } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { BusyError, Client, LoadFailedError, LostError, UnavailableError } from "lockbroker";

class LoaderError extends Error {}

const client = new Client({ sticky: Boolean(process.env.DRIVER_STICKY) });
const holds = new Map();
const cancellations = new Map();
const loaders = new Map();

const say = (...words) => console.log(words.join(" "));
const number = (text) => (text === undefined ? undefined : Number(text));
const flag = (text) => (text === undefined ? undefined : text === "true");
const parse = (words) => Object.fromEntries(words.map((word) => word.split("=")));

function cancellable(id) {
  cancellations.set(id, new AbortController());
  return cancellations.get(id).signal;
}

function kindOf(error) {
  if (error instanceof BusyError) return "busy";
  if (error instanceof UnavailableError) return "unavailable";
  if (error instanceof LostError) return "lost";
  if (error instanceof LoadFailedError) return "load-failed";
  if (error instanceof LoaderError) return "loader";
  return error.name === "AbortError" ? "cancelled" : "other";
}

function keep(id, names, hold) {
  holds.set(id, hold);
  // First, since a test may freeze this process on hearing of the grant, and a signal that has
  // aborted already calls no listener.
  hold.signal.addEventListener(
    "abort",
    () => holds.has(id) && say("lost", id, hold.signal.reason.message),
  );
  say("granted", id, ...names.map((name) => hold.fences[name]));
}

function letGo(id, options) {
  const hold = holds.get(id);
  holds.delete(id);
  return hold.release(options);
}

function lifetime({ ttl, stale }) {
  return { ttlMs: ttl === "never" ? Infinity : number(ttl), staleMs: number(stale) };
}

function sayValue(id, value) {
  if (value) say("value", id, value);
  else say(value === null ? "absent" : "missing", id);
}

/** The loader of `id`, which does what the test tells it. */
async function obey(id) {
  say("loading", id);
  const orders = new EventEmitter();
  loaders.set(id, orders);
  for await (const [verb, ...words] of on(orders, "order")) {
    if (verb === "throw") throw new LoaderError(words[0]);
    if (verb === "return") return words[0];
    await run("load", ...words);
  }
}

const commands = {
  async lock(id, joinedNames, ...words) {
    const names = joinedNames.split(",");
    const options = parse(words);
    const hold = await client.lock(names.length > 1 ? names : joinedNames, {
      waitMs: number(options.wait),
      mode: options.mode,
      capacity: number(options.capacity),
      permits: number(options.permits),
      reentryKey: options.reentry,
      label: options.label,
      leaseMs: number(options.lease),
      maxHoldMs: number(options.max_hold),
      sticky: flag(options.sticky),
      signal: cancellable(id),
    });
    keep(id, names, hold);
  },

  check: (id) => say("valid", id, holds.get(id).valid),

  async unlock(id, ...words) {
    try {
      await letGo(id, { keepMs: number(parse(words).keep) });
      say("unlocked", id, "held");
    } catch (error) {
      if (!(error instanceof LostError)) throw error;
      say("unlocked", id, "lost");
    }
  },

  async cancel(id) {
    cancellations.get(id).abort();
    if (!holds.has(id)) return;
    await letGo(id);
    say("error", id, "cancelled");
  },

  async campaign(id, name, label) {
    keep(id, [name], await client.campaign(name, label, { signal: cancellable(id) }));
  },

  async observe(id, name) {
    for await (const leader of client.observe(name)) say("leader", id, leader?.label ?? "-");
  },

  async load(id, key, ...words) {
    const given = parse(words);
    const options = { ...lifetime(given), waitMs: number(given.wait), signal: cancellable(id) };
    sayValue(id, await client.getOrLoad(key, options, () => obey(id)));
  },

  return: (id, text) => loaders.get(id).emit("order", "return", text),
  "return-absent": (id) => loaders.get(id).emit("order", "return", null),
  throw: (id, text) => loaders.get(id).emit("order", "throw", text),
  nest: (id, inner, key) => loaders.get(id).emit("order", "nest", inner, key),

  get: async (id, key) => sayValue(id, await client.get(key)),

  async put(id, key, text, ...words) {
    const given = parse(words);
    say(
      "stored",
      id,
      await client.put(key, text, { ...lifetime(given), ifAbsent: flag(given.if_absent) }),
    );
  },

  clear: async (id, prefix = "") => say("cleared", id, await client.clear(prefix)),

  async inspect(id, name) {
    const { holderCount, waiterCount, holders } = await client.inspect(name);
    const words = holders.flatMap((each) => [each.label || "-", each.fence, each.owner?.pid ?? 0]);
    say("state", id, holderCount, waiterCount, ...words);
  },

  async invalidate(id, key) {
    await client.invalidate(key);
    say("invalidated", id);
  },

  async neglect(id, prefix, count, maxHold) {
    for (let n = 1; n <= Number(count); n++)
      await client.lock(prefix + n, { maxHoldMs: Number(maxHold) });
    say("neglected", id);
  },

  memory(id) {
    globalThis.gc();
    say("memory", id, process.memoryUsage().heapUsed);
  },

  async sell(id, name, path, count) {
    let sales = 0;
    for (let attempt = 0; attempt < Number(count); attempt++) {
      await client.withLock(name, {}, async () => {
        const stock = Number(await readFile(path, "utf8"));
        if (stock <= 0) return;
        await sleep(1);
        await writeFile(path, String(stock - 1));
        sales++;
      });
    }
    say("sold", id, sales);
  },
};

async function run(verb, id, ...words) {
  try {
    await commands[verb](id, ...words);
  } catch (error) {
    say("error", id, kindOf(error), error.message.replaceAll("\n", " "));
  }
}

say("ready");
for await (const line of createInterface({ input: process.stdin })) void run(...line.split(" "));
await client.close();
