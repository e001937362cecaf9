// Typing into a session: keys, text in any input method, and pastes, all in order.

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
};
const MOST_PASTED_CHARS = 2 ** 21;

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
  #target;
  #screen;
  #queue = [];
  #sending = false;
  #ctrlHeld = false;

  constructor(target) {
    this.#target = target;
  }

  /** `leave` takes the focus out of the terminal. */
  join(screen, leave, signal) {
    const input = this.input;
    this.#screen = screen;
    const flush = () => {
      if (input.value) this.#type(input.value);
      input.value = "";
    };
    input.addEventListener("input", (event) => event.isComposing || flush());
    input.addEventListener("compositionstart", () => input.classList.add("composing"));
    input.addEventListener("compositionend", () => {
      input.classList.remove("composing");
      flush();
    });
    screen.element.addEventListener("keydown", (event) => this.#keyDown(event, leave));
    screen.element.addEventListener("paste", (event) => this.#paste(event));

    // Ctrl-W erases a word in a shell and closes the tab in a browser, so ask before it does.
    let ctrlDown = false;
    const note = ({ ctrlKey }) => (ctrlDown = ctrlKey);
    for (const type of ["keydown", "keyup", "blur"]) input.addEventListener(type, note);
    addEventListener("beforeunload", (event) => ctrlDown && event.preventDefault(), { signal });
  }

  press(keys) {
    this.#enqueue({ keys });
  }

  #keyDown(event, leave) {
    if (event.isComposing || event.keyCode === 229 || event.target.closest("button")) return;
    const name = keyName(event);
    if (name === "ctrl-c" && this.#screen.selecting) return;
    if (name === "ctrl-]") leave();
    else if (name === "shift-pageup") this.#screen.page(-1);
    else if (name === "shift-pagedown") this.#screen.page(1);
    else if (name) this.press([name]);
    // After a selection the focus is on the rows. The character must land in the input.
    const isText = [...event.key].length === 1 && !event.ctrlKey && !event.metaKey;
    if (isText) this.input.focus({ preventScroll: true });
    if (name) event.preventDefault();
  }

  #type(text) {
    const key = this.#ctrlHeld && controlName(text);
    this.#enqueue(key ? { keys: [key] } : { text: text.replace(/\r?\n/g, "\r") });
  }

  #paste(event) {
    event.preventDefault();
    const text = event.clipboardData.getData("text/plain").replace(/\r?\n/g, "\r");
    if (text.length > MOST_PASTED_CHARS) {
      toast(new Error("that is too much to paste; copy it as a file, with `strix cp`"));
    } else if (text) {
      this.#enqueue({ text, paste: Boolean(this.#screen.picture?.bracketedPaste) });
    }
  }

  #enqueue(input) {
    if (this.input.readOnly) return;
    this.#screen.goLive();
    this.#holdCtrl(false);
    const last = this.#queue.at(-1);
    if (last?.keys && input.keys) last.keys.push(...input.keys);
    else if (last?.text && input.text && !last.paste && !input.paste) last.text += input.text;
    else this.#queue.push(input);
    if (!this.#sending) this.#send();
  }

  /** One call at a time keeps the order. What follows lost input is dropped with it. */
  async #send() {
    this.#sending = true;
    try {
      while (this.#queue.length) {
        await hub.call("sessions_send_input", { ...this.#target, ...this.#queue.shift() });
      }
    } catch (error) {
      this.#queue = [];
      toast(error);
    }
    this.#sending = false;
  }

  #holdCtrl(held) {
    this.#ctrl.ariaPressed = this.#ctrlHeld = held;
    this.input.focus({ preventScroll: true });
  }

  #softKey(label, action, name) {
    // Taking the focus would put a phone's keyboard away.
    const onpointerdown = (event) => event.preventDefault();
    return button(label, action, { kind: ".key", "aria-label": name, onpointerdown });
  }
}
