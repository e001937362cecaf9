// Who changed what, newest first, as it happens.

import { button, empty, heading, problem } from "./controls.js";
import { arrange, h, refresh } from "./dom.js";
import { fleet, isUuid, linkTo } from "./fleet.js";
import { hub } from "./hub.js";
import { table } from "./table.js";
import { pause, whileSeen } from "./watch.js";
import { badge } from "./words.js";

const PAGE = 100;
const KEPT = 500;
const TYPING_MS = 250;
const WAIT_MS = 600000;
const BETWEEN_READS_MS = 250;
const ARGUMENT_CHARS = 300;
const OUTCOMES = {
  ok: ["good", "OK"],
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
    oninput() {
      clearTimeout(typing);
      typing = setTimeout(begin, TYPING_MS);
    },
  });
  const list = table(["When", "Who", "What", "Where", "Outcome"], (entry) => entry.number, cells);
  const nothing = empty(
    "audit",
    "Nothing matches",
    h("p", "Try a caller, an operation or a command."),
  );
  const unused = empty("audit", "Nothing has been changed or refused yet");
  const searching = h("p.subtle", "Reading the log…");
  const earlier = button("Show earlier", loadEarlier);
  const [trouble, body] = [h(""), h(".stack")];
  let [search, typing] = [null, 0];

  function draw() {
    const { entries, last, hasEarlier, matching } = search;
    list.show(entries.toReversed());
    const none = matching ? nothing : unused;
    const found = [entries.length ? list.element : none, ...(hasEarlier ? [earlier] : [])];
    arrange(body, last === null ? [searching] : found);
  }

  function begin() {
    search?.stop.abort();
    const [stop, matching] = [new AbortController(), filter.value.trim()];
    const own = { stop, matching, entries: [], kept: KEPT, last: null, hasEarlier: false };
    search = own;
    whileSeen(AbortSignal.any([signal, stop.signal]), (seen) => follow(own, seen));
    draw();
  }

  async function follow(own, signal) {
    while (!signal.aborted) {
      try {
        const asked = { after: own.last, limit: PAGE, waitMs: WAIT_MS, matching: own.matching };
        const { entries, last } = await hub.call("audit_read", asked, { signal });
        const all = [...own.entries, ...entries];
        if ((own.last === null && entries.length === PAGE) || all.length > own.kept)
          own.hasEarlier = true;
        Object.assign(own, { entries: all.slice(-own.kept), last });
        refresh(trouble);
        draw();
      } catch (error) {
        refresh(trouble, !signal.aborted && hub.online && problem(error));
      }
      await pause(BETWEEN_READS_MS);
    }
  }

  async function loadEarlier() {
    const own = search;
    const before = own.entries[0].number;
    const asked = { before, limit: PAGE, matching: own.matching };
    const { entries } = await hub.call("audit_read", asked);
    if (own.entries[0].number !== before) return;
    own.hasEarlier = entries.length === PAGE;
    own.kept += PAGE;
    own.entries = [...entries, ...own.entries];
    draw();
  }

  begin();
  fleet.watch(signal, draw);
  const about = "Every change and refusal. Of typed input, only the length is kept";
  return h(".view.audit", heading("Audit log", about, filter), trouble, body);
}

function cells(entry) {
  const { time, caller, door, operation, nodeId, uuid, outcome, error, skipped } = entry;
  const name = entry.name ?? uuid?.slice(0, 8);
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
