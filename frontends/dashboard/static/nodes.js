// The paired machines.

import { button, confirm, empty, heading, problem } from "./controls.js";
import { arrange, h, refresh } from "./dom.js";
import { fleet } from "./fleet.js";
import { hub } from "./hub.js";
import { pairingDialog } from "./pairing.js";
import { table } from "./table.js";
import { poll } from "./watch.js";
import { ago, badge, sentence } from "./words.js";

const DETAILS_MS = 2000;

export function nodesView(signal) {
  const add = () => button("Add a node", pairingDialog, { kind: ".primary", symbol: "plus" });
  const explained = h(
    "p",
    "A node is another machine that runs terminals for you and your agents.",
  );
  const nothing = empty("nodes", "No worker nodes yet", explained);
  const columns = ["Name", "State", "Link", "Sessions", "System", ""];
  const list = table(columns, (node) => node.nodeId, cells);
  const codeRow = (code) => codeCells(code, load);
  const codes = table(["Open pair code", "Made by", ""], (code) => code.name, codeRow);
  const [trouble, body] = [h(""), h(".stack")];
  // Round trips and open codes are not in the fleet's stream.
  let details = { nodes: [], pending: [] };
  async function load() {
    try {
      details = await hub.call("nodes_list");
    } catch (error) {
      if (hub.online) details = { ...details, error };
    }
    fleet.changed();
  }
  poll(signal, DETAILS_MS, load);
  fleet.watch(signal, () => {
    const detailed = (node) => details.nodes.find(({ nodeId }) => nodeId === node.nodeId);
    list.show(fleet.nodes.map((node) => ({ ...detailed(node), ...node })));
    refresh(trouble, problem(details.error));
    const open = details.pending.filter((code) => !fleet.nodes.some((n) => n.name === code.name));
    codes.show(open);
    arrange(body, [
      ...(fleet.nodes.length ? [list.element] : fleet.loaded && !details.error ? [nothing] : []),
      ...(open.length ? [codes.element] : []),
    ]);
  });
  return h(
    ".view",
    heading("Worker nodes", "Machines that this hub can reach", add()),
    trouble,
    body,
  );
}

function cells(node) {
  const { nodeId, name, online, via, rttMs, lastSeen, lastError, os, version } = node;
  const sessions = [...fleet.machines.get(nodeId).sessions.values()];
  const absence = h("p.subtle", `Last seen ${ago(lastSeen)}. `, sentence(lastError ?? ""));
  return [
    [h("strong", name), h("p.subtle.mono", nodeId.slice(0, 12))],
    online ? badge("good", "Online") : [badge("bad", "Offline"), absence],
    [{ ssh: "ssh", relay: "Relay" }[via], Number.isFinite(rttMs) && h("p.subtle", `${rttMs} ms`)],
    online ? `${sessions.filter((session) => !session.exited).length}` : "Unknown",
    [os, version && h("p.subtle", `strixd ${version}`)],
    button("Remove", () => askToRemove(node), {
      kind: ".plain.danger",
      "aria-label": `Remove ${name}`,
    }),
  ];
}

function codeCells({ name, caller }, reload) {
  const withdraw = async () => {
    await hub.call("nodes_withdraw", { name });
    await reload();
  };
  return [
    h("strong", name),
    caller,
    button("Withdraw", withdraw, { kind: ".plain.danger", "aria-label": `Withdraw ${name}` }),
  ];
}

function askToRemove({ nodeId, name }) {
  const explained = "Its link and tunnels close. Its sessions go on there.";
  confirm(`Remove ${name}?`, explained, "Remove", () => hub.call("nodes_remove", { nodeId }));
}
