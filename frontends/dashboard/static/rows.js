// A terminal's styled rows as elements. The hub has done the emulation.

const [BOLD, DIM, ITALIC, UNDERLINE, STRIKE, REVERSE, HIDDEN] = [1, 2, 4, 8, 16, 32, 64];
const CLASSES = { bold: BOLD, italic: ITALIC, underline: UNDERLINE, strike: STRIKE };
// Past Cyrillic a glyph may come from a font of another width, so each gets a box of its own.
const FOREIGN = /([^ -\u052f])/u;

export function drawRow(runs, row = document.createElement("div")) {
  const wraps = runs.at(-1)?.length === 0;
  row.className = wraps ? "row wraps" : "row";
  row.replaceChildren(...(wraps ? runs.slice(0, -1) : runs).map(drawRun));
  return row;
}

/** Bring a parent's rows up to a picture. */
export function drawChanges(parent, rows, changed) {
  while (parent.children.length > rows) parent.lastChild.remove();
  for (let at = parent.children.length; at < Math.min(rows, 1000); at++) parent.append(drawRow([]));
  for (const [at, runs] of Object.entries(changed)) {
    if (Number(at) < rows) drawRow(runs, parent.children[Number(at)]);
  }
}

/** The selected text as a terminal would copy it: wrapped lines whole, and no padding. */
export function selectedText(parent, selection) {
  const range = selection.getRangeAt(0);
  const rows = [...parent.querySelectorAll(".row")].filter((row) => range.intersectsNode(row));
  const lines = rows.map((row, at) => {
    const part = new Range();
    part.selectNodeContents(row);
    if (row.contains(range.startContainer)) part.setStart(range.startContainer, range.startOffset);
    if (row.contains(range.endContainer)) part.setEnd(range.endContainer, range.endOffset);
    if (row.classList.contains("wraps")) return `${part}`;
    return `${part}`.trimEnd() + (at < rows.length - 1 ? "\n" : "");
  });
  return lines.join("");
}

function drawRun([text, width, foreground = null, background = null, attributes = 0]) {
  const span = box("", width);
  if ([...text].length !== width) {
    span.className = "glyph";
    span.append(text);
  } else {
    span.append(...text.split(FOREIGN).map((part, at) => (at % 2 ? box(part, 1) : part)));
  }
  let [ink, paper] = [colour(foreground), colour(background)];
  if (attributes & REVERSE) [ink, paper] = [paper ?? "var(--paper)", ink ?? "var(--ink)"];
  if (attributes & DIM) ink = `color-mix(in srgb, ${ink ?? "var(--ink)"} 60%, transparent)`;
  if (attributes & HIDDEN) ink = "transparent";
  if (ink) span.style.color = ink;
  if (paper) span.style.backgroundColor = paper;
  for (const name in CLASSES) if (attributes & CLASSES[name]) span.classList.add(name);
  return span;
}

function box(text, width) {
  const span = document.createElement("span");
  span.style.width = `${Number(width)}ch`;
  span.textContent = text;
  return span;
}

function colour(value) {
  if (typeof value !== "number") return /^#[0-9a-f]{6}$/.test(value) ? value : null;
  if (value < 16) return `var(--ansi-${value})`;
  if (value >= 232) return `rgb(${Array(3).fill(8 + (value - 232) * 10)})`;
  const level = (step) => Math.floor((value - 16) / step) % 6;
  return `rgb(${[36, 6, 1].map((step) => level(step) && 55 + level(step) * 40)})`;
}
