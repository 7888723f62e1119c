// A clock that counts the time that the host was suspended, which `performance.now()` may leave out.
//
// Reading the system's uptime is slow. A suspension also moves the wall clock against the monotonic
// one, so the uptime is read only when that has happened. Setting the wall clock therefore costs
// one reading, and changes nothing.

import { uptime } from "node:os";

const RESOLUTION_MS = 10; // of the uptime on Linux

function uptimeLead(): number {
  for (;;) {
    const awake = performance.now();
    const lead = 1000 * uptime() - awake;
    if (performance.now() - awake < RESOLUTION_MS) return lead; // or a pause would count twice
  }
}

const firstUptimeLead = uptimeLead();
let wallLead = Date.now() - performance.now();
let suspendedMs = 0;

/** In whole milliseconds. It is never 0, and never goes back. */
export function now(): number {
  const awake = performance.now();
  const lead = Date.now() - awake;
  if (Math.abs(lead - wallLead) > RESOLUTION_MS) {
    wallLead = lead;
    suspendedMs = Math.max(suspendedMs, Math.round(uptimeLead() - firstUptimeLead));
  }
  return Math.floor(awake) + suspendedMs;
}

/** What `performance.now()` reads when this clock reads `time`. */
export function toPerformanceTime(time: number): number {
  return time - suspendedMs;
}
