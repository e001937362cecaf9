// The sessions that this tab has adopted. Each is held by an open stream, so closing the tab
// releases it. The session's daemon keeps it through a reload or a restart, until it is held again.

import { toast } from "./controls.js";
import { fleet, linkTo, sessionOf } from "./fleet.js";
import { hub } from "./hub.js";
import { pause } from "./watch.js";
import { sessionName } from "./words.js";

const RETRY_MS = 500;
const STORED = "strix.adopted";
/** By link: `{ target, stop, lapsed }`. */
const held = new Map();

export function isAdopted(target) {
  return held.has(linkTo(target));
}

/** Whether the session was free for a while, though this tab had adopted it. */
export function hasLapsed(target) {
  return Boolean(held.get(linkTo(target))?.lapsed);
}

export async function adopt(target) {
  const writer = sessionOf(target)?.writer;
  if (writer && writer !== hub.about.caller) await hub.call("sessions_release", target);
  keep(target, false);
}

export async function release(target) {
  if (sessionOf(target)?.writer === hub.about.caller) await hub.call("sessions_release", target);
  forget(target);
}

async function keep(target, wasHeld) {
  forget(target);
  const entry = { target, stop: new AbortController(), lapsed: false };
  const { signal } = entry.stop;
  held.set(linkTo(target), entry);
  store();
  const onMessage = ({ adopted, resumed }, reply) => {
    if (!adopted) return;
    reply({ linger: true });
    entry.lapsed ||= wasHeld && !resumed;
    wasHeld = true;
    fleet.changed();
  };
  try {
    await hold(target, signal, onMessage);
  } catch (error) {
    const session = sessionOf(target);
    if (!signal.aborted && session && !session.exited) {
      toast(new Error(`you do not hold ${sessionName(session)}: ${error.message}`));
    }
  }
  if (!signal.aborted) forget(target);
}

async function hold(target, signal, onMessage) {
  while (hub.state !== "locked" && (!fleet.loaded || fleet.machines.has(target.nodeId))) {
    try {
      if (fleet.machines.get(target.nodeId)?.reachable) {
        return await hub.call("sessions_adopt", target, { signal, onMessage });
      }
      // Not a timer, which a browser slows down in a hidden tab.
      await new Promise((changed) => fleet.addEventListener("change", changed, { once: true }));
    } catch (error) {
      if (error.kind !== "Unavailable") throw error;
      await pause(RETRY_MS);
    }
    signal.throwIfAborted();
  }
}

function forget(target) {
  held.get(linkTo(target))?.stop.abort();
  held.delete(linkTo(target));
  store();
}

function store() {
  sessionStorage.setItem(STORED, JSON.stringify([...held.values()].map(({ target }) => target)));
  fleet.changed();
}

for (const target of JSON.parse(sessionStorage.getItem(STORED)) ?? []) keep(target, true);
