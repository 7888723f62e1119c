// Calls a partner's API for each URL, with at most LIMIT calls under way across the whole fleet.
//
//   node concurrency-limit.mjs LIMIT URL...

import { Client } from "lockbroker";

const [limit, ...urls] = process.argv.slice(2);
const client = new Client();

/** @param {string} url */
function callPartner(url) {
  return client.withLock(
    "limit:partner-api",
    { mode: "semaphore", capacity: Number(limit), waitMs: 60_000, label: url },
    // If the permit is lost it may be somebody else's by now, so the signal stops the call.
    async ({ signal }) => (await fetch(url, { signal })).text(),
  );
}

try {
  for (const answer of await Promise.all(urls.map(callPartner))) console.log(answer);
} finally {
  await client.close();
}
