// The buttons that answer one request of an agent. A tap must mean the request that was read. So
// they carry its id, which the hub checks, and rest a moment whenever they appear or move.

import { button, field, form, keepDraft } from "./controls.js";
import { h } from "./dom.js";
import { linkTo } from "./fleet.js";
import { hub } from "./hub.js";

const READING_MS = 600;
const END_SLACK_PX = 4;

/** For each set of buttons, the function that looks at where it is now. */
const checks = new WeakMap();
let isCheckDue = false;

/** `shown` is the element that has the request's text. `onAnswered` follows each try. */
export function answers(named, { id, kind, options }, shown, onAnswered) {
  if (kind === "auth") return h("a.button", { href: linkTo(named) }, "Sign in at its terminal");
  let [place, timer, isResting, isSending] = ["", 0, true, false];
  const enable = () => {
    element.disabled = isResting || isSending;
  };
  const send = async (reply) => {
    isSending = true;
    enable();
    try {
      await hub.call("agents_answer", { ...named, requestId: id, ...reply, timeoutMs: 0 });
    } catch (error) {
      isSending = false;
      enable();
      throw error;
    } finally {
      onAnswered();
    }
  };
  const allow = () => {
    // The end of a long command must not go unseen.
    if (shown.scrollTop + shown.clientHeight + END_SLACK_PX >= shown.scrollHeight) {
      return send({ decision: "allow" });
    }
    shown.scrollTop += shown.clientHeight;
    throw new Error("the request goes on; scroll to its end, then allow it");
  };
  const deny = button(kind === "question" ? "Decline" : "Deny", () => send({ decision: "deny" }));
  const choices = options.map((choice) => button(choice, () => send({ choice })));
  const element = h(
    "fieldset.answers",
    { disabled: true, "aria-label": "Answers" },
    kind === "question" ? [choices, deny] : [deny, button("Allow", allow, { kind: ".primary" })],
  );
  const whole = h("", element, kind === "question" && ownWords(send, `${named.uuid}.${id}`));
  checks.set(element, () => {
    const { x, y } = element.getBoundingClientRect();
    // Scrolling is the person's own doing.
    const now = [x, y + (element.closest("main")?.scrollTop ?? 0)].map(Math.round).join();
    if (now === place) return;
    [place, isResting] = [now, true];
    enable();
    clearTimeout(timer);
    timer = window.setTimeout(() => {
      isResting = false;
      enable();
    }, READING_MS);
  });
  return whole;
}

/** Call it after any change that may have moved some buttons. */
export function checkAnswersSoon() {
  if (isCheckDue) return;
  isCheckDue = true;
  queueMicrotask(() => {
    isCheckDue = false;
    for (const element of document.querySelectorAll(".answers")) checks.get(element)();
  });
}

function ownWords(send, draftName) {
  const words = field("Your own answer", {
    name: "text",
    required: true,
    placeholder: "Your own answer",
  });
  const forgetDraft = keepDraft(words.querySelector("input"), draftName);
  const element = form([words], "Answer", ({ text }) => send({ text }).then(forgetDraft));
  element.classList.add("inline");
  return element;
}
