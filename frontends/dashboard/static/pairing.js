// Adding a node: a name, then a code that counts down until the machine redeems it.

import { button, command, dialog, field, form, problem } from "./controls.js";
import { fill, h } from "./dom.js";
import { hub } from "./hub.js";
import { spawnDialog } from "./spawn.js";

export async function pairingDialog() {
  const account = await hub.call("account_status");
  const box = dialog("Add a node");
  const overSsh = [
    h("p.subtle", "If you can ssh to the machine, this needs no relay and no code:"),
    command("strix nodes add NAME --ssh me@server"),
  ];
  if (!account.signedIn) {
    const signIn = h("a.button.primary", { href: "#/account" }, "Sign in");
    const explained = h(
      "p",
      "Pairing by code goes through a relay, and this hub is not signed in to one.",
    );
    return box.show(explained, overSsh, h(".actions", box.cancel(), signIn));
  }
  const fields = [
    field("Name", { name: "name", required: true, minlength: 3, placeholder: "build-box" }),
    h("p.subtle", "A code lasts a minute, so first sign in on that machine:"),
    command(`strixd --init --relay ${quoted(account.relay)}`),
    ...overSsh,
  ];
  box.show(form(fields, "Generate", ({ name }) => invite(box, name), box.cancel()));
}

/** The hub withdraws the code when the stream ends, as it does with the dialog or the tab. */
function invite(box, name) {
  return new Promise((shown, failed) => {
    let node;
    const onMessage = ({ invitation, result }) => {
      node = result;
      if (!invitation) return;
      const paired = stream.then(() => node);
      showCode(box, invitation, paired);
      shown();
    };
    const stream = hub.call("nodes_invite", { name }, { signal: box.signal, onMessage });
    stream.catch(failed);
  });
}

async function showCode(box, invitation, paired) {
  const { name } = invitation;
  const [left, bar] = [h("span", { role: "timer" }), h("progress", { "aria-hidden": "true" })];
  const secondsLeft = () => Math.max(0, (Date.parse(invitation.expiresAt) - Date.now()) / 1000);
  const tick = () => fill(left, `Expires in ${Math.ceil((bar.value = secondsLeft()))} s`);
  bar.max = secondsLeft() || 1;
  tick();
  const ticking = setInterval(tick, 250);
  box.show(
    h("p", "Run this on ", h("strong", invitation.name), ":"),
    h("p.code", invitation.code),
    command(invitation.command),
    bar,
    h("p.subtle.countdown", h("span", "Waiting for the node…"), left),
    h(".actions", box.cancel()),
  );
  try {
    const node = await paired;
    showPaired(box, node);
  } catch (error) {
    box.show(form([problem(error)], "Generate a new code", () => invite(box, name), box.cancel()));
  }
  clearInterval(ticking);
}

function showPaired(box, { nodeId, name, online }) {
  const open = () => {
    box.close();
    spawnDialog(nodeId);
  };
  box.show(
    h(
      "p",
      { role: "status" },
      h("strong", name),
      online ? " is paired and online." : " is paired.",
    ),
    !online && [
      h("p.subtle", "It comes online once its daemon runs:"),
      command("strixd run --detach"),
    ],
    h(
      ".actions",
      box.cancel("Done"),
      online && button("Start a session", open, { kind: ".primary" }),
    ),
  );
}

function quoted(word) {
  return `'${word.replaceAll("'", "'\\''")}'`;
}
