"""Gemini CLI and OpenCode, which get hooks of ours in among the user's own."""

import json
import os
import signal

import pytest

from strixcore.engine.agents.adapters import adapters
from tests.agents.conftest import SECONDS, start, word
from tests.support.conditions import eventually
from tests.support.node import node_program
from tests.support.offline import AgentMachine, OfflineFleet

_PLUGIN = """\
import fs from "node:fs";
export const Theirs = async () => ({ "chat.message": async () => fs.writeFileSync(%s, "") });
"""


def add_users_hook(kind, home, mark):
    """Gives the variables that go with it."""
    if kind == "opencode":
        (plugin := home / "theirs.js").write_text(_PLUGIN % json.dumps(str(mark)))
        return {"OPENCODE_CONFIG_CONTENT": json.dumps({"plugin": [plugin.as_uri()]})}
    settings = home / ".gemini/settings.json"
    hooks = {"BeforeAgent": [{"hooks": [{"type": "command", "command": f": > {mark}"}]}]}
    settings.write_text(json.dumps({**json.loads(settings.read_text()), "hooks": hooks}))
    return {}


@pytest.mark.parametrize("name", ["gemini", "opencode"])
def test_the_users_hooks_run_and_one_that_died_in_mid_turn_is_resumed(name, tmp_path):
    node_program(name)
    with OfflineFleet(tmp_path) as fleet, AgentMachine(fleet) as here:
        home, first, gate = here.agents.home, word(), fleet.model.gate()
        env = add_users_hook(name, home, tmp_path / "ran")
        agent = start(here, name, first, env=env)
        assert agent.turn.state == "done", agent.turn
        eventually((tmp_path / "ran").exists)

        agent.ask(f"HOLD {gate}", timeout=0)
        gate.await_reached()
        pid = here.call("sessions_get", uuid=agent.uuid)["shellPid"]
        os.killpg(os.getpgid(pid), signal.SIGKILL)
        assert agent.wait(timeout=SECONDS).state == "exited"

        # With the copy that this adds, OpenCode has our plugin twice.
        fleet.hub.strix("register", "--agent", name)
        record = fleet.hub.strix_home / "hub/sessions" / agent.uuid / "session.json"
        conversation = json.loads(record.read_text())["agent"]["conversation"]
        resumed = start(here, name, "RECALL", args=adapters()[name].resume([], conversation))
        assert first in resumed.turn.answer, resumed.turn
        assert resumed.wait(after=resumed.turn.next, timeout=0).state == "idle"
        fleet.hub.strix("register", "--uninstall")
        assert not [*home.glob(".gemini/*/strix*"), *home.glob(".config/opencode/*/strix*")]
