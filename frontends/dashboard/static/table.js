// A table that follows changing data. At phone width each row becomes a card.

import { arrange, h, refresh } from "./dom.js";

/** `cells(item)` gives one cell's content for each column, and `key(item)` names its row. */
export function table(columns, key, cells) {
  const body = h("tbody");
  const head = h(
    "thead",
    h(
      "tr",
      columns.map((column) => h("th", { scope: "col" }, column)),
    ),
  );
  let rows = new Map();
  const newRow = () =>
    h(
      "tr",
      columns.map((column) => h("td", { "data-label": column })),
    );
  return {
    element: h(".card.table", h("table", head, body)),
    show(items) {
      const before = rows;
      rows = new Map();
      for (const item of items) {
        const row = before.get(key(item)) ?? newRow();
        cells(item).forEach((content, at) => refresh(row.cells[at], h("", content)));
        rows.set(key(item), row);
      }
      arrange(body, [...rows.values()]);
    },
  };
}
