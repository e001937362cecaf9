// The mouse, the wheel and a finger on the terminal: which go to the program, and which scroll.

const BUTTONS = ["left", "middle", "right"];
const [PRESSES, DRAGS, ALL_MOTION] = [9, 1002, 1003];
const WHEEL_PX_PER_STEP = 40;
const TOUCH_PX_PER_STEP = 24;

/** @typedef {{ clientX: number, clientY: number }} Point */

export class Pointer {
  #screen;
  #keyboard;
  /** @type {string | null} The button that the program believes to be down. */
  #pressed = null;
  #lastCell = "";
  #unspent = 0;

  /**
   * @param {import("./screen.js").Screen} screen
   * @param {import("./keyboard.js").Keyboard} keyboard
   * @param {AbortSignal} signal
   */
  constructor(screen, keyboard, signal) {
    this.#screen = screen;
    this.#keyboard = keyboard;
    /** @type {HTMLElement} */
    const scroller = screen.scroller;
    scroller.addEventListener("mousedown", (event) => this.#press(event), { capture: true });
    scroller.addEventListener("contextmenu", (event) => {
      if (this.#isPrograms(event)) event.preventDefault();
    });
    scroller.addEventListener("wheel", (event) => this.#wheel(event), { passive: true });
    scroller.addEventListener("touchstart", (event) => this.#touch(event), { passive: true });
    document.addEventListener("mousemove", (event) => this.#move(event), { signal });
    document.addEventListener("mouseup", (event) => this.#release(event), { signal });
  }

  /** The mode by which the program has asked for the mouse, or 0 if it cannot have it now. */
  get #mode() {
    const { picture, scrollback } = this.#screen;
    return (this.#keyboard.isOpen && !scrollback.isOpen && picture?.mouse) || 0;
  }

  /**
   * Shift keeps the mouse for selecting, and a link opens whatever the program has asked for.
   * @param {MouseEvent} event
   */
  #isPrograms({ shiftKey, target }) {
    const on = /** @type {Element} */ (target);
    return Boolean(this.#mode) && !shiftKey && Boolean(on.closest(".live")) && !on.closest("a");
  }

  /** @param {MouseEvent} event */
  #press(event) {
    if (!this.#isPrograms(event) || !BUTTONS[event.button]) return;
    event.preventDefault();
    this.#pressed = BUTTONS[event.button];
    this.#screen.goLive({ stay: true });
    this.#screen.focus();
    this.#report("press", this.#pressed, event);
  }

  /** @param {MouseEvent} event */
  #release(event) {
    if (!this.#pressed) return;
    if (this.#mode > PRESSES) this.#report("release", this.#pressed, event);
    this.#pressed = null;
  }

  /** @param {MouseEvent} event */
  #move(event) {
    const hovers = this.#mode === ALL_MOTION && this.#screen.isTyping && this.#isPrograms(event);
    if (!(this.#pressed ? this.#mode >= DRAGS : hovers)) return;
    const cell = JSON.stringify(this.#screen.cellAt(event));
    if (cell !== this.#lastCell) this.#report("motion", this.#pressed, event);
  }

  /** @param {WheelEvent} event */
  #wheel(event) {
    if (event.ctrlKey || !event.deltaY) return;
    if (this.#mode > PRESSES) {
      // A notch is one report, as in a terminal. The program decides how far that scrolls.
      const pixels = Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY), WHEEL_PX_PER_STEP);
      this.#scroll(pixels, WHEEL_PX_PER_STEP, event);
    } else if (this.#screen.isTyping || !this.#screen.picture?.altScreen) {
      this.#scroll(event.deltaY, WHEEL_PX_PER_STEP, event);
    }
  }

  /** @param {TouchEvent} start */
  #touch(start) {
    const { scroller } = this.#screen;
    const ended = new AbortController();
    const options = { signal: ended.signal, passive: false };
    let { clientX: x, clientY: y } = start.touches[0];
    /** @type {boolean | undefined} Whether the browser has nothing to scroll for this swipe. */
    let isOurs;
    const move = (event) => {
      const [touch, second] = event.touches;
      const pixels = y - touch.clientY;
      const isSideways = Math.abs(x - touch.clientX) > Math.abs(pixels);
      isOurs ??= !second && !isSideways && !canScroll(scroller, pixels);
      [x, y] = [touch.clientX, touch.clientY];
      if (!isOurs) return;
      if (event.cancelable) event.preventDefault();
      if (canScroll(scroller, pixels) && this.#screen.scrollback.isOpen) scroller.scrollBy(0, pixels);
      else this.#scroll(pixels, TOUCH_PX_PER_STEP, touch);
    };
    // A redraw takes the touched element out of the page, and its events then reach only itself.
    start.target?.addEventListener("touchmove", move, options);
    for (const type of ["touchend", "touchcancel"]) {
      start.target?.addEventListener(type, () => ended.abort(), options);
    }
  }

  /**
   * What the browser cannot scroll goes to the program that wants it, or else back through history.
   * @param {number} pixels
   * @param {number} perStep
   * @param {Point} point
   */
  #scroll(pixels, perStep, point) {
    const { picture, scrollback, scroller } = this.#screen;
    if (!picture || canScroll(scroller, pixels)) return;
    const takesKeys = picture.altScreen && !scrollback.isOpen && this.#keyboard.isOpen;
    if (this.#mode <= PRESSES && !takesKeys) return void this.#screen.scrollBy(pixels);
    this.#unspent += pixels;
    const steps = Math.trunc(this.#unspent / perStep);
    this.#unspent -= steps * perStep;
    for (let step = 0; step < Math.abs(steps); step++) {
      const way = steps < 0 ? "up" : "down";
      if (this.#mode > PRESSES) this.#report("press", way, point);
      else this.#keyboard.press([way], { stay: true });
    }
  }

  /**
   * @param {string} action
   * @param {string | null} button
   * @param {Point & { ctrlKey?: boolean, altKey?: boolean }} point
   */
  #report(action, button, point) {
    const cell = this.#screen.cellAt(point);
    this.#lastCell = JSON.stringify(cell);
    this.#keyboard.point({ action, button, ...cell, ctrl: point.ctrlKey, alt: point.altKey });
  }
}

/**
 * @param {Element} scroller
 * @param {number} pixels
 */
function canScroll({ scrollTop, scrollHeight, clientHeight }, pixels) {
  return pixels < 0 ? scrollTop > 0 : scrollTop + clientHeight < scrollHeight - 1;
}
