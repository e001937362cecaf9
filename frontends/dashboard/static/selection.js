// Selecting and copying, as a terminal does them: whole paths, whole lines, and no padding.

import { characterAt, linesOf, rangeIn } from "./cells.js";

// Quotes, brackets and a program's frames end a word. What paths and addresses are made of does not.
const WORD = /[^\s"'`<>()[\]{}|,;\u2018-\u201f\u2500-\u259f]+/gu;
const PUNCTUATION = /(?<=[^.:!?/])[.:!?]+$/;

/** Sends "change" when `holds` may have changed. */
export class TextSelection extends EventTarget {
  #scroller;
  #input;
  #rows;
  #dragging = false;

  /**
   * @param {HTMLElement} scroller
   * @param {HTMLElement} input
   * @param {() => Element[]} rows
   * @param {AbortSignal} signal
   */
  constructor(scroller, input, rows, signal) {
    super();
    this.#scroller = scroller;
    this.#input = input;
    this.#rows = rows;
    const changed = () => this.dispatchEvent(new Event("change"));
    const letGo = () => {
      this.#dragging = false;
      changed();
    };
    scroller.addEventListener("mousedown", (event) => this.#press(event));
    scroller.addEventListener("click", (event) => {
      // A drag along a link is no click on it.
      if (this.exists) event.preventDefault();
      else input.focus({ preventScroll: true });
    });
    for (const type of ["mouseup", "dragend", "blur"]) addEventListener(type, letGo, { signal });
    document.addEventListener("selectionchange", changed, { signal });
    document.addEventListener("copy", (event) => this.#copy(event), { signal });
  }

  /** Either of its ends may lie outside the terminal. */
  get exists() {
    return this.#range !== null;
  }

  /** Whether a redraw would spoil it. */
  get holds() {
    return this.#dragging || this.exists;
  }

  clear() {
    this.#dragging = false;
    if (this.exists) getSelection()?.removeAllRanges();
  }

  get #range() {
    const selection = getSelection();
    if (!selection?.rangeCount || document.activeElement === this.#input) return null;
    const range = selection.getRangeAt(0);
    return !range.collapsed && range.intersectsNode(this.#scroller) ? range : null;
  }

  /** @param {MouseEvent} event */
  #press(event) {
    const row = /** @type {Element} */ (event.target).closest(".row");
    if (event.button !== 0 || event.defaultPrevented) return;
    this.#dragging = true;
    const line = row && linesOf(this.#rows()).find(({ rows }) => rows.includes(row));
    const hit = line && characterAt(line.rows, event);
    if (!line || !hit) return;
    if (event.detail > 1) {
      const [start, end] = event.detail > 2 ? [0, line.text.length] : wordAt(line.text, hit.index);
      const { startContainer, startOffset, endContainer, endOffset } = rangeIn(line, start, end);
      event.preventDefault();
      this.#scroller.focus({ preventScroll: true });
      getSelection()?.setBaseAndExtent(startContainer, startOffset, endContainer, endOffset);
    } else if (event.shiftKey && !this.exists) {
      // Shift extends a selection, so it needs one that begins here.
      this.#scroller.focus({ preventScroll: true });
      getSelection()?.collapse(hit.node, hit.offset);
    }
  }

  /**
   * The selection ends with this, so that the next Ctrl-C goes to the program.
   * @param {ClipboardEvent} event
   */
  #copy(event) {
    const range = this.#range;
    if (!range || document.activeElement?.matches("input, textarea")) return;
    event.clipboardData?.setData("text/plain", textOf(this.#rows(), range));
    event.preventDefault();
    this.clear();
    // On a phone that would bring up the keyboard.
    if (matchMedia("(pointer: fine)").matches) this.#input.focus({ preventScroll: true });
  }
}

/**
 * @param {string} text
 * @param {number} index
 */
function wordAt(text, index) {
  for (const found of text.matchAll(WORD)) {
    const end = found.index + found[0].replace(PUNCTUATION, "").length;
    if (found.index <= index && index < end) return [found.index, end];
  }
  return [index, index + 1];
}

/**
 * @param {Element[]} rows
 * @param {Range} range
 */
function textOf(rows, range) {
  const selected = rows.filter((row) => range.intersectsNode(row));
  const parts = selected.map((row, at) => {
    const part = new Range();
    part.selectNodeContents(row);
    if (row.contains(range.startContainer)) part.setStart(range.startContainer, range.startOffset);
    if (row.contains(range.endContainer)) part.setEnd(range.endContainer, range.endOffset);
    if (row.classList.contains("wraps")) return `${part}`;
    return `${part}`.trimEnd() + (at < selected.length - 1 ? "\n" : "");
  });
  return parts.join("");
}
