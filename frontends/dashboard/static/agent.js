// An agent's turn, wherever it shows: its request or last answer, and a box for the next prompt.

import { answers, checkAnswersSoon } from "./answers.js";
import { button, form, keepDraft, problem } from "./controls.js";
import { arrange, fill, h, refresh } from "./dom.js";
import { fleet, linkTo, sessionOf } from "./fleet.js";
import { hub } from "./hub.js";
import { pause } from "./watch.js";
import { exactly, sentence } from "./words.js";

const ANSWER_CHARS = 100_000;
const WAIT_MS = 86_400_000;
const BETWEEN_READS_MS = 100;
const RETRY_MS = 2000;
const AT_REST = ["idle", "done", "interrupted", "error"];

/** The panel of a view that shows one session. It is hidden unless that is an agent. */
export function agentPanel(signal, named, { linksToDiff = true } = {}) {
  const panel = new AgentPanel(named, { answerChars: ANSWER_CHARS, linksToDiff });
  const draw = () => panel.show(sessionOf(named), !document.hidden);
  fleet.watch(signal, draw);
  signal.addEventListener("abort", () => panel.close());
  panel.element.classList.add("docked");
  return panel.element;
}

/** Sends "change" when `hasNews` may have changed. */
export class AgentPanel extends EventTarget {
  element = h(".agent", { hidden: true });
  #news = h(".agent-news");
  #foot = h(".agent-foot");
  #answers = h("");
  #named;
  #answerChars;
  #prompt;
  #diff;
  #session;
  #turn;
  #error;
  #requestId;
  #occasion;
  #following = new AbortController();

  constructor(named, { answerChars, linksToDiff = true }) {
    super();
    this.#named = named;
    this.#answerChars = answerChars;
    this.#prompt = promptBox(named, () => this.#follow());
    const href = linkTo(named).replace("sessions", "diff");
    this.#diff = linksToDiff ? [h("a.button", { href }, "Diff")] : [];
  }

  /** Whether it shows a request, an answer or an error, which say more than the screen does. */
  get hasNews() {
    return !this.element.hidden && this.#news.hasChildNodes();
  }

  /** The turn is followed only while the panel `isSeen`. */
  show(session, isSeen) {
    this.#session = session;
    const { agent, exited, state, status, attention, machine } = session ?? {};
    const facts = [agent, exited, state, status?.state, status?.message, attention];
    const occasion = agent && isSeen && machine.reachable ? JSON.stringify(facts) : null;
    if (occasion !== this.#occasion) {
      this.#occasion = occasion;
      this.#follow();
    }
    this.#draw();
  }

  close() {
    this.#occasion = null;
    this.#following.abort();
  }

  /** A wait hears of each request and ending. That a turn has begun shows in the session's view. */
  async #follow() {
    this.#following.abort();
    this.#following = new AbortController();
    const { signal } = this.#following;
    while (this.#occasion && !signal.aborted) {
      try {
        const asked = { ...this.#named, maxChars: this.#answerChars };
        const turn = await hub.call("agents_get", asked, { signal });
        this.#take(turn, null);
        const waiting = { ...asked, maxChars: 0, after: turn.next, timeoutMs: WAIT_MS };
        const { state, next } = await hub.call("agents_wait", waiting, { signal });
        if (state === "exited" && next === turn.next) return;
        await pause(state === "unreachable" ? RETRY_MS : BETWEEN_READS_MS);
      } catch (caught) {
        const error = /** @type {Record<string, unknown>} */ (caught);
        if (signal.aborted) return;
        this.#take(null, error.isOutage || error.code === "not_an_agent" ? null : error);
        if (error.kind !== "Unavailable") return;
        await pause(RETRY_MS);
      }
    }
  }

  #take(turn, error) {
    this.#turn = turn;
    this.#error = error;
    this.#draw();
  }

  #draw() {
    const { agent, machine, exited } = this.#session ?? {};
    const had = this.hasNews;
    // What was last heard of an agent that is out of reach may no longer be true.
    if (!agent || !machine.reachable) this.#turn = this.#error = null;
    this.element.hidden = !agent || !machine.reachable;
    const turn = this.#turn;
    const request = exited ? null : turn?.request;
    refresh(this.#news, problem(this.#error), request ? asked(request) : turn && said(turn));
    if (request?.id !== this.#requestId) {
      this.#requestId = request?.id;
      this.#news.scrollTop = 0;
      const again = () => this.#follow();
      fill(this.#answers, request && answers(this.#named, request, this.#news, again));
    }
    const isBusy = turn?.state === "working";
    const takesPrompt = !exited && !request && (isBusy || AT_REST.includes(turn?.state));
    this.#prompt.setBusy(isBusy);
    arrange(this.#foot, [takesPrompt ? this.#prompt.element : this.#answers, ...this.#diff]);
    arrange(this.element, [this.#news, this.#foot]);
    checkAnswersSoon();
    if (had !== this.hasNews) this.dispatchEvent(new Event("change"));
  }
}

function asked({ kind, message }) {
  const title = { permission: "Allow this?", auth: "It needs you to sign in" }[kind];
  const text = h(kind === "permission" ? "pre" : "p", exactly(message));
  return h(".request", title && h("strong", title), text);
}

function said({ state, answer, omitted, error }) {
  if (state === "exited") return null;
  return [
    state === "interrupted" && h("p.subtle", "Its turn was stopped."),
    error && h("p.problem", sentence(error)),
    answer && h("p.answer", answer),
    omitted && h("p.subtle", `… and ${omitted.chars.toLocaleString()} more characters`),
  ];
}

/** While the agent works, the next prompt can be written but not sent, and its turn stopped. */
function promptBox(named, onSent) {
  const text = h("textarea", { rows: 1, "aria-label": "Follow-up", placeholder: "Follow up…" });
  const forgetDraft = keepDraft(text, named.uuid);
  const ask = (what) => hub.call("agents_ask", { ...named, ...what, timeoutMs: 0 }).finally(onSent);
  const send = async () => {
    const prompt = text.value;
    if (!prompt.trim()) return text.focus();
    await ask({ prompt });
    if (text.value === prompt) forgetDraft();
  };
  const stop = button("Stop", () => ask({ interrupt: true }));
  const element = form([text], "Send", send, stop);
  const submit = element.querySelector(".primary");
  element.classList.add("inline");
  text.addEventListener("keydown", (event) => {
    // A phone's keyboard has no other way to start a new line.
    const sends = !event.shiftKey && !event.isComposing && matchMedia("(pointer: fine)").matches;
    if (event.key !== "Enter" || !sends) return;
    event.preventDefault();
    if (!submit.hidden) element.requestSubmit();
  });
  return {
    element,
    setBusy(isBusy) {
      submit.hidden = isBusy;
      stop.hidden = !isBusy;
    },
  };
}
