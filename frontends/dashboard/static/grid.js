// The first view: every session by machine, after those that need you.

import { checkAnswersSoon } from "./answers.js";
import { button, command, empty, heading, problem, toast } from "./controls.js";
import { arrange, h, refresh } from "./dom.js";
import { awaitsRestore, fleet, linkTo, needsYou, target } from "./fleet.js";
import { hub } from "./hub.js";
import { agentDialog, spawnDialog } from "./spawn.js";
import { Tile } from "./tile.js";
import { ago, badge, count, folder, sentence, sessionName, stateBadge } from "./words.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const LIST_PAGE = 500;
const MOST_ENDED = 5000;
const ENDED_LINES = 100;

/** What the grid comes back to after a visit to a session. */
const left = { filter: "", href: null };

export function gridView(signal) {
  const summary = h("span");
  const filter = h("input.filter", {
    type: "search",
    placeholder: "Filter  /",
    "aria-label": "Filter sessions",
    value: left.filter,
    oninput: () => draw(),
    onkeydown(event) {
      if (event.isComposing || !["Enter", "ArrowDown"].includes(event.key)) return;
      event.preventDefault();
      body.querySelector("a")?.focus();
    },
  });
  const spawn = () =>
    button("New session", () => spawnDialog(), { kind: ".primary", symbol: "plus" });
  const start = () => button("New agent", () => agentDialog(), { symbol: "plus" });
  const nothing = empty(
    "sessions",
    "No sessions yet",
    h(
      "p",
      "Every terminal that you or your agents start shows here, live. To connect your agents:",
    ),
    command("strix register"),
    h(".actions", start(), spawn()),
  );
  const noMatch = empty(
    "sessions",
    "Nothing matches",
    h("p", "Try a name, command, folder or node."),
  );
  const body = h(".sections", { onkeydown: moveFocus });
  const waiting = new Section();
  const sections = new Map();
  const tiles = new Tiles(signal);
  const older = new OlderSessions(signal);

  function draw() {
    const words = (left.filter = filter.value).toLowerCase().split(" ");
    const everything = fleet.sessions;
    const searched = [...everything, ...older.get(Boolean(filter.value))];
    const found = searched.filter((session) => matches(session, words)).sort(oldestFirst);
    const tiled = found.filter((session) => !session.exited || needsYou(session));
    const focused = document.activeElement;
    tiles.show(tiled);

    const asking = tiled.filter(needsYou).sort(questionsFirst);
    waiting.show([h("h2", "Needs you"), badge("waiting", `${asking.length}`)], tiles.of(asking));
    const shown = asking.length ? [waiting.element] : [];
    for (const machine of fleet.machines.values()) {
      const own = found.filter((session) => session.machine === machine);
      if (filter.value && !own.length) continue;
      if (!sections.has(machine)) sections.set(machine, new Section());
      const rest = own.filter((session) => !session.exited && !needsYou(session));
      const ended = own.filter((session) => session.exited && !needsYou(session));
      sections
        .get(machine)
        .show(machineHead(machine), tiles.of(rest), ended, note(machine));
      sections.get(machine).unfold(Boolean(filter.value));
      shown.push(sections.get(machine).element);
    }
    const loaded = fleet.loaded && fleet.machines.values().next().value.loaded;
    const bare = !everything.length && !fleet.nodes.length;
    if (!shown.length && !older.searching) shown.push(noMatch);
    arrange(body, bare ? (loaded ? [nothing] : []) : shown);
    checkAnswersSoon();
    if (focused !== document.activeElement && focused.isConnected) {
      // A half-written prompt stays in sight when its agent finishes, and its tile moves up.
      focused.focus({ preventScroll: !(focused.value && waiting.element.contains(focused)) });
    }

    const running = everything.filter((session) => !session.exited).length;
    const live = `${running} live on ${count(fleet.machines.size, "machine")}`;
    refresh(summary, hub.online ? live : "As last known");
  }

  function shortcut(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.closest("input, textarea, dialog")) return;
    if (event.key === "/") filter.focus();
    else if (event.key === "n") spawnDialog();
    else if (event.key === "a") agentDialog();
    else if (ARROWS[event.key] && event.target.matches("main, body"))
      body.querySelector(".tile")?.focus();
    else return;
    event.preventDefault();
  }

  fleet.watch(signal, draw);
  addEventListener("keydown", shortcut, { signal });
  body.addEventListener("click", ({ target }) => (left.href = target.closest("a")?.href));
  queueMicrotask(() => [...body.querySelectorAll("a")].find((a) => a.href === left.href)?.focus());
  return h(".view.wide", heading("Sessions", summary, filter, start(), spawn()), body);
}

/** The ended sessions that the live list leaves out. Each search fetches them once. */
class OlderSessions {
  #byMachine = new Map();
  #fetching = 0;

  constructor(signal) {
    this.signal = signal;
  }

  get searching() {
    return this.#fetching > 0;
  }

  get(wanted) {
    if (!wanted) this.#byMachine.clear();
    return [...fleet.machines.values()].flatMap((machine) => {
      if (wanted && machine.reachable && !this.#byMachine.has(machine)) this.#fetch(machine);
      return (this.#byMachine.get(machine) ?? []).filter(({ uuid }) => !machine.sessions.has(uuid));
    });
  }

  async #fetch(machine) {
    const found = [];
    this.#byMachine.set(machine, found);
    this.#fetching++;
    try {
      let after = null;
      do {
        const asked = { nodeId: machine.id, all: true, limit: LIST_PAGE, after };
        const { sessions, next } = await hub.call("sessions_list", asked, { signal: this.signal });
        const ended = sessions.filter((view) => view.exited);
        found.push(...ended.map((view) => ({ ...view, attention: null, machine })));
        after = sessions.length && next;
      } while (after && found.length < MOST_ENDED);
    } catch (error) {
      if (!this.signal.aborted) toast(error);
    }
    this.#fetching--;
    fleet.changed();
  }
}

/** A tile stays the same as it moves between sections. */
class Tiles {
  #byLink = new Map();
  #byElement = new WeakMap();
  #observer = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) {
      const tile = this.#byElement.get(target);
      tile.onScreen = isIntersecting && target.isConnected;
      tile.follow();
    }
  });

  constructor(signal) {
    const follow = () => this.#byLink.forEach((tile) => tile.follow());
    document.addEventListener("visibilitychange", follow, { signal });
    signal.addEventListener("abort", () => this.show([]));
  }

  show(sessions) {
    const before = this.#byLink;
    this.#byLink = new Map();
    for (const session of sessions) {
      const link = linkTo(target(session));
      const tile = before.get(link) ?? this.#make(session);
      before.delete(link);
      this.#byLink.set(link, tile);
      tile.show(session);
    }
    for (const tile of before.values()) {
      this.#observer.unobserve(tile.element);
      tile.close();
    }
  }

  of(sessions) {
    return sessions.map((session) => this.#byLink.get(linkTo(target(session))).element);
  }

  #make(session) {
    const tile = new Tile(session);
    this.#byElement.set(tile.element, tile);
    this.#observer.observe(tile.element);
    return tile;
  }
}

class Section {
  #head = h(".section-head");
  #filtered = false;
  #note = h("");
  #tiles = h(".tiles");
  #summary = h("summary");
  #ended = h(".card");
  #details = h("details.ended", this.#summary, this.#ended);
  element = h("section", this.#head, this.#note, this.#tiles, this.#details);

  show(head, tiles, ended = [], note = null) {
    refresh(this.#head, head);
    refresh(this.#note, note);
    arrange(this.#tiles, tiles);
    this.#details.hidden = !ended.length;
    const cut = ended.length > ENDED_LINES ? `; the last ${ENDED_LINES} are shown` : "";
    const lost = ended.filter(awaitsRestore).length;
    const restorable = lost > 0 && badge("bad", `${lost} lost`);
    refresh(this.#summary, `${ended.length} recently ended${cut} `, restorable);
    refresh(this.#ended, ended.sort(lastEndedFirst).slice(0, ENDED_LINES).map(endedLine));
  }

  /** What a filter has found is not folded away. */
  unfold(filtered) {
    if (filtered !== this.#filtered) this.#details.open = this.#filtered = filtered;
  }
}

function machineHead(machine) {
  const live = [...machine.sessions.values()].filter((session) => !session.exited).length;
  const label = `New session on ${machine.name}`;
  const options = { kind: ".plain.bare", symbol: "plus", title: label };
  return [
    h("h2", machine.name),
    hub.online && (machine.online ? h("span.subtle", `${live} live`) : badge("bad", "Offline")),
    machine.online && button(label, () => spawnDialog(machine.id), options),
  ];
}

function note({ node, error, reachable, sessions }) {
  if (!hub.online) return null;
  if (node?.online === false) {
    const since = `Last seen ${ago(node.lastSeen)}; its sessions may well be running. `;
    return h("p.note", since, sentence(node.lastError));
  }
  const idle = reachable && [...sessions.values()].every((session) => session.exited);
  return problem(error) ?? (idle && h("p.note", "Nothing is running here."));
}

function endedLine(session) {
  const content = [
    h("span", sessionName(session)),
    stateBadge(session),
    h("time", ago(session.endedAt)),
  ];
  return h("a", { href: linkTo(target(session)) }, content);
}

function matches(session, words) {
  if (!words.some(Boolean)) return true;
  const { execCmd, cwd, currentDir, branch, foreground, agent, question, uuid, machine } = session;
  const labels = [sessionName(session), stateBadge(session).textContent, folder(session)];
  const facts = [execCmd, cwd, currentDir, branch, foreground, agent, machine.name];
  const said = [question, session.status?.message, session.notice, session.title];
  const text = [...labels, ...facts, ...said].join(" ").toLowerCase();
  return words.every((word) => text.includes(word) || uuid.startsWith(word));
}

function oldestFirst(a, b) {
  return Date.parse(a.createdAt) - Date.parse(b.createdAt);
}

function questionsFirst(a, b) {
  const asks = ({ attention }) => ["blocked", "question"].includes(attention);
  return asks(b) - asks(a);
}

function lastEndedFirst(a, b) {
  return Date.parse(b.endedAt) - Date.parse(a.endedAt);
}

/** Arrow keys go to the nearest tile in their direction. */
function moveFocus(event) {
  if (!ARROWS[event.key] || event.altKey || !event.target.matches(".tile")) return;
  const [x, y] = ARROWS[event.key];
  const from = event.target.getBoundingClientRect();
  const candidates = [...event.currentTarget.querySelectorAll(".tile")].map((tile) => {
    const to = tile.getBoundingClientRect();
    const [right, down] = [to.x - from.x, to.y - from.y];
    return { tile, ahead: right * x + down * y, aside: Math.abs(right * y + down * x) };
  });
  const ahead = candidates.filter(({ ahead, aside }) => ahead > 1 && (y || aside < 1));
  ahead.sort((a, b) => a.ahead - b.ahead || a.aside - b.aside)[0]?.tile.focus();
  event.preventDefault();
}
