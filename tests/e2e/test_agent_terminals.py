"""Each real agent's interface in a plain session, steered by its screen and keys."""

import pytest

from tests.support.conditions import eventually
from tests.support.model_script import RAN


@pytest.mark.parametrize(
    ("agent", "agent_machine", "dialog", "allow"),
    [
        ("claude", "remote", "Do you want to proceed", "1"),
        ("codex", "local", "Would you like to run", "y"),
        ("gemini", "local", "Allow once", "1"),
        ("opencode", "remote", "Allow once", "enter"),
    ],
    indirect=["agent_machine"],
)
def test_a_command_runs_once_and_only_after_its_approval(agent_machine, agent, dialog, allow):
    machine, made = agent_machine, agent_machine.project / f"approved-in-{agent}"
    session = machine.spawn_agent(agent)

    def has_taken(key, done):
        """An agent ignores keys that come just after a paste or a new dialog."""
        if not done():
            machine.call("sessions_send_input", uuid=session.uuid, keys=[key])
            machine.call("sessions_wait", uuid=session.uuid, pattern="never", timeoutMs=1000)
        return done()

    machine.call("sessions_send_input", uuid=session.uuid, text=f"SHELL {made.name}", paste=True)
    machine.await_screen(session, made.name)
    eventually(lambda: has_taken("enter", lambda: machine.model.arrivals(made.name)), 90)
    machine.await_screen(session, dialog)
    assert not made.exists()
    eventually(lambda: has_taken(allow, made.exists))
    machine.await_screen(session, RAN)

    [prompt] = machine.model.arrivals(made.name)
    assert (prompt.agent, prompt.answer) == (agent, RAN)
    assert len(made.read_text().splitlines()) == 1
