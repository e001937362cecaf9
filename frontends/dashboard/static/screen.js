// A session's whole screen: its rows, cursor, scrollback and selection.
//
// It holds still while someone reads back or selects, and asks the hub for nothing meanwhile.

import { button } from "./controls.js";
import { fill, h } from "./dom.js";
import { drawChanges, drawRow, selectedText } from "./rows.js";
import { Watch } from "./watch.js";

const LINE_HEIGHT = 1.2;
const SMALLEST_PX = 10;
const PADDING_PX = 10;
const WHEEL_PX_PER_ROW = 40;

/** Sends "change" when its title, staleness or error has changed, and "resize" when its room has changed. */
export class Screen extends EventTarget {
  /** The last picture, whose `changed` holds the rows that are not drawn yet. */
  picture = null;
  error = null;
  #history = h(".history");
  #rows = h(".rows");
  #cursor = h(".cursor");
  #ruler = h("span.ruler", { "aria-hidden": "true" }, "0".repeat(100));
  #latest = button("Back to live", () => this.goLive(), { kind: ".latest", hidden: true });
  #scroller;
  #input;
  #watch;
  #reply = null;
  #undrawn = false;
  #asking = null;
  #wheeled = 0;
  /** Whether to keep the cursor in view: from a key press until the next scroll by hand. */
  #following = true;

  /** `input` takes the keyboard, and `press(keys)` sends keys. */
  constructor(target, input, press, signal) {
    super();
    this.#input = input;
    const live = h(".live", this.#rows, this.#cursor, input);
    this.#scroller = h(".scroller", { tabindex: -1 }, this.#history, live);
    this.element = h(".screen.term", this.#scroller, this.#ruler, this.#latest);
    this.#watch = new Watch("sessions_watch_screen", target, this.#take, this.#fail);
    this.#listen(press, signal);
  }

  follow(wanted) {
    this.#watch.want(wanted);
  }

  get selecting() {
    const selection = getSelection();
    return !selection.isCollapsed && this.#scroller.contains(selection.focusNode) && !this.#typing;
  }

  /** The size of terminal that would fill the room at the usual size of text. */
  get room() {
    const size = this.#usualSize;
    const [width, height] = this.#space;
    const within = (cells) => Math.max(2, Math.min(1000, Math.floor(cells)));
    return { cols: within(width / (size * this.#advance)), rows: within(height / lineOf(size)) };
  }

  /** Scroll by so many screens. Going up fetches the scrollback first. */
  page(screens) {
    this.#scrollBy(screens * this.#scroller.clientHeight * 0.9);
  }

  goLive() {
    if (this.selecting) getSelection().removeAllRanges();
    this.#asking = null;
    fill(this.#history);
    this.#latest.hidden = this.#following = true;
    this.#draw();
    this.#showCursor();
  }

  get #typing() {
    return document.activeElement === this.#input;
  }

  get #usualSize() {
    return innerWidth < 720 ? 12 : 14;
  }

  /** A character's width, as a share of the font's size. */
  get #advance() {
    return this.#ruler.getBoundingClientRect().width / 100 / 100;
  }

  get #space() {
    const { clientWidth, clientHeight } = this.element;
    return [clientWidth - 2 * PADDING_PX - 1, clientHeight - 2 * PADDING_PX];
  }

  #take = (picture, reply, isFirst) => {
    if (isFirst) this.#asking = null;
    const { title, stale } = this.picture ?? {};
    const waiting = this.#undrawn ? this.picture.changed : {};
    this.picture = { ...picture, changed: { ...waiting, ...picture.changed } };
    [this.#reply, this.#undrawn, this.error] = [reply, true, null];
    if (picture.history && this.#asking !== null) this.#showHistory(picture.history);
    else this.#drawUnlessHeld();
    if (isFirst || title !== picture.title || stale !== picture.stale) this.#tell("change");
  };

  #fail = (error) => {
    [this.error, this.#asking] = [error, null];
    this.#tell("change");
  };

  #tell(type) {
    this.dispatchEvent(new Event(type));
  }

  #drawUnlessHeld() {
    if (!this.selecting && !this.#history.firstChild) this.#draw();
  }

  #draw() {
    if (!this.#undrawn) return;
    this.#undrawn = false;
    const { rows, changed, cursor } = this.picture;
    const isFirst = !this.#rows.firstChild;
    drawChanges(this.#rows, rows, changed);
    this.#cursor.hidden = !cursor;
    for (const { style } of cursor ? [this.#cursor, this.#input] : []) {
      style.setProperty("--row", Number(cursor[0]));
      style.setProperty("--col", Number(cursor[1]));
    }
    this.#scale();
    if (isFirst || (this.#typing && this.#following)) this.#showCursor();
    const reply = this.#reply;
    requestAnimationFrame(() => reply({}));
  }

  /** Looking must not resize an agent's terminal, so the text shrinks to fit instead. */
  #scale() {
    if (!this.picture) return;
    const [{ cols, rows }, [width, height]] = [this.picture, this.#space];
    let size = this.#usualSize;
    const overflows = () => cols * size * this.#advance > width || rows * lineOf(size) > height;
    while (size > SMALLEST_PX && overflows()) size -= 0.5;
    this.#scroller.style.fontSize = `${size}px`;
    this.#scroller.style.setProperty("--line", `${lineOf(size)}px`);
    this.#scroller.style.setProperty("--cols", Number(cols));
  }

  #showCursor() {
    this.#cursor.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  #scrollBy(pixels) {
    const atTop = this.#scroller.scrollTop <= 0 && !this.#history.firstChild;
    if (pixels >= 0 || !atTop) return this.#scroller.scrollBy(0, pixels);
    if (!this.picture?.hasHistory) return;
    if (this.#asking === null) this.#reply({ history: true });
    this.#asking += pixels;
  }

  #showHistory(rows) {
    this.#draw();
    fill(
      this.#history,
      rows.map((runs) => drawRow(runs)),
    );
    this.#latest.hidden = !rows.length;
    this.#scroller.scrollTop =
      this.#history.offsetHeight + Math.min(this.#asking, -WHEEL_PX_PER_ROW);
    this.#asking = null;
  }

  #wheel(event, press) {
    const scroller = this.#scroller;
    if (event.ctrlKey || !this.picture) return;
    if (this.picture.altScreen && scroller.scrollHeight <= scroller.clientHeight) {
      // A full-screen program has no scrollback, and takes the wheel as arrow keys.
      this.#wheeled += event.deltaY;
      const steps = Math.trunc(this.#wheeled / WHEEL_PX_PER_ROW);
      this.#wheeled -= steps * WHEEL_PX_PER_ROW;
      if (steps && this.#typing) press(Array(Math.abs(steps)).fill(steps < 0 ? "up" : "down"));
    } else if (event.deltaY < 0 && scroller.scrollTop <= 0) {
      this.#scrollBy(event.deltaY);
    }
  }

  #listen(press, signal) {
    const scroller = this.#scroller;
    const on = (type, listener) => scroller.addEventListener(type, listener, { passive: true });
    let touchedAt = 0;
    for (const type of ["wheel", "pointerdown"]) on(type, () => (this.#following = false));
    on("wheel", (event) => this.#wheel(event, press));
    on("touchstart", ({ touches }) => (touchedAt = touches[0].clientY));
    on("touchmove", ({ touches }) => {
      if (touches[0].clientY > touchedAt + 20 && scroller.scrollTop <= 0) this.#scrollBy(-1);
    });
    on("scroll", () => {
      const past = this.#history.offsetHeight;
      if (past && scroller.scrollTop >= past - 1 && !this.selecting) this.goLive();
    });
    on("click", () => this.selecting || this.#input.focus({ preventScroll: true }));
    const copy = (event) => {
      if (!this.selecting) return;
      event.clipboardData.setData("text/plain", selectedText(scroller, getSelection()));
      event.preventDefault();
    };
    document.addEventListener("copy", copy, { signal });
    document.addEventListener("selectionchange", () => this.#drawUnlessHeld(), { signal });
    const resizing = new ResizeObserver(() => {
      this.#scale();
      if (this.#typing && !this.#history.firstChild) this.#showCursor();
      this.#tell("resize");
    });
    resizing.observe(this.element);
    signal.addEventListener("abort", () => {
      resizing.disconnect();
      this.follow(false);
    });
  }
}

function lineOf(size) {
  return Math.round(size * LINE_HEIGHT);
}
