// Every machine and its sessions, as the hub last told of them.

import { hub } from "./hub.js";
import { Watch, poll } from "./watch.js";

export const LOCAL = "local";
const NODES_MS = 2000;
const ABSENT_NODES_MS = 30000;

class Machine {
  /** By uuid. They stay while the machine is away, as what was last known. */
  sessions = new Map();
  /** Its entry in nodes_list, or null for the hub's own machine. */
  node = null;
  loaded = false;
  error = null;
  #streaming = false;
  #watches;

  constructor(id) {
    this.id = id;
    this.#watches = [false, true].map((background) => {
      const args = { nodeId: id, background };
      return new Watch("sessions_watch_list", args, this.#take, this.#fail);
    });
  }

  get name() {
    return this.node?.name ?? "This machine";
  }

  get online() {
    return hub.online && (this.node?.online ?? true);
  }

  get reachable() {
    return this.online && this.#streaming;
  }

  follow(wanted = this.online) {
    this.#watches[0].want(wanted && !document.hidden);
    this.#watches[1].want(wanted && document.hidden);
    this.#streaming &&= wanted;
  }

  #take = ({ sessions, gone }, _, isFirst) => {
    if (isFirst) this.sessions.clear();
    // Whatever a node claims, its sessions are on that node.
    for (const view of sessions.filter(({ uuid }) => isUuid(uuid))) {
      this.sessions.set(view.uuid, { notice: null, ...view, machine: this });
    }
    for (const uuid of gone) this.sessions.delete(uuid);
    this.loaded = this.#streaming = true;
    this.error = null;
    fleet.changed();
  };

  #fail = (error) => {
    this.#streaming = false;
    this.error = error.isOutage ? null : error;
    fleet.changed();
    fleet.listNodes();
  };
}

/** Sends "change". */
class Fleet extends EventTarget {
  machines = new Map([[LOCAL, new Machine(LOCAL)]]);
  /** The pair codes that are open. */
  pending = [];
  loaded = false;
  /** Why the nodes could not be listed. */
  error = null;

  start() {
    hub.addEventListener("change", () => {
      if (hub.online && document.hidden) this.listNodes();
      this.#follow();
    });
    document.addEventListener("visibilitychange", () => this.#follow());
    poll(new AbortController().signal, NODES_MS, () => this.listNodes());
    setInterval(() => {
      if (document.hidden && this.nodes.some((node) => !node.online)) this.listNodes();
    }, ABSENT_NODES_MS);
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

  async listNodes() {
    try {
      const { nodes, pending } = await hub.call("nodes_list");
      this.pending = pending;
      const before = this.machines;
      this.machines = new Map([[LOCAL, before.get(LOCAL)]]);
      for (const node of nodes.sort((a, b) => a.name.localeCompare(b.name))) {
        const machine = before.get(node.nodeId) ?? new Machine(node.nodeId);
        this.machines.set(node.nodeId, Object.assign(machine, { node }));
      }
      for (const [id, machine] of before) if (!this.machines.has(id)) machine.follow(false);
      this.error = null;
    } catch (error) {
      if (!hub.online) return;
      this.error = error;
    }
    this.loaded = true;
    this.#follow();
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

  #follow() {
    for (const machine of this.machines.values()) machine.follow();
    this.changed();
  }
}

export const fleet = new Fleet();

export function needsInput(session) {
  return session.state === "needs_input" && session.machine.reachable;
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
