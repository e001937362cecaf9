// The sessions that this tab has adopted. Each is held by an open stream, so closing the tab
// releases it. One that a dropped link or a restart let go is taken again, if it is still free.

import { toast } from "./controls.js";
import { fleet, linkTo, sessionOf } from "./fleet.js";
import { hub } from "./hub.js";
import { pause } from "./watch.js";

const RETRY_MS = 500;
const held = new Map();

export function isAdopted(target) {
  return held.has(linkTo(target));
}

export async function adopt(target) {
  const stop = new AbortController();
  if (sessionOf(target)?.writer) await hub.call("sessions_release", target);
  held.set(linkTo(target), stop);
  fleet.changed();
  try {
    await hold(target, stop.signal);
  } catch (error) {
    if (!stop.signal.aborted) toast(error);
  }
  if (!stop.signal.aborted) release(target);
}

export function release(target) {
  held.get(linkTo(target))?.abort();
  held.delete(linkTo(target));
  fleet.changed();
}

async function hold(target, signal) {
  while (hub.state !== "locked" && fleet.machines.has(target.nodeId)) {
    try {
      const onMessage = () => {};
      if (sessionOf(target)?.machine.reachable) {
        return await hub.call("sessions_adopt", target, { signal, onMessage });
      }
    } catch (error) {
      if (error.kind !== "Unavailable") throw error;
    }
    await pause(RETRY_MS);
    signal.throwIfAborted();
  }
}
