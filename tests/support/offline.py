"""A sandbox for real coding agents: no network but its own loopback, and a mock model there."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.conditions import missing, need
from tests.support.node import NODE_BIN, node_program
from tests.support.sandbox import BIN, Sandbox

CODEX_CONFIG = """\
model = "mock"
model_provider = "mock"
check_for_update_on_startup = false
features.plugins = false
analytics.enabled = false

[model_providers.mock]
name = "mock"
base_url = "http://127.0.0.1:{port}/v1"

[projects."{project}"]
trust_level = "trusted"
"""


class OfflineSandbox(Sandbox):
    """Everything that `run` starts, the hub included, is in one new network namespace."""

    def __init__(self, home):
        super().__init__(home)
        self.project = self.home / "project"
        self.project.mkdir()
        self.env |= {
            "PATH": f"{BIN}:{NODE_BIN}:/usr/bin:/bin",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }
        as_user = os.geteuid() != 0
        self._model = subprocess.Popen(
            [
                *(need("unshare"), "-rn" if as_user else "-n"),
                *("sh", "-c", f'{need("ip")} link set lo up && exec "$@"', "sh"),
                *(sys.executable, Path(__file__).with_name("mock_model.py")),
            ],
            env=self.env,
            stdout=subprocess.PIPE,
            text=True,
        )
        if not (port := self._model.stdout.readline().strip()):
            missing("leave to make a network namespace")
        self._inside = [need("nsenter"), "-t", self._model.pid, "-n"]
        self._inside += ["-U", "--preserve-credentials"] * as_user
        (self.home / ".codex").mkdir()
        config = CODEX_CONFIG.format(port=port, project=self.project)
        (self.home / ".codex/config.toml").write_text(config)
        trusted = {"projects": {str(self.project): {"hasTrustDialogAccepted": True}}}
        (self.home / ".claude.json").write_text(json.dumps(trusted))

    def __exit__(self, *exception):
        self._model.kill()
        self._model.communicate()
        super().__exit__(*exception)

    def command(self, program, *arguments):
        path = BIN / program if (BIN / program).exists() else node_program(program)
        variables = [f"{name}={value}" for name, value in self.env.items()]
        return list(map(str, [*self._inside, need("env"), "-i", *variables, path, *arguments]))
