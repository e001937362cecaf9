// Signing in to a relay, the account's devices, and the browsers that stay signed in.

import { button, command, confirm, field, form, heading, problem } from "./controls.js";
import { fill, h } from "./dom.js";
import { hub } from "./hub.js";
import { table } from "./table.js";
import { whileSeen } from "./watch.js";
import { ago, badge } from "./words.js";

export function accountView(signal) {
  const body = h(".stack");

  async function load() {
    try {
      const account = await hub.call("account_status");
      if (account.signedIn) fill(body, await signedIn(account, load));
      // Someone who comes back from their mail must find the form as they left it.
      else if (!body.querySelector("form")) fill(body, signIn(account, load));
    } catch (error) {
      fill(body, hub.online && problem(error));
    }
  }

  whileSeen(signal, load);
  const parts = h(".stack", body, browsers(signal));
  return h(".view", heading("Account", "Needed only to reach nodes through a relay"), parts);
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

function signIn({ relay, lastError }, reload) {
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
    const verify = ({ code }) =>
      hub.call("account_login", { step: "verify", code, ...asked }).then(reload);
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

async function signedIn({ email, plan, devices, deviceLimit, relay, lastError }, reload) {
  const facts = {
    Plan: plan === "team" ? "Team" : "Free",
    Devices:
      devices === null ? "Unknown" : deviceLimit ? `${devices} of ${deviceLimit}` : `${devices}`,
    Relay: h("span.mono", relay),
  };
  const explained = "Nodes behind the relay go offline until you sign in again.";
  const signOut = () =>
    confirm("Sign out?", explained, "Sign out", () => hub.call("account_logout").then(reload));
  const summary = h(
    ".card.padded",
    h(".heading", h("h2", email), button("Sign out", signOut)),
    h(
      "dl",
      Object.entries(facts).flatMap(([term, value]) => [h("dt", term), h("dd", value)]),
    ),
    lastError && problem({ message: lastError }),
  );
  if (devices === null) return summary;
  const columns = ["Device", "Signed in", "Last renewed", ""];
  const list = table(
    columns,
    (device) => device.deviceId,
    (device) => deviceCells(device, reload),
  );
  list.show((await hub.call("account_devices")).devices);
  return [summary, list.element];
}

function deviceCells({ deviceId, name, signedInAt, renewedAt, thisDevice }, reload) {
  const remove = () => hub.call("account_remove_device", { deviceId }).then(reload);
  const ask = () =>
    confirm(`Remove ${name}?`, "It is signed out, which frees its place.", "Remove", remove);
  return [
    [h("strong", name), h("p.subtle.mono", deviceId.slice(0, 12))],
    ago(signedInAt),
    ago(renewedAt),
    thisDevice ? badge("quiet", "This hub") : button("Remove", ask, { kind: ".plain.danger" }),
  ];
}
