// A session's whole screen: its rows and cursor, how they fit the window, and what is in view.
//
// It holds still while someone reads back, finds or selects, and asks the hub for nothing meanwhile.

import { characterAt, placeOf } from "./cells.js";
import { button } from "./controls.js";
import { h } from "./dom.js";
import { drawChanges } from "./rows.js";
import { Scrollback } from "./scrollback.js";
import { TextSelection } from "./selection.js";
import { Watch } from "./watch.js";

const LINE_HEIGHT = 1.2;
const SMALLEST_PX = 10;
const WRAPPED_PX = 12;
const PADDING_PX = 10;
const FIRST_SCROLL_PX = 40;
/** More history is fetched when less than so many windows of it are left to scroll. */
const WINDOWS_AHEAD = 2;
const UNWRAPPED = "strix.unwrapped";

/**
 * Sends "change" when its title, staleness, error or `isTooWide` has changed, "resize" when its room
 * has changed, and "live" when it is sent back to the present.
 */
export class Screen extends EventTarget {
  /** The last picture, whose `changed` holds the rows that are not drawn yet. @type {any} */
  picture = null;
  error = null;
  /** Whether its rows overflow the window even in the smallest text. */
  isTooWide = false;
  #rows = h(".rows");
  #cursor = h(".cursor");
  #ruler = h("span.ruler", { "aria-hidden": "true" }, "0".repeat(100));
  #why = h("span", { role: "status" });
  #oldest = button("Oldest", () => this.scrollback.showOldest());
  #latest = button("Back to live", () => this.goLive());
  #held = h(".held", { hidden: true }, this.#why, this.#oldest, this.#latest);
  #live;
  #input;
  #watch;
  #reply = null;
  #undrawn = false;
  #pinned = false;
  #wanted = false;
  /** Whether to keep the cursor in view: from a key press until the next scroll by hand. */
  #following = true;
  #shownAt = 0;

  /** `input` takes the keyboard. */
  constructor(target, input, signal) {
    super();
    this.#input = input;
    this.#live = h(".live", this.#rows, this.#cursor, input);
    this.scroller = h(".scroller", { tabindex: -1 }, this.#live);
    this.selection = new TextSelection(this.scroller, input, () => this.rows, signal);
    this.scrollback = new Scrollback({
      scroller: this.scroller,
      send: (request) => {
        this.#reply?.(request);
        return this.#reply !== null;
      },
      draw: () => this.#draw(),
      isSelecting: () => this.selection.holds,
    });
    this.scroller.prepend(this.scrollback.element);
    this.element = h(".screen.term", this.scroller, this.#ruler, this.#held);
    this.#watch = new Watch("sessions_watch_screen", target, this.#take, this.#fail);
    this.#listen(signal);
  }

  /** A hidden tab keeps the stream that its reader's place belongs to, which costs nothing. */
  follow(reachable) {
    this.#wanted = reachable && (!document.hidden || (this.#wanted && this.scrollback.isOpen));
    this.#watch.want(this.#wanted);
    if (!this.#wanted) this.#lose();
  }

  /** The rows that are drawn, of history and of the screen. @returns {Element[]} */
  get rows() {
    const { element, reachesScreen } = this.scrollback;
    return [...element.children, ...(reachesScreen ? this.#rows.children : [])];
  }

  get isTyping() {
    return document.activeElement === this.#input;
  }

  /** Whether rows that are too wide are broken to fit. The session's own size stays. */
  get wraps() {
    return this.isTooWide && !sessionStorage.getItem(UNWRAPPED);
  }

  /** The size of terminal that would fill the room at the usual size of text. */
  get room() {
    const size = this.#usualSize;
    const [width, height] = this.#space;
    const within = (cells) => Math.max(2, Math.min(1000, Math.floor(cells)));
    return { cols: within(width / (size * this.#advance)), rows: within(height / lineOf(size)) };
  }

  toggleWrap() {
    sessionStorage.setItem(UNWRAPPED, this.wraps ? "yes" : "");
    this.#fit();
    this.#tell("change");
  }

  /** On a phone, the keyboard would cover what the person came to read. */
  focus() {
    if (matchMedia("(pointer: fine)").matches) this.#input.focus({ preventScroll: true });
  }

  /** Hold still for a search. */
  pin(pinned) {
    this.#pinned = pinned;
    this.#drawUnlessHeld();
    if (!pinned) this.#scrolled();
  }

  mayShow(text) {
    return this.#rows.textContent.toLowerCase().includes(text.toLowerCase());
  }

  reveal(range) {
    const [box, view] = [range, this.scroller].map((each) => each.getBoundingClientRect());
    const off = (start, end, size) =>
      box[start] < view[start] || box[end] > view[end] - 50
        ? box[start] - view[start] - view[size] / 2
        : 0;
    this.scroller.scrollBy(off("left", "right", "width"), off("top", "bottom", "height"));
  }

  /** The screen's cell that is nearest to a point. */
  cellAt(point) {
    const rows = [...this.#rows.children];
    const above = (each) => {
      const { top, height } = each.getBoundingClientRect();
      return height && top <= point.clientY;
    };
    const row = Math.max(0, rows.findLastIndex(above));
    const across = (point.clientX - this.#rows.getBoundingClientRect().left) / this.#cellWidth;
    const hit = this.wraps && characterAt([rows[row]], point);
    return { row, col: hit ? hit.col : Math.max(0, Math.floor(across)) };
  }

  /** Scroll by so many screens. */
  page(screens) {
    this.scrollBy(screens * this.scroller.clientHeight * 0.9);
  }

  /** Going up past the top fetches history first. */
  async scrollBy(pixels) {
    const { scrollback, scroller } = this;
    if (pixels < 0 && scroller.scrollTop <= 0 && !scrollback.isOpen) {
      if (scrollback.busy) return;
      await scrollback.open();
      pixels = Math.min(pixels, -FIRST_SCROLL_PX);
    }
    scroller.scrollBy(0, pixels);
    if (scrollback.isOpen) this.#scrolled();
  }

  /** With `stay`, it does not go to the cursor. */
  goLive({ stay = false } = {}) {
    const top = this.scroller.scrollTop - this.scrollback.element.offsetHeight;
    this.selection.clear();
    this.scrollback.close();
    this.#pinned = false;
    this.#following = !stay;
    this.#drawUnlessHeld();
    if (stay) this.scroller.scrollTop = top;
    else this.#showAction();
    this.#tell("live");
  }

  get #usualSize() {
    return innerWidth < 720 ? 12 : 14;
  }

  /** A character's width, as a share of the font's size. */
  get #advance() {
    return this.#ruler.getBoundingClientRect().width / 100 / 100;
  }

  get #cellWidth() {
    return parseFloat(this.scroller.style.fontSize) * this.#advance;
  }

  get #space() {
    const { clientWidth, clientHeight } = this.element;
    return [clientWidth - 2 * PADDING_PX - 1, clientHeight - 2 * PADDING_PX];
  }

  get #isHeld() {
    return this.selection.holds || this.scrollback.isOpen || this.#pinned;
  }

  #take = (picture, reply, isFirst) => {
    const { title, stale } = this.picture ?? {};
    const waiting = this.#undrawn ? this.picture.changed : {};
    this.picture = { ...picture, changed: { ...waiting, ...picture.changed } };
    [this.#reply, this.#undrawn, this.error] = [reply, true, null];
    if (picture.history) this.scrollback.take(picture);
    this.#drawUnlessHeld();
    if (isFirst || title !== picture.title || stale !== picture.stale) this.#tell("change");
  };

  #fail = (error) => {
    this.error = error;
    this.#lose();
    this.#tell("change");
  };

  #lose() {
    this.#reply = null;
    this.scrollback.interrupt();
  }

  #tell(type) {
    this.dispatchEvent(new Event(type));
  }

  #drawUnlessHeld() {
    const { selection, scrollback } = this;
    const why = [
      [scrollback.busy && !this.#pinned, "Fetching earlier output…"],
      [selection.exists, "Paused while text is selected"],
      [this.#pinned, "Paused while you search"],
      [scrollback.isOpen, "Paused while you read back"],
    ].find(([applies]) => applies)?.[1];
    if (why && why !== this.#why.textContent) this.#why.textContent = why;
    this.#held.hidden = !why;
    this.#held.classList.toggle("pending", !this.#isHeld);
    this.#oldest.hidden = !scrollback.hasOlder;
    this.#live.classList.toggle("away", !scrollback.reachesScreen);
    if (!this.#isHeld) this.#draw();
  }

  #draw() {
    if (!this.#undrawn) return;
    this.#undrawn = false;
    const { rows, changed, mouse } = this.picture;
    drawChanges(this.#rows, rows, changed);
    this.#live.classList.toggle("mouse", Boolean(mouse));
    this.#fit();
    const reply = this.#reply;
    requestAnimationFrame(() => reply?.({}));
  }

  /** Looking must not resize an agent's terminal, so the text shrinks to fit, and then wraps. */
  #fit() {
    if (!this.picture) return;
    const [{ cols, rows }, [width, height]] = [this.picture, this.#space];
    const isTooWide = (size) => cols * size * this.#advance > width;
    let size = this.#usualSize;
    while (size > SMALLEST_PX && (isTooWide(size) || rows * lineOf(size) > height)) size -= 0.5;
    if (this.isTooWide !== isTooWide(size)) {
      this.isTooWide = isTooWide(size);
      this.#tell("change");
    }
    if (this.wraps) size = WRAPPED_PX;
    const { style, classList } = this.scroller;
    classList.toggle("wrapped", this.wraps);
    style.fontSize = `${size}px`;
    style.setProperty("--line", `${lineOf(size)}px`);
    style.setProperty("--cols", Number(cols));
    this.#placeCursor(lineOf(size));
    if (this.#following && !this.#isHeld) this.#showAction();
  }

  #placeCursor(line) {
    const [row, col] = (this.picture.cursor ?? []).map(Number);
    const current = this.#rows.children[row];
    this.#rows.querySelector(".current")?.classList.remove("current");
    this.#cursor.hidden = !current;
    if (!current) return;
    current.classList.add("current");
    let [left, top] = [`${col}ch`, `${row * line}px`];
    if (this.wraps) {
      const { x, y } = placeOf(current, col, this.#cellWidth);
      const box = this.#live.getBoundingClientRect();
      [left, top] = [`min(${x - box.left}px, 100% - 1ch)`, `${y - line / 2 - box.top}px`];
    }
    for (const { style } of [this.#cursor, this.#input]) Object.assign(style, { left, top });
  }

  /** The last text, and before that the cursor. A menu hides the cursor, and marks its choice. */
  #showAction() {
    const { scrollHeight, clientHeight, scrollWidth, clientWidth } = this.scroller;
    if (scrollHeight <= clientHeight && scrollWidth <= clientWidth) return;
    const rows = [...this.#rows.querySelectorAll(".row:not(.blank)")];
    const isChoice = (row) => /^[\s│]*[❯›▸▶>●]/u.test(row.textContent);
    const chosen = () => rows.findLast(isChoice) ?? rows.find((row) => row.querySelector(".reverse"));
    const { scrollLeft } = this.scroller;
    for (const row of [rows.at(-1), this.#cursor.hidden && chosen()]) {
      if (row) row.scrollIntoView({ block: "nearest" });
    }
    this.scroller.scrollLeft = scrollLeft;
    if (!this.#cursor.hidden) this.#cursor.scrollIntoView({ block: "nearest", inline: "nearest" });
    this.#shownAt = this.scroller.scrollTop;
  }

  #scrolled() {
    const { scrollback, selection } = this;
    const { scrollTop, scrollHeight, clientHeight } = this.scroller;
    const below = scrollHeight - scrollTop - clientHeight;
    if (!scrollback.isOpen) {
      this.#following = below <= 1 || (this.#following && Math.abs(scrollTop - this.#shownAt) <= 1);
    } else if (scrollback.reachesScreen && scrollTop >= scrollback.element.offsetHeight - 1) {
      if (!selection.holds && !this.#pinned) this.goLive({ stay: below > 1 });
    } else if (scrollTop < WINDOWS_AHEAD * clientHeight && scrollback.hasOlder) {
      scrollback.extend(true);
    } else if (below < WINDOWS_AHEAD * clientHeight) {
      scrollback.extend(false);
    }
  }

  #listen(signal) {
    const update = () => this.#drawUnlessHeld();
    this.selection.addEventListener("change", update);
    for (const type of ["change", "busy"]) this.scrollback.addEventListener(type, update);
    this.scroller.addEventListener("scroll", () => this.#scrolled(), { passive: true });
    // The keyboard stays with the terminal.
    this.#held.addEventListener("mousedown", (event) => event.preventDefault());
    const resizing = new ResizeObserver(() => {
      this.#fit();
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
