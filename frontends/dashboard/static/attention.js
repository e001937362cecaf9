// Telling someone who is looking elsewhere: the count in the tab's title, and notifications.

import { fleet, linkTo, needsInput, target } from "./fleet.js";
import { sessionName } from "./words.js";

const SETTING = "strix.notify";

/** By session, what was last seen of it. One that is new to this tab raises nothing at first. */
let seen = new Map();
const listed = new WeakSet();

export function watchAttention() {
  fleet.addEventListener("change", () => {
    const sessions = fleet.sessions.filter((session) => !session.exited);
    const waiting = sessions.filter(needsInput).length;
    const title = waiting ? `(${waiting}) Strix` : "Strix";
    if (document.title !== title) document.title = title;

    const before = seen;
    seen = new Map(sessions.map((session) => [linkTo(target(session)), session]));
    for (const [link, session] of seen) {
      const news = listed.has(session.machine) && newsOf(session, before.get(link));
      if (news) notify(session, link, news);
    }
    for (const machine of fleet.machines.values()) if (machine.loaded) listed.add(machine);
  });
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

function newsOf(session, before) {
  if (session.notice !== null && session.notice !== before?.notice) return session.notice || "Bell";
  return session.state === "needs_input" && before?.state !== "needs_input" && "Needs input";
}

function notify(session, link, body) {
  if (!isNotifying() || (document.hasFocus() && !document.hidden)) return;
  const title = `${sessionName(session)} · ${session.machine.name}`;
  const notification = new Notification(title, { body, tag: link, icon: "/page/owl.svg" });
  notification.onclick = () => {
    location.hash = link;
    focus();
    notification.close();
  };
}
