"""What a session says while no daemon runs."""

import os

from tests.support.conditions import eventually


def test_more_notices_than_a_burst_all_become_events_after_a_restart(sandbox):
    os.mkfifo(sandbox.home / "go")
    notices = r"printf '\033]9;n%d\a' $(seq 100)"
    command = f"echo ready; cat go; {notices}; touch printed; sleep 1000"
    uuid = sandbox.call("sessions_spawn", cwd=str(sandbox.home), execCmd=command)["uuid"]
    sandbox.call("sessions_wait", uuid=uuid, pattern="^ready$")
    sandbox.strix("hub", "stop")
    (sandbox.home / "go").write_text("")
    eventually((sandbox.home / "printed").exists)

    def heard():
        read = sandbox.call("events_read", after=0, kinds=["notice"], limit=200)
        return [event["message"] for event in read["events"]]

    eventually(lambda: "n100" in heard())
    assert heard() == [f"n{number}" for number in range(1, 101)]
