// Finding text in a session. The rows that are drawn are searched here, and the rest by the daemon.

import { linesOf, rangeIn } from "./cells.js";
import { button } from "./controls.js";
import { h } from "./dom.js";

const TYPING_MS = 150;
const MOST_CHARS = 500;
const MOST_MARKED = 2000;
/** A match's place is its line's row number and its index in that line, as one number. */
const ROW = 2 ** 24;

function arrow(sign, name, onclick) {
  return h("button", { type: "button", "aria-label": name, onclick }, sign);
}

export class Find {
  /** @type {HTMLInputElement} */
  #input = h("input", {
    type: "search",
    "aria-label": "Find in the output",
    placeholder: "Find in all output",
    maxlength: MOST_CHARS,
    autocapitalize: "off",
    autocomplete: "off",
    spellcheck: "false",
  });
  #status = h("span.subtle", { role: "status" });
  /** @type {HTMLElement} */
  element = h(
    ".find",
    { role: "search", hidden: true },
    this.#input,
    arrow("↑", "Earlier match", () => this.#step(true)),
    arrow("↓", "Later match", () => this.#step(false)),
    this.#status,
    button("Close", () => this.close(), { kind: ".plain" }),
  );
  #screen;
  #current = Number.POSITIVE_INFINITY;
  #searches = 0;
  #timer = 0;

  /**
   * @param {import("./screen.js").Screen} screen
   * @param {AbortSignal} signal
   */
  constructor(screen, signal) {
    this.#screen = screen;
    this.#input.addEventListener("input", () => {
      this.#forget();
      this.#timer = window.setTimeout(() => this.#step(true), TYPING_MS);
    });
    this.element.addEventListener("keydown", (event) => {
      if (event.isComposing) return;
      if (event.key === "Escape") this.close();
      else if (event.key === "Enter" && event.target === this.#input) this.#step(!event.shiftKey);
      else return;
      event.preventDefault();
    });
    /** @param {KeyboardEvent} event */
    const shortcut = (event) => {
      // In the terminal, Ctrl-F has been taken as the program's by now.
      if (event.defaultPrevented || event.altKey || document.querySelector("dialog[open]")) return;
      if (event.key?.toLowerCase() !== "f" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      this.open();
    };
    document.addEventListener("keydown", shortcut, { signal });
    screen.scrollback.addEventListener("change", () => this.#mark());
    screen.addEventListener("live", () => this.#forget());
    signal.addEventListener("abort", () => this.#forget());
  }

  open() {
    this.element.hidden = false;
    this.#input.focus();
    this.#input.select();
  }

  /** What was found stays in view. */
  close() {
    this.element.hidden = true;
    this.#forget();
    this.#screen.pin(false);
    this.#screen.focus();
  }

  #forget() {
    clearTimeout(this.#timer);
    this.#searches++;
    this.#current = Number.POSITIVE_INFINITY;
    this.#status.textContent = "";
    for (const name of ["match", "current-match"]) CSS.highlights?.delete(name);
  }

  /** @param {boolean} backwards */
  async #step(backwards) {
    const text = this.#input.value;
    const { scrollback } = this.#screen;
    const search = ++this.#searches;
    const isFirst = !Number.isFinite(this.#current);
    clearTimeout(this.#timer);
    this.#screen.pin(Boolean(text));
    if (!text) return;
    this.#status.textContent = "Searching…";
    if (isFirst) await scrollback.open();
    const back = backwards || isFirst;
    while (search === this.#searches && !this.#show(back)) {
      const moved = await scrollback.moveTo(text, back);
      if (search !== this.#searches || moved) continue;
      if (moved === null) {
        this.#status.textContent = "Not all was searched";
      } else if (!back && !scrollback.reachesScreen && this.#screen.mayShow(text)) {
        await scrollback.open();
        if (scrollback.reachesScreen) continue;
      } else {
        this.#status.textContent = isFirst ? "No match" : `No ${back ? "earlier" : "later"} match`;
      }
      return;
    }
  }

  /**
   * Go to the next match among the rows that are drawn, if there is one.
   * @param {boolean} backwards
   */
  #show(backwards) {
    const matches = this.#matches();
    const next = backwards
      ? matches.findLast(({ place }) => place < this.#current)
      : matches.find(({ place }) => place > this.#current);
    if (!next) return false;
    this.#current = next.place;
    this.#status.textContent = "";
    this.#mark();
    this.#screen.reveal(next.range());
    return true;
  }

  #mark() {
    if (!Number.isFinite(this.#current) || !CSS.highlights) return;
    const matches = this.#matches();
    const at = matches.findIndex(({ place }) => place === this.#current);
    const near = matches.slice(Math.max(0, at - MOST_MARKED / 2)).slice(0, MOST_MARKED);
    CSS.highlights.set("match", new Highlight(...near.map(({ range }) => range())));
    CSS.highlights.set("current-match", new Highlight(...(at < 0 ? [] : [matches[at].range()])));
  }

  #matches() {
    const pattern = new RegExp(this.#input.value.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"), "giu");
    const { first } = this.#screen.scrollback;
    return linesOf(this.#screen.rows).flatMap((line) =>
      [...line.text.matchAll(pattern)].map((found) => ({
        place: (first + line.at) * ROW + found.index,
        range: () => rangeIn(line, found.index, found.index + found[0].length),
      })),
    );
  }
}
