// The dialogs that start a session or an agent, and that restore one.

import { choice, confirm, dialog, field, form, keepDraft } from "./controls.js";
import { fill, h } from "./dom.js";
import { LOCAL, fleet, linkTo, target } from "./fleet.js";
import { hub } from "./hub.js";
import { sentence, sessionName } from "./words.js";

const AGENTS = { claude: "Claude Code", codex: "Codex", gemini: "Gemini CLI", opencode: "OpenCode" };
const LAST_AGENT = "strix.agent";

export function spawnDialog(chosen = LOCAL) {
  const box = dialog("New session");
  const fields = [
    machineChoice(chosen),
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

export function agentDialog() {
  const box = dialog("New agent");
  const last = JSON.parse(localStorage.getItem(LAST_AGENT)) ?? {};
  const machine = machineChoice(last.nodeId ?? LOCAL);
  const folders = h("datalist", { id: "folders" });
  const sending = h("input", { type: "checkbox", name: "sends", checked: Boolean(last.sends) });
  const sends = h("label.check", sending, "The folder is on the hub: send its last commit there");
  const showMachine = () => {
    const nodeId = machine.querySelector("select").value;
    sends.hidden = sending.disabled = nodeId === LOCAL;
    const sessions = fleet.machines.get(sending.checked ? LOCAL : nodeId)?.sessions.values() ?? [];
    const known = new Set([...sessions].map((session) => session.currentDir ?? session.cwd));
    fill(
      folders,
      [...known].map((value) => h("option", { value })),
    );
  };
  const task = h("textarea", { name: "prompt", rows: 3 });
  const forgetDraft = keepDraft(task, "agent");
  const fields = h(
    ".stack",
    { onchange: showMachine },
    h(".field", h("label", h("span", "Prompt"), task)),
    h(".pair", choice("Agent", "agent", Object.entries(AGENTS), last.agent), machine),
    field("Folder", { name: "cwd", required: true, value: last.cwd, list: "folders" }),
    sends,
    h(
      ".pair",
      field("Worktree branch", { name: "worktree", placeholder: "No worktree" }),
      field("Name", { name: "name", placeholder: "Optional" }),
    ),
    folders,
  );
  const start = async ({ agent, nodeId, cwd, sends, prompt, worktree, name }) => {
    const given = (text) => text.trim() || null;
    const turn = await hub.call("agents_start", {
      agent,
      nodeId,
      [sends ? "repo" : "cwd"]: cwd.trim(),
      prompt: given(prompt),
      worktree: given(worktree),
      name: given(name) ?? given(worktree),
      untilDelivered: true,
      timeoutMs: 0,
    });
    forgetDraft();
    localStorage.setItem(LAST_AGENT, JSON.stringify({ agent, nodeId, cwd, sends }));
    if (!box.signal.aborted) location.hash = linkTo(turn);
  };
  showMachine();
  box.show(form(fields, "Start", start, box.cancel()));
}

export function restore(session) {
  const name = sessionName(session);
  const start = async () => {
    const { uuid, hint } = await hub.call("sessions_restore", target(session));
    // A change of view closes any dialog.
    if (hint) addEventListener("hashchange", () => tell(hint), { once: true });
    location.hash = linkTo({ ...target(session), uuid });
  };
  const tell = (hint) => {
    const box = dialog(`Restored ${name}`);
    box.show(h("p", sentence(hint)), h(".actions", box.cancel("Close")));
  };
  if (session.agent || !session.execCmd) return start();
  const explained = `That may run this again: ${session.execCmd}`;
  return confirm(`Restore ${name}?`, explained, "Restore", start);
}

function machineChoice(chosen) {
  const machines = [...fleet.machines.values()].filter((machine) => machine.online);
  return choice(
    "Machine",
    "nodeId",
    machines.map(({ id, name }) => [id, name]),
    chosen,
  );
}
