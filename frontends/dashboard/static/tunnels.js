// Ports and sockets of nodes, reachable from this machine, and the reverse.

import { button, choice, confirm, dialog, empty, field, form, heading, problem } from "./controls.js";
import { arrange, h, refresh } from "./dom.js";
import { fleet } from "./fleet.js";
import { hub, IS_BEHIND_FRONT } from "./hub.js";
import { table } from "./table.js";
import { followState } from "./watch.js";
import { bytes, liveBadge, sentence } from "./words.js";

export function tunnelsView(signal) {
  const explained = h(
    "p",
    "A tunnel brings a node's port or socket here: a dev server, say, or a database. " +
      "A reverse one takes yours to a node.",
  );
  const nothing = empty("tunnels", "No tunnels yet", explained);
  const columns = ["Name", "Here", "There", "State", "Traffic", ""];
  const list = table(columns, (tunnel) => tunnel.name, cells);
  const [trouble, body] = [h(""), h("")];
  let tunnels = null;

  function draw() {
    list.show(tunnels ?? []);
    arrange(body, tunnels ? [tunnels.length ? list.element : nothing] : []);
  }

  followState(signal, "tunnels_watch", (state, error) => {
    tunnels = state?.tunnels;
    refresh(trouble, problem(error));
    draw();
  });
  fleet.watch(signal, draw);
  const add = button("Add a tunnel", addDialog, { kind: ".primary", symbol: "plus" });
  return h(
    ".view",
    heading("Tunnels", "Ports and sockets of your nodes on this machine, and yours there", add),
    trouble,
    body,
  );
}

function cells(tunnel) {
  const { name, local, remote, nodeId, state, connections, bytesIn, bytesOut, lastError } = tunnel;
  const remove = () =>
    confirm(`Remove ${name}?`, "Its open connections are reset.", "Remove", () =>
      hub.call("tunnels_remove", { name }),
    );
  const label = state[0].toUpperCase() + state.slice(1).replaceAll("_", " ");
  const listening = lastError ? ["waiting", "Last connection failed"] : ["good", label];
  const node = fleet.nameOf(nodeId);
  const way = tunnel.reverse ? `Reverse: listens on ${node}, and leads here` : `on ${node}`;
  return [
    h("strong", name),
    address(tunnel),
    [h("span.mono", remote), h("p.subtle", way)],
    [
      liveBadge(...(state === "listening" ? listening : ["bad", label])),
      hub.online && lastError && h("p.subtle", sentence(lastError)),
    ],
    [`${connections} open`, h("p.subtle", `${bytes(bytesIn)} in, ${bytes(bytesOut)} out`)],
    button("Remove", remove, { kind: ".plain.danger", "aria-label": `Remove ${name}` }),
  ];
}

/** A phone cannot reach the hub's loopback, so there it is no link. */
function address({ local, reverse }) {
  if (reverse || IS_BEHIND_FRONT || !/^[\d.a-f:[\]]+:\d+$/.test(local)) return h("span.mono", local);
  const href = `http://${local.replace(/^0\.0\.0\.0:/, "127.0.0.1:").replace("[::]", "[::1]")}/`;
  return h("a.mono", { href, target: "_blank", rel: "noopener noreferrer" }, local);
}

function addDialog() {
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
    field("On the node", { name: "remote" }, "A port such as 3000, HOST:PORT or a socket's path."),
    field(
      "Here",
      { name: "local" },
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
  };
  box.show(form(fields, "Add", add, box.cancel()));
}
