// What stands around every view: the navigation, the settings and word of the hub.

import { isNotifying, toggleNotifying } from "./attention.js";
import { button, command, confirm } from "./controls.js";
import { h, refresh } from "./dom.js";
import { fleet, needsYou } from "./fleet.js";
import { hub, IS_BEHIND_FRONT } from "./hub.js";
import { icon } from "./icons.js";
import { badge, sentence } from "./words.js";

const PLACES = {
  sessions: "Sessions",
  nodes: "Worker nodes",
  tunnels: "Tunnels",
  audit: "Audit log",
  account: "Account",
};
const THEMES = ["auto", "light", "dark"];
const THEME = "strix.theme";

export function applyTheme(theme = localStorage.getItem(THEME)) {
  localStorage.setItem(
    THEME,
    (document.documentElement.dataset.theme = THEMES.includes(theme) ? theme : "auto"),
  );
}

export function frame(main) {
  const waiting = h("span.count");
  const links = Object.entries(PLACES).map(([place, label]) =>
    h("a", { href: `#/${place}` }, icon(place), h("span", label), place === "sessions" && waiting),
  );
  const setting = (label, symbol, change) => {
    const element = button(label(), () => Promise.resolve(change()).then(relabel), {
      kind: ".plain",
      symbol,
    });
    const relabel = () => refresh(element.lastChild, label());
    return element;
  };
  const theme = () => document.documentElement.dataset.theme;
  const settings = h(
    ".settings",
    // A phone's browser lets no page raise a notification by itself.
    matchMedia("(any-pointer: fine)").matches &&
      setting(() => `Notifications ${isNotifying() ? "on" : "off"}`, "bell", toggleNotifying),
    setting(
      () => `Theme: ${theme()}`,
      "theme",
      () => applyTheme(THEMES[(THEMES.indexOf(theme()) + 1) % 3]),
    ),
    IS_BEHIND_FRONT
      ? setting(() => "Lock this browser", "lock", askToLock)
      : setting(() => "Lock this tab", "lock", () => hub.lock()),
  );
  const offline = h(
    ".offline",
    { role: "status" },
    sentence(
      IS_BEHIND_FRONT
        ? "the hub cannot be reached; sessions go on without it, and this page keeps trying."
        : "the hub is not running, or is out of reach; sessions go on. `strix hub start` starts it.",
    ),
  );
  fleet.watch(new AbortController().signal, () => {
    const count = fleet.sessions.filter(needsYou).length;
    refresh(waiting, count > 0 && badge("waiting", `${count}`));
    offline.hidden = hub.state !== "offline";
  });
  return {
    element: h(".frame", brand(), h("nav", links), settings, h(".content", offline, main)),
    mark(place) {
      for (const link of links) link.ariaCurrent = link.hash === `#/${place}` ? "page" : null;
    },
  };
}

/** Someone who is away from the hub has no way back in. */
function askToLock() {
  const explained = "To come back, it needs a new link, made on the hub's machine.";
  confirm("Lock this browser?", explained, "Lock", async () => hub.lock());
}

export function lockedView() {
  const locked = IS_BEHIND_FRONT ? "this browser is not signed in" : "this tab is locked";
  const reason = hub.refusal?.message ?? locked;
  const open = IS_BEHIND_FRONT ? `strix open --origin ${location.origin} --qr` : "strix open";
  const explained = h(
    "p",
    "This page gives a shell, so it opens only by a one-time link. To get one, run:",
  );
  return h(
    "main.locked",
    h(".empty", brand(), h("h1", sentence(reason)), explained, command(open)),
  );
}

function brand() {
  return h(".brand", "Strix");
}
