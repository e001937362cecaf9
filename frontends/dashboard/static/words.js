// How sessions, times, sizes and errors are put to people.

import { h } from "./dom.js";
import { hub } from "./hub.js";

export const ATTENTION = {
  blocked: "Blocked",
  question: "Needs input",
  done: "Done",
  failed: "Failed",
  notice: "Notice",
};
const REPORTS = {
  idle: "Idle",
  working: "Working",
  blocked: "Blocked",
  done: "Done",
  error: "Error",
};
const STATES = { needs_input: "Waiting", running: "Running", prompt: "At prompt" };
/** For these the hub's own message has advice for the command line. */
const CAUSES = {
  pair_code_expired: "the code has expired; generate a new one",
  pairing_cut: "the node broke off; generate a new code",
  code_withdrawn: "the code was withdrawn; generate a new one",
  no_code: "that code is no longer open",
  not_signed_in: "this hub is not signed in to a relay; sign in under Account",
  tunnel_not_found: "that tunnel has been removed already",
  not_writer: "someone else has adopted this session; open it and press Take over",
  stale_request: "that request is no longer the one that the agent shows, so nothing was sent",
  blocked: "the agent waits for an answer; give that first",
  busy: "the agent is still working; wait, or stop its turn",
  draft: "a prompt is half typed in its terminal; send or erase that first",
  dialog: "a menu is open in its terminal; close that first",
  unknown_dialog: "this dialog can be answered only in the agent's terminal",
};
/** What takes no room or turns text around. A joiner is part of many emoji and scripts. */
const UNSEEN = /(?![\t\n\u200c\u200d]|\r$)([\p{Cc}\p{Cf}\p{Zl}\p{Zp}])/u;
const SPANS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
];

export function sessionName(session) {
  return session.name || session.execCmd || `Shell ${session.uuid.slice(0, 4)}`;
}

export function stateBadge(session) {
  if (session.liveness === "lost") return badge("bad", "Lost");
  if (session.signal) return badge("quiet", `Ended by ${session.signal}`);
  if (session.exited)
    return badge(session.exitCode ? "bad" : "quiet", `Exited ${session.exitCode}`);
  if (!session.machine.reachable) return badge("quiet", "Unreachable");
  const { attention, status, state, lastExitCode } = session;
  const code = state === "prompt" && lastExitCode;
  const text = ATTENTION[attention] ?? REPORTS[status?.state] ?? STATES[state];
  if (code) return badge("bad", `${text}, exit ${code}`);
  if (attention) return badge(attention === "failed" ? "bad" : "waiting", text);
  return badge(state === "running" ? "good" : "quiet", text);
}

/** For a state that only the hub can vouch for. */
export function liveBadge(tone, text) {
  return hub.online ? badge(tone, text) : badge("quiet", "Unknown");
}

export function deviceName({ name, node, thisDevice }) {
  return thisDevice ? "This hub" : (node ?? name);
}

export function badge(tone, text) {
  return h(`span.badge.${tone}`, text);
}

export function writerName({ writer }) {
  return writer === hub.about.caller ? "you" : writer;
}

export function folder({ currentDir, cwd: first, machine }) {
  const cwd = currentDir ?? first;
  const { home } = hub.about;
  return !machine.node && `${cwd}/`.startsWith(`${home}/`) ? `~${cwd.slice(home.length)}` : cwd;
}

export function ago(time) {
  if (!time) return "never";
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  const [unit, length] = SPANS.find(([, length]) => seconds >= length) ?? [];
  return unit ? `${Math.floor(seconds / length)} ${unit} ago` : "just now";
}

export function count(number, noun) {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

export function bytes(number) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(number, 1)) / 3));
  return `${(number / 1000 ** power).toFixed(power && 1)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function explanation({ code, message }) {
  return sentence(Object.hasOwn(CAUSES, code) ? CAUSES[code] : message);
}

/** Text that someone is to approve, with a sign for each character that could hide something. */
export function exactly(text) {
  const sign = (unseen) => `U+${unseen.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
  return text.split(UNSEEN).map((part, at) => (at % 2 ? h("mark", sign(part)) : part));
}

/** The hub's messages start in lower case, and put commands in backticks. */
export function sentence(text) {
  const capital = text.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1));
  return capital.split("`").map((part, at) => (at % 2 ? h("code", part) : part));
}
