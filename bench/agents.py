"""Driving the real Claude Code, against the mock model."""

from __future__ import annotations

import json
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tests.support.model_script import RAN
from tests.support.offline import OfflineFleet
from tests.support.stdio_client import StdioClient

from .rows import Row, benchmark, under

# Without the agents' tools, a caller waits this long for quiet. Ours may add a tenth of that.
_QUIET_MS = 3000


@benchmark
def agents(short: bool) -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        OfflineFleet(Path(folder)) as fleet,
        StdioClient(fleet.hub, "strix", "mcp") as tools,
    ):
        begin = {"agent": "claude", "cwd": str(fleet.agents[fleet.hub].project)}
        sizes, uuids = [], []
        for number in range(1 if short else 3):
            asked = tools.call("agents_start", **begin, prompt=f"SHELL file-{number}")
            request = {"uuid": asked["uuid"], "requestId": asked["request"]["id"]}
            done = tools.call("agents_answer", **request, decision="allow")
            assert done.pop("answer") == RAN
            sizes += len(json.dumps(asked)), len(json.dumps(done))
            uuids.append(asked["uuid"])
        added = []
        for number in range(2 if short else 20):
            began = time.monotonic()
            turn = tools.call("agents_ask", uuid=uuids[0], prompt=f"SAY turn-{number}.")
            ended = time.monotonic()
            [prompt] = fleet.model.arrivals(f"turn-{number}.")
            assert turn["answer"] == prompt.answer
            added.append((prompt.arrived - began + ended - prompt.finished) * 1000)
    work = "What `agents_ask` and Claude Code add to the model's time"
    yield under(work, statistics.median(added), "ms", _QUIET_MS / 10)
    work = f"Supervising {len(uuids)} agents through an approval each"
    yield Row(work, len(sizes), None, "calls")
    yield under("The largest of those results, less its answer", max(sizes), "characters", 1000)
