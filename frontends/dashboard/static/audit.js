// Who changed what, newest first, as it happens.

import { button, empty, heading, problem } from "./controls.js";
import { arrange, h, refresh } from "./dom.js";
import { fleet, isUuid, linkTo, sessionOf } from "./fleet.js";
import { hub } from "./hub.js";
import { table } from "./table.js";
import { poll } from "./watch.js";
import { badge, sessionName } from "./words.js";

const PAGE = 100;
const WAIT_MS = 600000;
const BETWEEN_READS_MS = 250;
const ARGUMENT_CHARS = 300;
const OUTCOMES = {
  ok: ["good", "Done"],
  started: ["quiet", "Started"],
  refused: ["bad", "Refused"],
  failed: ["waiting", "Failed"],
  partial: ["waiting", "Partial"],
};
const CLOCK = new Intl.DateTimeFormat([], { timeStyle: "medium" });
const CALENDAR = new Intl.DateTimeFormat([], { dateStyle: "medium" });

export function auditView(signal) {
  const filter = h("input.filter", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter entries",
    oninput: draw,
  });
  const list = table(["When", "Who", "What", "Where", "Outcome"], (entry) => entry.number, cells);
  const nothing = empty(
    "audit",
    "Nothing matches",
    h("p", "Try a caller, an operation or a command."),
  );
  const earlier = button("Show earlier", loadEarlier);
  const [trouble, body] = [h(""), h(".stack")];
  let entries = [];
  let kept = PAGE;
  let last = null;
  let reachedStart = false;

  function draw() {
    const words = filter.value.toLowerCase().split(" ");
    const found = entries.filter((entry) => words.every((word) => wordsOf(entry).includes(word)));
    list.show(found.reverse());
    const more = !reachedStart && entries[0]?.number > 1;
    arrange(
      body,
      last === null ? [] : [found.length ? list.element : nothing, ...(more ? [earlier] : [])],
    );
  }

  async function loadEarlier() {
    const first = entries[0].number;
    const page = await hub.call("audit_read", {
      after: Math.max(0, first - 1 - PAGE),
      limit: PAGE,
    });
    const older = page.entries.filter((entry) => entry.number < entries[0].number);
    reachedStart = !older.length;
    kept += PAGE;
    entries = [...older, ...entries];
    draw();
  }

  poll(signal, BETWEEN_READS_MS, async (signal) => {
    try {
      const page = await hub.call(
        "audit_read",
        { after: last, limit: PAGE, waitMs: WAIT_MS },
        { signal },
      );
      entries = [...entries, ...page.entries].slice(-kept);
      last = page.last;
      refresh(trouble);
      draw();
    } catch (error) {
      refresh(trouble, !signal.aborted && hub.online && problem(error));
    }
  });
  fleet.watch(signal, draw);
  const about = "Every change and refusal. Of typed input, only the length is kept";
  return h(".view.audit", heading("Audit log", about, filter), trouble, body);
}

function wordsOf(entry) {
  const { caller, door, operation, outcome, error, uuid, nodeId } = entry;
  const where = [uuid, entry.name ?? sessionOf(entry)?.name, entry.node ?? fleet.nameOf(nodeId)];
  return [caller, door, operation, outcome, error, ...where, details(entry)]
    .join(" ")
    .toLowerCase();
}

function cells(entry) {
  const { time, caller, door, operation, nodeId, uuid, outcome, error, skipped } = entry;
  const session = sessionOf(entry);
  const name = entry.name ?? (session ? sessionName(session) : uuid?.slice(0, 8));
  const link = isUuid(uuid) ? h("a", { href: linkTo(entry) }, name) : uuid;
  return [
    [h("time", CLOCK.format(new Date(time))), h("p.subtle", CALENDAR.format(new Date(time)))],
    [h("strong", caller), h("p.subtle", `by ${door}`)],
    [operation, h("p.subtle.mono", details(entry))],
    [link, h(link ? "p.subtle" : "span", entry.node ?? fleet.nameOf(nodeId))],
    [
      badge(...(OUTCOMES[outcome] ?? ["quiet", outcome])),
      error && h("p.subtle", error, skipped > 0 && `, after ${skipped} more`),
    ],
  ];
}

function details(entry) {
  const shown = (value) => {
    if (value?.constructor === Object && "length" in value) return `(length ${value.length})`;
    const text = typeof value === "string" ? value : JSON.stringify(value);
    return text.length > ARGUMENT_CHARS ? `${text.slice(0, ARGUMENT_CHARS)}…` : text;
  };
  return Object.entries(entry.arguments)
    .map(([name, value]) => `${name}: ${shown(value)}`)
    .join(", ");
}
