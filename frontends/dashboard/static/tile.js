// One session in the grid. Its preview is live only while it is on the screen.

import { h, refresh } from "./dom.js";
import { linkTo, needsInput, target } from "./fleet.js";
import { icon } from "./icons.js";
import { drawChanges } from "./rows.js";
import { Watch } from "./watch.js";
import { ago, folder, sessionName, stateBadge, writerName } from "./words.js";

const PREVIEW_ROWS = 10;

export class Tile {
  onScreen = false;
  #head = h(".tile-head");
  #preview = h(".preview.term", { "aria-hidden": "true" });
  #foot = h(".tile-foot");
  #session;
  #shown = [];
  #watch;

  constructor(session) {
    const href = linkTo(target(session));
    this.element = h("a.tile", { href }, this.#head, this.#preview, this.#foot);
    const args = { ...target(session), previewRows: PREVIEW_ROWS };
    this.#watch = new Watch("sessions_watch_screen", args, ({ rows, changed }, reply) => {
      drawChanges(this.#preview, rows, changed);
      requestAnimationFrame(() => reply({}));
    });
  }

  show(session) {
    const { machine, notice, writer, foreground } = (this.#session = session);
    const age = ago(session.lastOutputAt ?? session.createdAt);
    const facts = [session, age, machine.reachable, machine.name];
    if (facts.every((fact, at) => fact === this.#shown[at])) return;
    this.#shown = facts;
    this.element.classList.toggle("waiting", needsInput(session));
    this.element.classList.toggle("away", !machine.reachable);
    refresh(
      this.#head,
      h("strong", sessionName(session)),
      needsInput(session) && h("span.subtle", machine.name),
      stateBadge(session),
    );
    const where = [session.state !== "prompt" && foreground, folder(session)].filter(Boolean);
    refresh(
      this.#foot,
      notice === null ? h("span", where.join(" · ")) : h("span.notice", icon("bell"), notice),
      writer && h("span.adopted", icon("lock"), writerName(session)),
      h("time", age),
    );
    this.follow();
  }

  follow() {
    this.#watch.want(this.onScreen && !document.hidden && this.#session.machine.reachable);
  }

  close() {
    this.#watch.want(false);
  }
}
