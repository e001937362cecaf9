// Signing in to a relay, the account's devices, and the browsers that stay signed in.

import { button, command, confirm, field, form, heading, problem } from "./controls.js";
import { arrange, fill, h, refresh } from "./dom.js";
import { hub } from "./hub.js";
import { table } from "./table.js";
import { followState, whileSeen } from "./watch.js";
import { ago, badge, deviceName, sentence } from "./words.js";

const STILL_TAKEN =
  "the relay could not be told, so this hub still holds one of the account's places. " +
  "Sign in and out again when the relay is back, or remove it from another hub.";

export function accountView(signal) {
  const [trouble, body, leftBehind] = [h(""), h(".stack"), h("")];
  const columns = ["Device", "Signed in", "Last renewed", ""];
  const list = table(columns, (device) => device.deviceId, deviceCells);
  const summary = h(".card.padded");
  let account = null;
  let signingIn = null;

  async function signOut() {
    const { revoked } = await hub.call("account_logout");
    fill(leftBehind, !revoked && h("p.warning", { role: "status" }, sentence(STILL_TAKEN)));
  }

  function draw() {
    if (!account) return;
    const { status, devices } = account;
    if (!status.signedIn) {
      // Someone who comes back from their mail must find the form as they left it.
      signingIn ??= signIn(status);
      return arrange(body, [...(leftBehind.firstChild ? [leftBehind] : []), signingIn]);
    }
    signingIn = null;
    const known = hub.online ? status : { ...status, devices: null, lastError: null };
    refresh(summary, signedIn(known, signOut));
    list.show(devices);
    arrange(body, hub.online && devices.length ? [summary, list.element] : [summary]);
  }

  followState(signal, "account_watch", (state, error) => {
    if (state?.status.signedIn && !account?.status.signedIn) fill(leftBehind);
    account = state ?? account;
    refresh(trouble, problem(error));
    draw();
  });
  hub.addEventListener("change", draw, { signal });
  const parts = h(".stack", body, browsers(signal));
  return h(".view", heading("Account", "Needed only to reach nodes through a relay"), trouble, parts);
}

/** Those that came through an HTTPS front. With no front, it shows nothing. */
function browsers(signal) {
  const section = h("section.stack", { "aria-label": "Browsers" });
  const columns = ["Browser", "Address", "Last used", ""];
  const list = table(columns, (browser) => browser.id, cells);

  function cells({ id, name, origin, lastUsedAt }) {
    const remove = () => hub.call("browsers_remove", { id }).then(load);
    const ask = () =>
      confirm(`Remove ${name ?? id}?`, "It needs a new link to come back.", "Remove", remove);
    return [
      [h("strong", name ?? "Unknown"), h("p.subtle.mono", id)],
      new URL(origin).host,
      ago(lastUsedAt),
      hub.isBrowser(id)
        ? badge("quiet", "This browser")
        : button("Remove", ask, { kind: ".plain.danger" }),
    ];
  }

  async function load() {
    try {
      const { browsers, origins, error } = await hub.call("browsers_list");
      const lasting = browsers.filter((browser) => browser.origin);
      list.show(lasting);
      const add = origins.map((origin) => command(`strix open --origin ${origin} --qr`));
      const content = [error && problem({ message: error }), lasting.length && list.element, ...add];
      const shown = content.filter(Boolean);
      fill(section, shown.length > 0 && h("h2", "Browsers that stay signed in"), shown);
    } catch (error) {
      fill(section, hub.online && problem(error));
    }
  }

  whileSeen(signal, load);
  return section;
}

function signIn({ relay, lastError }) {
  const card = h(".card.padded.narrow");
  const show = (title, ...content) => fill(card, h("h2", title), ...content);

  function askForEmail(given) {
    const fields = [
      field("Relay", {
        name: "relay",
        required: true,
        value: given.relay,
        placeholder: "wss://HOST:7844#RELAY-ID",
      }),
      field("Email", {
        name: "email",
        type: "email",
        required: true,
        value: given.email,
        autocomplete: "email",
      }),
    ];
    const request = async ({ relay, email }) => {
      const asked = { relay: relay.trim(), email };
      askForCode(asked, await hub.call("account_login", { step: "request", ...asked }));
    };
    show(
      "Sign in to a relay",
      lastError && problem({ message: lastError }),
      form(fields, "Send a code", request),
      h(
        "p.subtle",
        "No relay yet? Run one on a machine that all of yours can reach. It prints its URL.",
      ),
      command("strix-relay serve --listen 0.0.0.0:7844"),
    );
  }

  function askForCode(asked, { byMail }) {
    const where = byMail
      ? `If ${asked.email} may sign in there, a code is on its way.`
      : "This relay sends no mail. It has printed the code in its own log.";
    const typed = { required: true, inputmode: "numeric", autocomplete: "one-time-code" };
    const fields = [
      h("p", where),
      field("Code", { name: "code", placeholder: "000-000", ...typed }),
    ];
    const verify = ({ code }) => hub.call("account_login", { step: "verify", code, ...asked });
    show(
      "Enter the code",
      form(
        fields,
        "Sign in",
        verify,
        button("Back", () => askForEmail(asked)),
      ),
    );
    card.querySelector("input").focus();
  }

  askForEmail({ relay });
  return card;
}

function signedIn({ email, plan, devices, deviceLimit, relay, lastError }, signOut) {
  const facts = {
    Plan: plan === "team" ? "Team" : "Free",
    Devices:
      devices === null ? "Unknown" : deviceLimit ? `${devices} of ${deviceLimit}` : `${devices}`,
    Relay: h("span.mono", relay),
  };
  const explained = "Nodes behind the relay go offline until you sign in again.";
  const ask = () => confirm("Sign out?", explained, "Sign out", signOut);
  return [
    h(".heading", h("h2", email), button("Sign out", ask)),
    h(
      "dl",
      Object.entries(facts).flatMap(([term, value]) => [h("dt", term), h("dd", value)]),
    ),
    lastError && problem({ message: lastError }),
  ];
}

function deviceCells(device) {
  const { deviceId, name, node, signedInAt, renewedAt, thisDevice } = device;
  const label = deviceName(device);
  const remove = () => hub.call("account_remove_device", { deviceId });
  const explained = `${name}, ${deviceId.slice(0, 12)}, is signed out, which frees its place.`;
  const ask = () => confirm(`Remove ${label}?`, explained, "Remove", remove);
  return [
    [
      h("strong", label),
      h("p.subtle", node || thisDevice ? name : "Not paired with this hub"),
      h("p.subtle.mono", deviceId.slice(0, 12)),
    ],
    ago(signedInAt),
    ago(renewedAt),
    !thisDevice &&
      button("Remove", ask, { kind: ".plain.danger", "aria-label": `Remove ${label}` }),
  ];
}
