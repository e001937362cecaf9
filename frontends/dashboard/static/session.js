// One session in full: its terminal, and what can be done to it.

import { adopt, hasLapsed, isAdopted, release } from "./adoption.js";
import { agentPanel } from "./agent.js";
import { button, confirm, dialog, empty, toast } from "./controls.js";
import { fill, h, refresh } from "./dom.js";
import { Find } from "./find.js";
import { awaitsRestore, fleet, linkTo } from "./fleet.js";
import { hub } from "./hub.js";
import { icon } from "./icons.js";
import { Keyboard } from "./keyboard.js";
import { Pointer } from "./pointer.js";
import { Screen } from "./screen.js";
import { restore } from "./spawn.js";
import { ago, folder, sentence, sessionName, stateBadge } from "./words.js";

const RESIZE_MS = 120;

export function sessionView(signal, nodeId, uuid, option) {
  const target = { nodeId, uuid };
  const keyboard = new Keyboard(target);
  const screen = new Screen(target, keyboard.input, signal);
  const find = new Find(screen, signal);
  new Pointer(screen, keyboard, signal);
  const back = h(
    "a.button.plain.bare",
    { href: "#/sessions" },
    icon("back"),
    h("span", "All sessions"),
  );
  const [title, banner, status] = [
    h(".session-title"),
    h(".banner", { role: "status" }),
    h(".status"),
  ];
  const thenType = (action) => async () => {
    screen.focus();
    await action();
  };
  const fitting = new Fitting(target, screen, option === "fit");
  const fit = button(
    "Fit",
    thenType(() => fitting.toggle()),
    {
      symbol: "fit",
      title: "Resize the terminal to this window",
    },
  );
  const holding = button(
    "Adopt",
    thenType(() => (isMine() ? release : adopt)(target)),
    {
      symbol: "lock",
      title: "While you have adopted a session, nobody else can type in it",
    },
  );
  const kill = button("Kill", () => askToKill(session, target), {
    kind: ".danger",
    symbol: "stop",
  });
  const dismiss = button(
    "Dismiss",
    thenType(() => hub.call("sessions_dismiss", target)),
  );
  const restoring = button("Restore", () => restore(session), { kind: ".primary" });
  const search = button("Find", () => find.open(), { symbol: "find", title: "Ctrl-Shift-F" });
  const wrap = button(
    "Wrap",
    thenType(() => screen.toggleWrap()),
    { title: "Break the lines that are too wide for this window" },
  );
  const isMine = () => isAdopted(target) || session.writer === hub.about.caller;
  const actions = h(".actions", restoring, dismiss, search, wrap, fit, holding, kill);
  const details = button("Details", () => session && showDetails(session), {
    kind: ".plain.bare",
    symbol: "details",
    title: "Details",
  });
  const foot = h("footer", status, keyboard.bar);
  const view = h(".session", h("header", back, title, details, actions), banner, screen.element, foot);
  banner.after(find.element);
  screen.element.after(keyboard.warning);
  foot.before(agentPanel(signal, target));
  let session = null;
  let lookedUp = false;
  let opened = false;

  function draw() {
    const machine = fleet.machines.get(nodeId);
    session = machine?.sessions.get(uuid) ?? session;
    screen.follow(Boolean(machine?.reachable));
    if ((fleet.loaded && !machine) || screen.error?.kind === "NotFound") return showGone(view);
    if (!session || !machine) {
      if (machine?.reachable && !lookedUp) lookUp(machine);
      actions.hidden = true;
      return refresh(banner, machine?.node?.online === false && offlineNote(machine.node));
    }
    if (!opened && machine.reachable && !document.hidden) {
      opened = true;
      // If this fails, Dismiss is still shown, and says why.
      const seen = { ...target, onlyResult: true };
      if (session.attention) hub.call("sessions_dismiss", seen).catch(() => {});
    }
    const { exited, writer, cols, rows } = session;
    const taken = writer && writer !== hub.about.caller;
    const where = [machine.name, session.branch, folder(session), screen.picture?.title];
    refresh(
      title,
      h("", h("h1", sessionName(session)), stateBadge(session)),
      h("p.subtle", where.filter(Boolean).join(" · ")),
    );
    refresh(banner, explanation(session, screen, hasLapsed(target)));
    refresh(
      status,
      `${cols} × ${rows}`,
      h("span.hint", h("kbd", "Ctrl-]"), " leaves the terminal"),
    );
    refresh(holding.lastChild, isMine() ? "Release" : taken ? "Take over" : "Adopt");
    holding.classList.toggle("primary", isMine());
    fit.ariaPressed = fitting.on;
    fit.disabled = !machine.reachable || Boolean(taken);
    holding.disabled = kill.disabled = restoring.disabled = !machine.reachable;
    restoring.hidden = !awaitsRestore(session);
    dismiss.hidden = !session.attention;
    actions.hidden = false;
    wrap.hidden = !screen.isTooWide;
    wrap.ariaPressed = screen.wraps;
    keyboard.reachable = machine.reachable && !taken;
    view.classList.toggle("ended", exited);
    fit.hidden = holding.hidden = kill.hidden = exited;
    keyboard.bar.hidden = keyboard.input.readOnly = exited;
    view.classList.toggle("still", exited || !machine.reachable);
    fitting.allowed = !exited && !fit.disabled;
  }

  /** The list has only those that ended last, and a link may lead to an older one. */
  async function lookUp(machine) {
    lookedUp = true;
    const found = await hub.call("sessions_get", target).catch(() => null);
    session ??= found && { ...found, machine };
    fleet.changed();
  }

  keyboard.join(screen, () => back.focus(), signal);
  screen.addEventListener("change", () => fleet.changed());
  document.addEventListener("visibilitychange", draw, { signal });
  fleet.watch(signal, draw);
  queueMicrotask(() => screen.focus());
  return view;
}

/** While it is on, the terminal follows the window's size. */
class Fitting {
  #allowed = false;
  #timer = 0;

  constructor(target, screen, on) {
    Object.assign(this, { target, screen, on });
    screen.addEventListener("resize", () => this.#soon());
  }

  set allowed(allowed) {
    if (allowed && !this.#allowed) this.#soon();
    this.#allowed = allowed;
  }

  toggle() {
    this.on = !this.on;
    this.#soon();
    fleet.changed();
  }

  #soon() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      if (!this.on || !this.#allowed || !this.screen.element.isConnected) return;
      const { room, picture } = this.screen;
      if (room.cols === picture?.cols && room.rows === picture.rows) return;
      hub.call("sessions_resize", { ...this.target, ...room }).catch(toast);
    }, RESIZE_MS);
  }
}

function explanation(session, { picture, error }, lapsed) {
  const { machine, writer, liveness, exited, endedAt, restoredAs } = session;
  if (machine.node?.online === false) return offlineNote(machine.node);
  if (error && !error.isOutage) return sentence(error.message);
  if (restoredAs) {
    const href = linkTo({ nodeId: machine.id, uuid: restoredAs });
    return ["This is its output from before it was restored. ", h("a", { href }, "Open the new one")];
  }
  if (liveness === "lost") return "Its machine or its keeper went down. This is its last output.";
  if (exited) return `This session ended ${ago(endedAt)}. Its output stays readable.`;
  if (writer === hub.about.caller && lapsed)
    return "You have adopted this session again. Others could type while this tab was away.";
  if (writer === hub.about.caller)
    return "You have adopted this session. Others can watch, but not type.";
  if (writer) return `${writer} has adopted this session, so only they can type.`;
  return (
    picture?.stale && picture.altScreen && "Output outran the screen. Ctrl-L redraws most programs."
  );
}

function offlineNote({ name, lastSeen }) {
  return `${name} is offline (last seen ${ago(lastSeen)}). The terminal comes back when it does.`;
}

/** Whatever the hub says of it, so a new field shows with no change here. */
function showDetails({ machine, ...view }) {
  const facts = Object.entries(view)
    .filter(([, value]) => value !== null)
    .map(([name, value]) => [
      h("dt", name.replace(/[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`)),
      h("dd", typeof value === "object" ? JSON.stringify(value) : `${value}`),
    ]);
  const box = dialog("Details");
  box.show(h("dl.details", facts), h(".actions", box.cancel("Close")));
}

function askToKill(session, target) {
  const explained = "Every process in it is ended. Its output stays readable.";
  confirm(`Kill ${sessionName(session)}?`, explained, "Kill", () =>
    hub.call("sessions_kill", target),
  );
}

function showGone(view) {
  if (view.querySelector(".empty")) return;
  const explained = h("p", "It has been pruned, or its node was removed.");
  const back = h("a.button", { href: "#/sessions" }, "All sessions");
  fill(view, empty("sessions", "No such session", explained, back));
}
