// Typing into a session: keys, text in any input method, pastes and the mouse, all in order.
//
// A command with a hole in it is another command. So once any key may have been lost, none is sent
// until the person has acknowledged that.

import { button, toast } from "./controls.js";
import { h } from "./dom.js";
import { hub } from "./hub.js";
import { controlName, keyName } from "./keys.js";

const SOFT_KEYS = {
  Esc: "esc",
  Tab: "tab",
  "←": "left",
  "↓": "down",
  "↑": "up",
  "→": "right",
  "^C": "ctrl-c",
  Enter: "enter",
};
const MOST_PASTED_CHARS = 2 ** 21;
const MOST_MOUSE_EVENTS = 500;
const KITTY_SHIFT_ENTER = [..."\x1b[13;2u"];

export class Keyboard {
  /** Unseen at the cursor, where an input method shows what it is composing. */
  input = h("textarea.typing", {
    "aria-label": "Terminal input. Ctrl-] leaves it.",
    autocapitalize: "off",
    autocomplete: "off",
    autocorrect: "off",
    spellcheck: "false",
    wrap: "off",
    rows: 1,
  });
  #ctrl = this.#softKey("Ctrl", () => this.#holdCtrl(!this.#ctrlHeld), "Ctrl, for the next key");
  /** For phones, and for the keys that a browser keeps to itself, such as Ctrl-W. */
  bar = h(
    ".keys",
    this.#ctrl,
    Object.entries(SOFT_KEYS).map(([label, key]) =>
      this.#softKey(label, () => this.press([key]), key),
    ),
  );
  /** Shown from a loss of keys until it is acknowledged. */
  warning = h(
    ".lost",
    { role: "alert" },
    h("span", "Some keys did not arrive, so typing is stopped. Check the line before you go on."),
    button("Resume typing", () => this.#resume(), { title: "Ctrl-G" }),
  );
  /** False while someone else has adopted the session, or it is out of reach. */
  reachable = true;
  #target;
  #screen;
  #queue = [];
  #sending = null;
  #hasCopied = false;
  #ctrlHeld = false;

  constructor(target) {
    this.#target = target;
    this.warning.hidden = !this.#isLost;
  }

  /** Whether input can be expected to arrive. */
  get isOpen() {
    return this.reachable && !this.input.readOnly && !this.#isLost;
  }

  /** `leave` takes the focus out of the terminal. */
  join(screen, leave, signal) {
    const input = this.input;
    this.#screen = screen;
    input.addEventListener("input", ({ isComposing }) => {
      if (!isComposing || this.#ctrlHeld) this.#flush();
    });
    input.addEventListener("compositionstart", () => input.classList.add("composing"));
    input.addEventListener("compositionend", () => this.#flush());
    screen.scroller.addEventListener("keydown", (event) => this.#keyDown(event, leave));
    screen.scroller.addEventListener("paste", (event) => this.#paste(event));
    addEventListener("pagehide", () => this.#dropQueue(), { signal });

    // Ctrl-W erases a word in a shell and closes the tab in a browser, so ask before it does.
    let ctrlDown = false;
    const note = ({ ctrlKey }) => (ctrlDown = ctrlKey);
    for (const type of ["keydown", "keyup", "blur"]) input.addEventListener(type, note);
    addEventListener("beforeunload", (event) => ctrlDown && event.preventDefault(), { signal });
  }

  /** With `stay`, the view does not go to the cursor. */
  press(keys, { stay = false } = {}) {
    this.#enqueue({ keys }, stay);
  }

  point(event) {
    const last = this.#queue.at(-1)?.mouse;
    if (event.action === "motion" && last?.at(-1).action === "motion") last.pop();
    if (!last) this.#queue.push({ mouse: [event] });
    else if (last.length < MOST_MOUSE_EVENTS) last.push(event);
    this.#send();
  }

  /** It is kept with the tab, since a reload or another view mends no hole. */
  get #lostKey() {
    return `strix.lost.${this.#target.uuid}`;
  }

  get #isLost() {
    return sessionStorage.getItem(this.#lostKey) !== null;
  }

  #resume() {
    sessionStorage.removeItem(this.#lostKey);
    this.warning.hidden = true;
    this.#screen.focus();
  }

  #keyDown(event, leave) {
    if (event.isComposing || event.keyCode === 229) return;
    const name = keyName(event);
    // Ctrl-C that is held down a moment too long must not go on to interrupt.
    this.#hasCopied &&= event.repeat;
    const copies = name === "ctrl-c" || (event.ctrlKey && event.shiftKey && event.code === "KeyC");
    if (copies && (this.#hasCopied || this.#screen.selection.exists)) {
      if (!this.#hasCopied) document.execCommand("copy");
      this.#hasCopied = true;
      return event.preventDefault();
    }
    const isNewLine = name === "enter" && event.shiftKey && this.#screen.picture?.extendedKeys;
    if (name === "ctrl-]") leave();
    else if (name === "ctrl-g" && this.#isLost) this.#resume();
    else if (name === "shift-pageup") this.#screen.page(-1);
    else if (name === "shift-pagedown") this.#screen.page(1);
    else if (name) this.press(isNewLine ? [...KITTY_SHIFT_ENTER] : [name]);
    // After a selection the focus is on the rows. The character must land in the input.
    const isText = [...event.key].length === 1 && !event.ctrlKey && !event.metaKey;
    if (isText) this.input.focus({ preventScroll: true });
    if (name) event.preventDefault();
  }

  /** Send what is in the input. A phone's keyboard holds a word back there until it ends. */
  #flush() {
    const text = this.input.value;
    this.input.value = "";
    this.input.classList.remove("composing");
    if (text) this.#type(text);
  }

  /** As keys, since the hub refuses text while an agent asks for a permission. */
  #type(text) {
    const key = this.#ctrlHeld && controlName(text);
    this.press(key ? [key] : [...text.replace(/\r?\n/g, "\r")]);
  }

  #paste(event) {
    event.preventDefault();
    this.#flush();
    const text = event.clipboardData.getData("text/plain").replace(/\r?\n/g, "\r");
    if (text.length > MOST_PASTED_CHARS) {
      toast(new Error("that is too much to paste; copy it as a file, with `strix cp`"));
    } else if (text) {
      this.#enqueue({ text, paste: Boolean(this.#screen.picture?.bracketedPaste) });
    }
  }

  #enqueue(input, stay = false) {
    if (this.input.readOnly) return;
    this.#screen.goLive({ stay });
    this.#holdCtrl(false);
    this.#screen.focus();
    this.warning.hidden = !this.#isLost;
    if (this.#isLost) return;
    const last = this.#queue.at(-1);
    if (last?.keys && input.keys) last.keys = last.keys.concat(input.keys);
    else this.#queue.push(input);
    this.#send();
  }

  /** One call at a time keeps the order. */
  async #send() {
    if (this.#sending) return;
    try {
      while ((this.#sending = this.#queue.shift())) {
        await hub.call("sessions_send_input", { ...this.#target, ...this.#sending });
      }
    } catch (error) {
      this.#dropQueue();
      toast(error);
    }
    this.#sending = null;
  }

  #dropQueue() {
    const hasKeys = [this.#sending, ...this.#queue].some((input) => input && !input.mouse);
    this.#queue = [];
    if (!hasKeys) return;
    sessionStorage.setItem(this.#lostKey, "");
    this.warning.hidden = false;
  }

  #holdCtrl(held) {
    this.#ctrl.ariaPressed = this.#ctrlHeld = held;
    if (held) this.input.focus({ preventScroll: true });
  }

  #softKey(label, action, name) {
    // Taking the focus would put a phone's keyboard away.
    const onpointerdown = (event) => event.preventDefault();
    const press = () => {
      this.#flush();
      action();
    };
    return button(label, press, { kind: ".key", "aria-label": name, onpointerdown });
  }
}
