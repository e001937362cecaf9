// Ports and sockets of nodes, reachable from this machine, and the reverse.

import { button, choice, dialog, empty, field, form, heading, problem } from "./controls.js";
import { arrange, h, refresh } from "./dom.js";
import { fleet } from "./fleet.js";
import { hub } from "./hub.js";
import { table } from "./table.js";
import { poll } from "./watch.js";
import { badge, bytes, sentence } from "./words.js";

const REFRESH_MS = 1000;

export function tunnelsView(signal) {
  const explained = h(
    "p",
    "A tunnel brings a node's port or socket here: a dev server, say, or a database. " +
      "A reverse one takes yours to a node.",
  );
  const nothing = empty("tunnels", "No tunnels yet", explained);
  const columns = ["Name", "Here", "There", "State", "Traffic", ""];
  const list = table(
    columns,
    (tunnel) => tunnel.name,
    (tunnel) => cells(tunnel, load),
  );
  const [trouble, body] = [h(""), h("")];

  async function load() {
    try {
      const { tunnels } = await hub.call("tunnels_list");
      list.show(tunnels);
      arrange(body, [tunnels.length ? list.element : nothing]);
      refresh(trouble);
    } catch (error) {
      refresh(trouble, hub.online && problem(error));
    }
  }

  poll(signal, REFRESH_MS, load);
  const add = button("Add a tunnel", () => addDialog(load), { kind: ".primary", symbol: "plus" });
  return h(
    ".view",
    heading("Tunnels", "Ports and sockets of your nodes on this machine, and yours there", add),
    trouble,
    body,
  );
}

function cells(tunnel, reload) {
  const { name, local, remote, nodeId, state, connections, bytesIn, bytesOut, lastError } = tunnel;
  const remove = () => hub.call("tunnels_remove", { name }).then(reload);
  const label = state[0].toUpperCase() + state.slice(1).replaceAll("_", " ");
  const node = fleet.nameOf(nodeId);
  const way = tunnel.reverse ? `Reverse: listens on ${node}, and leads here` : `on ${node}`;
  return [
    h("strong", name),
    h("span.mono", local),
    [h("span.mono", remote), h("p.subtle", way)],
    [
      badge(state === "listening" ? "good" : "bad", label),
      lastError && h("p.subtle", sentence(lastError)),
    ],
    [`${connections} open`, h("p.subtle", `${bytes(bytesIn)} in, ${bytes(bytesOut)} out`)],
    button("Remove", remove, { kind: ".plain.danger", "aria-label": `Remove ${name}` }),
  ];
}

function addDialog(reload) {
  const box = dialog("Add a tunnel");
  if (!fleet.nodes.length) {
    const nodes = h("a.button.primary", { href: "#/nodes" }, "Worker nodes");
    return box.show(
      h("p", "A tunnel leads to a node, so add one first."),
      h(".actions", box.cancel(), nodes),
    );
  }
  const fields = [
    choice("Direction", "way", [
      ["forward", "Reach the node's server from here"],
      ["reverse", "Reach a server here from the node"],
    ]),
    choice(
      "Node",
      "nodeId",
      fleet.nodes.map(({ nodeId, name }) => [nodeId, name]),
    ),
    field(
      "On the node",
      { name: "remote", placeholder: "3000" },
      "A port, HOST:PORT or a socket's path.",
    ),
    field(
      "Here",
      { name: "local", placeholder: "3000" },
      "The end that listens is for its own machine alone. Left empty, it takes a free port.",
    ),
    field("Name", { name: "name", placeholder: "Optional" }),
  ];
  const add = async ({ way, nodeId, remote, local, name }) => {
    const reverse = way === "reverse";
    const kind = (reverse ? local + remote : local).includes("/") ? "unix" : "tcp";
    const ends = { local: local.trim() || "0", remote: remote.trim() || "0", reverse };
    await hub.call("tunnels_add", { kind, nodeId, name: name.trim(), ...ends });
    box.close();
    await reload();
  };
  box.show(form(fields, "Add", add, box.cancel()));
}
