// Telling someone who is looking elsewhere: the count in the tab's title, and notifications.

import { fleet, linkTo, needsYou, sessionOf } from "./fleet.js";
import { hub } from "./hub.js";
import { pause } from "./watch.js";
import { ATTENTION, sessionName } from "./words.js";

const SETTING = "strix.notify";
const WAIT_MS = 86_400_000;
const RETRY_MS = 1000;

export function watchAttention() {
  fleet.addEventListener("change", () => {
    const waiting = fleet.sessions.filter(needsYou).length;
    const title = waiting ? `(${waiting}) Strix` : "Strix";
    if (document.title !== title) document.title = title;
  });
  followEvents();
}

/** Each event comes once, also across a restart of the hub. */
async function followEvents() {
  const kinds = Object.keys(ATTENTION);
  let after = null;
  for (;;) {
    while (!hub.online) {
      await new Promise((resolve) => hub.addEventListener("change", resolve, { once: true }));
    }
    try {
      const timeoutMs = after === null ? 0 : WAIT_MS;
      const { events, next } = await hub.call("events_read", { after, kinds, timeoutMs });
      after = next;
      events.forEach(notify);
    } catch {
      await pause(RETRY_MS);
    }
  }
}

export function isNotifying() {
  return (
    localStorage.getItem(SETTING) === "on" && globalThis.Notification?.permission === "granted"
  );
}

export async function toggleNotifying() {
  const wanted = !isNotifying();
  if (wanted && (await globalThis.Notification?.requestPermission()) !== "granted") {
    throw new Error(
      "the browser blocks notifications from this page; allow them in its site settings",
    );
  }
  localStorage.setItem(SETTING, wanted ? "on" : "off");
}

function notify(event) {
  if (!isNotifying() || (document.hasFocus() && !document.hidden)) return;
  const title = `${sessionName(sessionOf(event) ?? event)} · ${fleet.nameOf(event.nodeId)}`;
  const [link, body] = [linkTo(event), event.message || ATTENTION[event.kind]];
  // The tag makes one of several tabs' copies. One that replaced an earlier event's would be silent.
  const tag = `${link} ${event.time}`;
  const notification = new Notification(title, { body, tag, icon: "/page/owl.svg" });
  notification.onclick = () => {
    location.hash = link;
    focus();
    notification.close();
  };
}
