// The text of drawn rows: the lines that it makes, and where each character is on the screen.

/** @typedef {{ rows: Element[], at: number, text: string }} Line `at` is its first row's index. */

/**
 * The first column and the width of each text node of a row.
 * @type {WeakMap<Node, [number, number]>}
 */
export const columns = new WeakMap();

/**
 * Rows that wrap are joined.
 * @param {Element[]} rows
 */
export function linesOf(rows) {
  /** @type {Line[]} */
  const lines = [];
  for (const [at, row] of rows.entries()) {
    if (!rows[at - 1]?.classList.contains("wraps")) lines.push({ rows: [], at, text: "" });
    const line = lines[lines.length - 1];
    line.rows.push(row);
    line.text += row.textContent;
  }
  return lines;
}

/**
 * @param {Line} line
 * @param {number} start
 * @param {number} end
 */
export function rangeIn(line, start, end) {
  const range = new Range();
  let before = 0;
  for (const node of textNodes(line.rows)) {
    if (before <= start && start < before + node.length) range.setStart(node, start - before);
    if (before < end && end <= before + node.length) range.setEnd(node, end - before);
    before += node.length;
  }
  return range;
}

/**
 * The character under a point, with its index in the rows' text and its column.
 * @param {Element[]} rows
 * @param {{ clientX: number, clientY: number }} point
 */
export function characterAt(rows, { clientX, clientY }) {
  const range = new Range();
  const isHit = () =>
    [...range.getClientRects()].some(
      ({ left, right, top, bottom }) =>
        left <= clientX && clientX < right && top - 2 <= clientY && clientY < bottom + 2,
    );
  let before = 0;
  for (const node of textNodes(rows)) {
    range.selectNodeContents(node);
    const length = isHit() ? node.length : 0;
    for (let offset = 0; offset < length; offset++) {
      range.setStart(node, offset);
      range.setEnd(node, offset + 1);
      const [col, width] = columns.get(node) ?? [0, 1];
      const index = before + offset;
      if (isHit()) return { node, offset, index, col: col + Math.min(offset, width - 1) };
    }
    before += node.length;
  }
  return null;
}

/**
 * The left edge and the middle of a cell, in a row that the browser may have broken.
 * @param {Element} row
 * @param {number} col
 * @param {number} cellWidth
 */
export function placeOf(row, col, cellWidth) {
  const node = textNodes([row]).findLast((each) => (columns.get(each)?.[0] ?? 0) <= col);
  if (!node) {
    const { left, top, height } = row.getBoundingClientRect();
    return { x: left + col * cellWidth, y: top + height / 2 };
  }
  const [first, width] = columns.get(node) ?? [0, 1];
  const range = new Range();
  const offset = node.length === width ? Math.min(col - first, width - 1) : 0;
  range.setStart(node, offset);
  range.setEnd(node, node.length === width ? offset + 1 : node.length);
  const { left, top, height } = [...range.getClientRects()].at(-1) ?? row.getBoundingClientRect();
  return { x: left + (col - first - offset) * cellWidth, y: top + height / 2 };
}

/** @param {Element[]} rows */
function textNodes(rows) {
  /** @type {Text[]} */
  const nodes = [];
  for (const row of rows) {
    const walker = document.createTreeWalker(row, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) nodes.push(/** @type {Text} */ (walker.currentNode));
  }
  return nodes;
}
