// A terminal's styled rows as elements. The hub has done the emulation.

import { columns } from "./cells.js";

const [BOLD, DIM, ITALIC, UNDERLINE, STRIKE, REVERSE, HIDDEN] = [1, 2, 4, 8, 16, 32, 64];
const CLASSES = {
  bold: BOLD,
  italic: ITALIC,
  underline: UNDERLINE,
  strike: STRIKE,
  reverse: REVERSE,
};
// Past Cyrillic a glyph may come from a font of another width, so each gets a box of its own.
const FOREIGN = /([^ -\u052f])/u;
const EMOJI_PART = /\u200d|\p{Emoji_Modifier}|\p{RI}/u;
const ONE_EMOJI = /^(?:\p{RI}{2}|(?:\p{ExtPict}\ufe0f?\p{EMod}?(?:\u200d|$))+)$/u;
const RULE = /^ *[\u2500-\u259f=_-]{20,} *$/;

export function drawRow(runs, row = document.createElement("div")) {
  const wraps = runs.at(-1)?.length === 0;
  let col = 0;
  const drawn = withWholeEmoji(wraps ? runs.slice(0, -1) : runs).map((run) => {
    col += run[1];
    return drawRun(run, col - run[1]);
  });
  row.replaceChildren(...drawn);
  const text = row.textContent;
  const kind = wraps ? " wraps" : !text.trim() ? " blank" : RULE.test(text) ? " rule" : "";
  row.className = `row${kind}`;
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

/** The emulator gives each part of an emoji cells of its own, unless the program asks otherwise. */
function withWholeEmoji(runs) {
  if (!runs.some(([text]) => EMOJI_PART.test(text))) return runs;
  const parts = runs.flatMap(([text, width, ...look]) =>
    [...text].length === width
      ? text.split(FOREIGN).flatMap((part) => (part ? [[part, [...part].length, ...look]] : []))
      : [[text, width, ...look]],
  );
  const whole = [];
  for (const part of parts) {
    const last = whole.at(-1);
    if (last && ONE_EMOJI.test(last[0] + part[0])) {
      last[0] += part[0];
      last[1] += part[1];
    } else {
      whole.push(part);
    }
  }
  return whole;
}

function drawRun([text, width, foreground = null, background = null, attributes = 0, link], col) {
  const span = box(width, isWebAddress(link) ? linkTo(link) : document.createElement("span"));
  if ([...text].length !== width || ONE_EMOJI.test(text)) {
    span.className = "glyph";
    span.append(cells(text, col, width));
  } else {
    for (const [at, part] of text.split(FOREIGN).entries()) {
      const partWidth = at % 2 ? 1 : part.length;
      if (part) span.append(at % 2 ? glyph(part, col) : cells(part, col, partWidth));
      col += partWidth;
    }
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

function cells(text, col, width) {
  const node = new Text(text);
  columns.set(node, [col, width]);
  return node;
}

function glyph(text, col) {
  const span = box(1, document.createElement("span"));
  span.className = "glyph";
  span.append(cells(text, col, 1));
  return span;
}

function box(width, element) {
  element.style.width = `${Number(width)}ch`;
  return element;
}

/** A node may have sent anything. */
function isWebAddress(link) {
  return typeof link === "string" && /^https?:\/\//i.test(link) && URL.canParse(link);
}

/** Its text may say anything, so its title says where it leads. */
function linkTo(href) {
  const away = { target: "_blank", rel: "noopener noreferrer", draggable: false, tabIndex: -1 };
  return Object.assign(document.createElement("a"), { href, title: new URL(href).href }, away);
}

function colour(value) {
  if (typeof value !== "number") return /^#[0-9a-f]{6}$/.test(value) ? value : null;
  if (value < 16) return `var(--ansi-${value})`;
  if (value >= 232) return `rgb(${Array(3).fill(8 + (value - 232) * 10)})`;
  const level = (step) => Math.floor((value - 16) / step) % 6;
  return `rgb(${[36, 6, 1].map((step) => level(step) && 55 + level(step) * 40)})`;
}
