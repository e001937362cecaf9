// Every machine and its sessions, as the hub last told of them.

import { hub } from "./hub.js";
import { Watch } from "./watch.js";

export const LOCAL = "local";
/** How often "2 min ago" and the like are drawn anew. */
const AGES_MS = 30_000;

class Machine {
  /** By uuid. They stay while the machine is away, as what was last known. */
  sessions = new Map();
  /** What the hub says of it, or null for the hub's own machine. */
  node = null;
  loaded = false;
  /** Why it gives no list of sessions. */
  error = null;

  constructor(id) {
    this.id = id;
  }

  get name() {
    return this.node?.name ?? "This machine";
  }

  get online() {
    return hub.online && (this.node?.online ?? true);
  }

  get reachable() {
    return this.online && this.loaded && !this.error;
  }
}

/** Sends "change". */
class Fleet extends EventTarget {
  machines = new Map([[LOCAL, new Machine(LOCAL)]]);
  loaded = false;

  start() {
    const take = (changes) => {
      if (changes.machines) this.#takeMachines(changes.machines);
      else this.#takeSessions(changes);
      this.changed();
    };
    const fail = (error) => {
      for (const machine of this.machines.values()) machine.error = error.isOutage ? null : error;
      this.changed();
    };
    const [seen, hidden] = [false, true].map(
      (background) => new Watch("fleet_watch", { background }, take, fail),
    );
    const follow = () => {
      seen.want(hub.online && !document.hidden);
      hidden.want(hub.online && document.hidden);
      this.changed();
    };
    hub.addEventListener("change", follow);
    document.addEventListener("visibilitychange", follow);
    setInterval(() => document.hidden || this.changed(), AGES_MS);
  }

  get nodes() {
    return [...this.machines.values()].map((machine) => machine.node).filter(Boolean);
  }

  get sessions() {
    return [...this.machines.values()].flatMap((machine) => [...machine.sessions.values()]);
  }

  nameOf(nodeId) {
    return this.machines.get(nodeId ?? LOCAL)?.name ?? nodeId.slice(0, 8);
  }

  changed() {
    this.dispatchEvent(new Event("change"));
  }

  /** Call `draw` now and at each change, until `signal` ends it. */
  watch(signal, draw) {
    let due = false;
    const soon = () => {
      if (due) return;
      due = true;
      requestAnimationFrame(() => {
        due = false;
        if (!signal.aborted) draw();
      });
    };
    this.addEventListener("change", soon, { signal });
    draw();
  }

  #takeMachines(listed) {
    const before = this.machines;
    this.machines = new Map();
    for (const about of listed) {
      const id = about.nodeId ?? LOCAL;
      const machine = before.get(id) ?? new Machine(id);
      machine.node = about.nodeId ? about : null;
      machine.error = about.lastError ? { message: about.lastError } : null;
      this.machines.set(id, machine);
    }
    this.loaded = true;
  }

  #takeSessions({ nodeId, whole, sessions, gone }) {
    const machine = this.machines.get(nodeId ?? LOCAL);
    if (whole) machine.sessions.clear();
    for (const view of sessions) machine.sessions.set(view.uuid, { ...view, machine });
    for (const uuid of gone) machine.sessions.delete(uuid);
    machine.loaded = true;
  }
}

export const fleet = new Fleet();

export function needsYou(session) {
  return Boolean(session.attention) && session.machine.reachable;
}

export function awaitsRestore({ liveness, restoredAs }) {
  return liveness === "lost" && !restoredAs;
}

/** The arguments that name a session. */
export function target(session) {
  return { nodeId: session.machine.id, uuid: session.uuid };
}

export function sessionOf({ nodeId, uuid }) {
  return fleet.machines.get(nodeId ?? LOCAL)?.sessions.get(uuid);
}

export function linkTo({ nodeId, uuid }) {
  return `#/sessions/${nodeId ?? LOCAL}/${uuid}`;
}

export function isUuid(text) {
  return /^[0-9a-f-]{36}$/.test(text);
}
