// The dialog that starts a session.

import { choice, dialog, field, form } from "./controls.js";
import { LOCAL, fleet, linkTo } from "./fleet.js";
import { hub } from "./hub.js";

export function spawnDialog(chosen = LOCAL) {
  const box = dialog("New session");
  const machines = [...fleet.machines.values()].filter((machine) => machine.online);
  const fields = [
    choice(
      "Machine",
      "nodeId",
      machines.map(({ id, name }) => [id, name]),
      chosen,
    ),
    field(
      "Command",
      { name: "command", placeholder: "A plain shell" },
      "The shell stays when it ends.",
    ),
    field("Folder", { name: "cwd", placeholder: "~" }),
    field("Name", { name: "name", placeholder: "Optional" }),
  ];
  const start = async ({ nodeId, command, cwd, name }) => {
    cwd = cwd.trim() || "~";
    if (nodeId === LOCAL) cwd = cwd.replace(/^~(?=\/|$)/, () => hub.about.home);
    const wanted = { nodeId, cwd, name: name.trim(), execCmd: command.trim(), keepOpen: true };
    location.hash = `${linkTo(await hub.call("sessions_spawn", wanted))}/fit`;
  };
  box.show(form(fields, "Start", start, box.cancel()));
}
