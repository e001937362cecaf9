// All that an agent has changed, file by file, with its panel below for what you think of that.

import { agentPanel } from "./agent.js";
import { button, empty, problem } from "./controls.js";
import { fill, h, refresh } from "./dom.js";
import { fleet, linkTo, sessionOf } from "./fleet.js";
import { hub } from "./hub.js";
import { icon } from "./icons.js";
import { count, exactly, sentence, sessionName, stateBadge } from "./words.js";

const DIFF_CHARS = 400_000;
const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)/;
/** Lines of a patch's head that say no more than the file's title does. */
const REPEATS = /^(index |--- |\+\+\+ |similarity |rename |(new|deleted) file mode 100644)/;

export function diffView(signal, nodeId, uuid) {
  const named = { nodeId, uuid };
  const [title, summary] = [h(""), h("p.subtle")];
  const body = h(".stack", h("p.subtle", "Reading its changes…"));
  let [occasion, loads, patch] = ["", 0, ""];

  async function load() {
    const number = ++loads;
    try {
      const diff = await hub.call("agents_diff", { ...named, maxChars: DIFF_CHARS }, { signal });
      // An unchanged diff keeps its folds and the selection.
      if (number !== loads || patch === JSON.stringify(diff)) return;
      patch = JSON.stringify(diff);
      fill(summary, totals(diff));
      fill(body, diff.hint && h("p.note", sentence(diff.hint)), changes(diff, named));
    } catch (error) {
      if (number !== loads) return;
      patch = "";
      fill(body, problem(error));
    }
  }

  fleet.watch(signal, () => {
    const session = sessionOf(named);
    refresh(title, h("h1", session ? sessionName(session) : "Diff"), session && stateBadge(session));
    const now = [fleet.loaded, fleet.machines.get(nodeId)?.reachable, session?.state].join();
    if (now !== occasion && hub.online && fleet.loaded) load();
    occasion = now;
  });
  const back = h("a.button.plain.bare", { href: linkTo(named) }, icon("back"), h("span", "Back"));
  return h(
    ".review",
    h("header", back, h(".review-title", title, summary), button("Refresh", load)),
    h(".review-body", body),
    agentPanel(signal, named, { linksToDiff: false }),
  );
}

function totals({ files, branch }) {
  const sum = (key) => files.reduce((total, file) => total + (file[key] ?? 0), 0);
  const lines = `+${sum("added")} −${sum("removed")}`;
  return [branch, count(files.length, "file"), lines].filter(Boolean).join(" · ");
}

function changes({ files, text, truncated }, named) {
  if (!files.length) return empty("audit", "Nothing has changed since it started");
  const patches = byHeader(text);
  // The last may stop half-way.
  if (truncated) patches.delete([...patches.keys()].at(-1));
  return files.map((file) => {
    const header = `diff --git a/${file.oldPath ?? file.path} b/${file.path}`;
    return section(file, patches.get(header), named);
  });
}

/** No line of a file can pass for a header, since git puts a sign before each. */
function byHeader(text = "") {
  const patches = new Map();
  let lines = [];
  for (const line of text.replace(/\n$/, "").split("\n")) {
    if (line.startsWith("diff --git ")) {
      lines = patches.get(line) ?? [];
      patches.set(line, lines);
    } else lines.push(line);
  }
  return patches;
}

/** Without `lines`, which did not fit or have a quoted name, it fetches them when it is opened. */
function section(file, lines, named) {
  const { path, oldPath, change, added, removed } = file;
  const body = h(".patch", lines && rows(lines));
  const size = [h("span.added", `+${added}`), h("span.removed", `−${removed}`)];
  const head = h(
    "summary",
    h("span.mono", exactly(oldPath ? `${oldPath} → ${path}` : path)),
    h("span.subtle", change),
    Number.isFinite(added) ? size : h("span.subtle", "binary"),
  );
  const ontoggle = async () => {
    if (lines || !element.open) return;
    try {
      const asked = { ...named, path, maxChars: DIFF_CHARS };
      const { text, truncated } = await hub.call("agents_diff", asked);
      const cut = h("p.note", sentence("it goes on; `strix agents diff` prints more."));
      fill(body, [...byHeader(text).values()].map(rows), truncated && cut);
    } catch (error) {
      fill(body, problem(error));
    }
  };
  const element = h("details.card.file", { open: Boolean(lines), ontoggle }, head, body);
  return element;
}

/** A fragment, since a long file has more lines than a call can have arguments. */
function rows(lines) {
  const all = document.createDocumentFragment();
  let [before, after, isInHunk] = [0, 0, false];
  for (const line of lines) {
    const hunk = HUNK.exec(line);
    if (hunk) [before, after, isInHunk] = [Number(hunk[1]), Number(hunk[2]), true];
    if (hunk || !isInHunk || !/^[-+ ]/.test(line)) {
      if (!REPEATS.test(line)) all.append(h(".line.about", h("span", exactly(line))));
      continue;
    }
    const sign = line[0];
    const number = sign === "-" ? before : after;
    if (sign !== "+") before++;
    if (sign !== "-") after++;
    const kind = { "+": ".added", "-": ".removed" }[sign] ?? "";
    const text = h("span", { "data-sign": sign }, exactly(line.slice(1)));
    all.append(h(`.line${kind}`, { "data-number": number }, text));
  }
  return all;
}
