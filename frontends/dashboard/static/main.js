// Starts the page, and shows the view that the address names.

import { accountView } from "./account.js";
import { watchAttention } from "./attention.js";
import { auditView } from "./audit.js";
import { ignoreStrayClicks } from "./controls.js";
import { diffView } from "./diff.js";
import { fill, h } from "./dom.js";
import { fleet } from "./fleet.js";
import { applyTheme, frame, lockedView } from "./frame.js";
import { gridView } from "./grid.js";
import { hub } from "./hub.js";
import { nodesView } from "./nodes.js";
import { sessionView } from "./session.js";
import { tunnelsView } from "./tunnels.js";

const VIEWS = {
  sessions: (signal, ...named) => (named.length > 1 ? sessionView : gridView)(signal, ...named),
  diff: diffView,
  nodes: nodesView,
  tunnels: tunnelsView,
  audit: auditView,
  account: accountView,
};

applyTheme();
ignoreStrayClicks();
const main = h("main", { tabindex: -1 });
const around = frame(main);
let lifetime = null;

/** Use a ticket that is in the address, and take it out of the history. */
function takeTicket() {
  const ticket = location.hash.match(/^#ticket=([\w-]+)/)?.[1];
  if (ticket) {
    history.replaceState(null, "", "#/sessions");
    hub.connect(ticket);
  }
  return Boolean(ticket);
}

function show() {
  // A dialog gives the focus back as it closes, so it must go before the new view takes it.
  document.querySelector("dialog[open]")?.close();
  lifetime?.abort();
  lifetime = new AbortController();
  if (hub.state === "locked") return fill(document.body, lockedView());
  const [asked, ...rest] = location.hash.split("/").slice(1);
  const place = Object.hasOwn(VIEWS, asked) ? asked : "sessions";
  if (!around.element.isConnected) fill(document.body, around.element);
  around.mark(place === "diff" ? "sessions" : place);
  fill(main, VIEWS[place](lifetime.signal, ...rest));
  main.scrollTo(0, 0);
  main.focus();
}

addEventListener("hashchange", () => {
  takeTicket();
  show();
});
hub.addEventListener("change", () => {
  if (hub.state === "locked" || !around.element.isConnected) show();
});
watchAttention();
fleet.start();
if (!takeTicket()) hub.connect();
show();
