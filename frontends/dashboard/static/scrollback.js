// The rows that have left the screen. A window of them is drawn, which moves as the person reads.

import { h } from "./dom.js";
import { drawRow } from "./rows.js";

const MOST_ROWS = 1500;
/** A search goes over so many of the window's rows again, for a match that its edge has cut. */
const OVERLAP_ROWS = 20;

/** @typedef {{ request: number, first: number, oldest: number, stop: number }} Place */
/** @typedef {{ rows: Element[], place: Place }} Answer */

/** Sends "change" when its rows have changed, and "busy" when `busy` has. */
export class Scrollback extends EventTarget {
  /** @type {HTMLElement} */
  element = h(".history");
  /** The number of its first row. */
  first = 0;
  #oldest = 0;
  /** The number of the top row of the screen, as that was last drawn. */
  #screenAt = 0;
  /** False once a new stream has numbered the rows anew. */
  #isNumbered = false;
  #lastRequest = 0;
  /** @type {((answer: Answer | null) => void) | null} */
  #awaiting = null;
  #screen;

  /**
   * @param {object} screen
   * @param {(request: object) => boolean} screen.send False if there is no stream.
   * @param {() => void} screen.draw Draws the picture that came with the last answer.
   * @param {() => boolean} screen.isSelecting
   * @param {HTMLElement} screen.scroller
   */
  constructor(screen) {
    super();
    this.#screen = screen;
  }

  get isOpen() {
    return this.element.firstChild !== null;
  }

  get busy() {
    return this.#awaiting !== null;
  }

  get hasOlder() {
    return this.isOpen && this.first > this.#oldest;
  }

  /** Whether the screen's rows follow on from its own. */
  get reachesScreen() {
    return !this.isOpen || this.#stop === this.#screenAt;
  }

  /** Take a picture's rows, if they are the ones that are awaited. */
  take({ history, place }) {
    // A node from before 0.2 gives all that it has, with no place.
    place ??= { request: this.#lastRequest, first: 0, oldest: 0, stop: history.length };
    if (place.request !== this.#lastRequest) return;
    this.#awaiting?.({ rows: history.map((runs) => drawRow(runs)), place });
  }

  /** The stream has ended. What is drawn stays. */
  interrupt() {
    this.#isNumbered = false;
    this.#awaiting?.(null);
  }

  close() {
    this.#awaiting?.(null);
    if (!this.isOpen) return;
    this.element.replaceChildren();
    this.#changed();
  }

  /** Put the newest rows above the screen, which stays where it is. */
  async open() {
    const answer = await this.#ask({});
    if (!answer) return;
    const { scroller } = this.#screen;
    const top = this.isOpen ? 0 : scroller.scrollTop;
    this.#replace(answer);
    scroller.scrollTop = top + this.element.offsetHeight;
  }

  async showOldest() {
    const answer = await this.#ask({ first: 0 });
    if (!answer) return;
    this.#replace(answer);
    this.#screen.scroller.scrollTop = 0;
  }

  /** @param {boolean} backwards */
  async extend(backwards) {
    if (this.busy || (backwards ? !this.hasOlder : this.reachesScreen)) return;
    if (!this.#isNumbered) return this.open();
    const answer = await this.#ask(backwards ? { stop: this.first } : { first: this.#stop });
    if (!answer) return;
    const { element } = this;
    const { rows, place } = answer;
    if (!backwards && place.first !== this.#stop) return this.#replace(answer);
    const anchor = /** @type {Element} */ (backwards ? element.firstChild : element.lastChild);
    const before = anchor.getBoundingClientRect().top;
    if (backwards) element.prepend(...rows);
    else element.append(...rows);
    if (backwards) this.first -= rows.length;
    while (element.childElementCount > MOST_ROWS && !this.#screen.isSelecting()) {
      (backwards ? element.lastChild : element.firstChild)?.remove();
      if (!backwards) this.first++;
    }
    this.#settle(place, !backwards);
    this.#screen.scroller.scrollTop += anchor.getBoundingClientRect().top - before;
  }

  /**
   * Move the window to where the text next stands beyond it. Null if the search was given up.
   * @param {string} find
   * @param {boolean} backwards
   */
  async moveTo(find, backwards) {
    if (backwards ? !this.hasOlder : this.reachesScreen) return false;
    const beyond = backwards ? { stop: this.first } : { first: this.#stop - OVERLAP_ROWS };
    const answer = await this.#ask({ find, ...beyond });
    if (!answer) return null;
    const { rows, place } = answer;
    const isNew = backwards ? place.first < this.first : place.first + rows.length > this.#stop;
    if (!rows.length || !isNew) return false;
    this.#replace(answer);
    return true;
  }

  get #stop() {
    return this.first + this.element.childElementCount;
  }

  /**
   * A newer request takes the place of one that is still awaited.
   * @returns {Promise<Answer | null>}
   */
  #ask(request) {
    this.#awaiting?.(null);
    return new Promise((resolve) => {
      const asked = { history: true, request: ++this.#lastRequest, ...request };
      if (!this.#screen.send(asked)) return resolve(null);
      this.#awaiting = (answer) => {
        this.#awaiting = null;
        this.dispatchEvent(new Event("busy"));
        resolve(answer);
      };
      this.dispatchEvent(new Event("busy"));
    });
  }

  /** @param {Answer} answer */
  #replace({ rows, place }) {
    this.element.replaceChildren(...rows);
    this.first = rows.length ? place.first : place.stop;
    this.#isNumbered = true;
    this.#settle(place, true);
  }

  /**
   * @param {Place} place
   * @param {boolean} hasNewEnd
   */
  #settle(place, hasNewEnd) {
    this.#oldest = place.oldest;
    if (hasNewEnd) {
      this.#screenAt = place.stop;
      if (this.reachesScreen) this.#screen.draw();
    }
    this.#changed();
  }

  #changed() {
    this.dispatchEvent(new Event("change"));
  }
}
