// Adding a node: a name, then a code that counts down until the machine redeems it.

import { button, command, dialog, field, form, problem } from "./controls.js";
import { fill, h } from "./dom.js";
import { fleet } from "./fleet.js";
import { hub } from "./hub.js";
import { spawnDialog } from "./spawn.js";
import { deviceName } from "./words.js";

/** Why a code that was showing has ended, by the error's code. */
const ENDINGS = {
  hub_offline: "the code ended with this page's connection to the hub; generate a new one",
  relay_unreachable: "the relay went away, and the code with it; generate a new one",
  too_many_tries: "a wrong code was entered too often; generate a new one",
};

export async function pairingDialog() {
  const account = await hub.call("account_status");
  const isFull = account.deviceLimit && account.devices >= account.deviceLimit;
  const taken = isFull && (await hub.call("account_devices")).devices;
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
    taken && fullNote(taken),
    account.lastError && problem({ message: account.lastError }),
    field(
      "Name",
      { name: "name", required: true, minlength: 3, placeholder: "build-box" },
      fleet.nodes.length > 0 && "A machine that is paired already is renamed to this.",
    ),
    h("p.subtle", "A code lasts a minute, so first sign in on that machine:"),
    command(`strixd --init --relay ${quoted(account.relay)}`),
    ...overSsh,
  ];
  box.show(form(fields, "Generate", ({ name }) => invite(box, name), box.cancel()));
}

function fullNote(devices) {
  const named = (device) =>
    deviceName(device) + (device.node || device.thisDevice ? "" : ", which is not paired");
  return h(
    "p.warning",
    `All ${devices.length} places of the account are taken: ${devices.map(named).join("; ")}. `,
    "No other machine can sign in. ",
    h("a", { href: "#/account" }, "Free a place"),
    ", or use ssh, which takes none.",
  );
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
  const before = fleet.nodes;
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
    showPaired(box, node, before.find(({ nodeId }) => nodeId === node.nodeId)?.name);
  } catch (error) {
    const ended = ENDINGS[error.code] ? { message: ENDINGS[error.code] } : error;
    box.show(form([problem(ended)], "Generate a new code", () => invite(box, name), box.cancel()));
  }
  clearInterval(ticking);
}

function showPaired(box, { nodeId, name, online }, oldName) {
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
      oldName && ` It was paired as ${oldName}, and has been renamed.`,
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
