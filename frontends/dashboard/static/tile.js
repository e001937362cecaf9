// One session in the grid. Its preview is live only while it is on the screen.

import { AgentPanel } from "./agent.js";
import { button } from "./controls.js";
import { h, refresh } from "./dom.js";
import { awaitsRestore, linkTo, needsYou, target } from "./fleet.js";
import { hub } from "./hub.js";
import { icon } from "./icons.js";
import { drawChanges } from "./rows.js";
import { restore } from "./spawn.js";
import { Watch } from "./watch.js";
import { ago, folder, sessionName, stateBadge, writerName } from "./words.js";

const PREVIEW_ROWS = 10;
const ANSWER_CHARS = 2000;

export class Tile {
  onScreen = false;
  #head = h(".tile-head");
  #preview = h(".preview.term", { "aria-hidden": "true" });
  #foot = h(".tile-foot");
  #session;
  #shown = [];
  #watch;
  #agent;

  constructor(session) {
    const href = linkTo(target(session));
    const link = h("a.tile", { href }, this.#head, this.#preview, this.#foot);
    this.#agent = new AgentPanel(target(session), { answerChars: ANSWER_CHARS });
    this.#agent.addEventListener("change", () => this.#followScreen());
    this.element = h(".tile-frame", link, this.#agent.element);
    const args = { ...target(session), previewRows: PREVIEW_ROWS };
    this.#watch = new Watch("sessions_watch_screen", args, ({ rows, changed }, reply) => {
      drawChanges(this.#preview, rows, changed);
      requestAnimationFrame(() => reply({}));
    });
  }

  show(session) {
    const { machine, notice, writer, foreground, branch } = (this.#session = session);
    const age = ago(session.lastOutputAt ?? session.createdAt);
    const facts = [session, age, machine.reachable, machine.name];
    if (facts.every((fact, at) => fact === this.#shown[at])) return;
    this.#shown = facts;
    this.element.classList.toggle("waiting", needsYou(session));
    this.element.classList.toggle("away", !machine.reachable);
    refresh(
      this.#head,
      h("strong", sessionName(session)),
      stateBadge(session),
      needsYou(session) && [
        awaitsRestore(session) && this.#button("Restore", restore),
        this.#button("Dismiss", (shown) => hub.call("sessions_dismiss", target(shown))),
      ],
    );
    const program = session.agent ?? (session.state !== "prompt" && foreground);
    const node = needsYou(session) && machine.node && `on ${machine.name}`;
    const where = [node, program, branch, folder(session)];
    const message = session.question || session.status?.message;
    refresh(
      this.#foot,
      h("span", where.filter(Boolean).join(" · ")),
      message && h("span.notice.message", message),
      !message && notice !== null && h("span.notice", icon("bell"), notice),
      writer && h("span.adopted", icon("lock"), writerName(session)),
      h("time", age),
    );
    this.follow();
  }

  #button(label, action) {
    const element = button(label, () => action(this.#session), { kind: ".plain" });
    // It stands in the tile's link, which must not be followed.
    element.addEventListener("click", (event) => event.preventDefault());
    return element;
  }

  follow() {
    this.#agent.show(this.#session, this.#isSeen);
    this.#followScreen();
  }

  get #isSeen() {
    return this.onScreen && !document.hidden;
  }

  #followScreen() {
    const { hasNews } = this.#agent;
    this.element.classList.toggle("has-news", hasNews);
    this.#watch.want(this.#isSeen && !hasNews && this.#session.machine.reachable);
  }

  close() {
    this.onScreen = false;
    this.#agent.close();
    this.#watch.want(false);
  }
}
