// The paired machines.

import { button, confirm, empty, heading, problem } from "./controls.js";
import { arrange, h, refresh } from "./dom.js";
import { fleet } from "./fleet.js";
import { hub } from "./hub.js";
import { pairingDialog } from "./pairing.js";
import { table } from "./table.js";
import { followState } from "./watch.js";
import { ago, liveBadge, sentence } from "./words.js";

export function nodesView(signal) {
  const add = () => button("Add a node", pairingDialog, { kind: ".primary", symbol: "plus" });
  const explained = h(
    "p",
    "A node is another machine that runs terminals for you and your agents.",
  );
  const nothing = empty("nodes", "No worker nodes yet", explained);
  const columns = ["Name", "State", "Link", "Sessions", "System", ""];
  const list = table(columns, (node) => node.nodeId, cells);
  const codes = table(["Open pair code", "Made by", ""], (code) => code.name, codeCells);
  const [trouble, body] = [h(""), h(".stack")];
  let listed = null;

  function draw() {
    // No code outlasts the hub.
    const open = (hub.online && listed?.pending) || [];
    const nodes = (listed?.nodes ?? []).toSorted((a, b) => a.name.localeCompare(b.name));
    list.show(nodes);
    codes.show(open);
    const paired = nodes.length ? list.element : listed && nothing;
    arrange(body, [paired, open.length && codes.element].filter(Boolean));
  }

  followState(signal, "nodes_watch", (state, error) => {
    listed = state;
    refresh(trouble, problem(error));
    draw();
  });
  fleet.watch(signal, draw);
  return h(
    ".view",
    heading("Worker nodes", "Machines that this hub can reach", add()),
    trouble,
    body,
  );
}

function cells(node) {
  const { nodeId, name, online, via, rttMs, lastSeen, lastError, os, version } = node;
  const machine = fleet.machines.get(nodeId);
  const live = machine?.reachable && [...machine.sessions.values()].filter(({ exited }) => !exited);
  const absence = h("p.subtle", `Last seen ${ago(lastSeen)}. `, sentence(lastError ?? ""));
  return [
    [h("strong", name), h("p.subtle.mono", nodeId.slice(0, 12))],
    online ? liveBadge("good", "Online") : [liveBadge("bad", "Offline"), hub.online && absence],
    [{ ssh: "ssh", relay: "Relay" }[via], live && Number.isFinite(rttMs) && h("p.subtle", `${rttMs} ms`)],
    live ? `${live.length}` : "Unknown",
    [os, version && h("p.subtle", `strixd ${version}`)],
    button("Remove", () => askToRemove(node), {
      kind: ".plain.danger",
      "aria-label": `Remove ${name}`,
    }),
  ];
}

function codeCells({ name, caller }) {
  const withdraw = () => hub.call("nodes_withdraw", { name });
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
