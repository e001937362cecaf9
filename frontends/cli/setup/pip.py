"""A virtual environment, and the pip that fills it."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from strixcore.errors import Unavailable

_KEPT_LINES = 6
# They would send the files elsewhere, or have pip take another Python's packages for ours.
_MISLEADING = ("PIP_PREFIX", "PIP_TARGET", "PIP_ROOT", "PYTHONHOME", "PYTHONPATH")


class Environment:
    def __init__(self, folder: Path, wheels: Path | None) -> None:
        """Make one. It uses the pip among `wheels` if there is one, else Python's own."""
        self.python = folder / "bin/python"
        run(
            "make a virtual environment",
            sys.executable,
            "-I",
            "-m",
            "venv",
            "--without-pip",
            folder,
        )
        brought = sorted(wheels.glob("pip-*.whl")) if wheels else []
        self._pip = [f"{brought[-1]}/pip"] if brought else ["-m", "pip"]
        if brought:
            return
        try:
            run("get pip", self.python, "-I", "-m", "ensurepip")
        except Unavailable:
            raise Unavailable(
                "no_pip",
                "this Python comes without pip; install python3-venv, "
                "or use a strixd-VERSION.tar.gz, which brings its own",
            ) from None

    def pip(self, purpose: str, *arguments: str | Path) -> None:
        quietly = ("--quiet", "--no-input", "--disable-pip-version-check")
        run(purpose, self.python, "-I", *self._pip, *quietly, *arguments)


def run(purpose: str, *command: str | Path) -> None:
    env = {name: value for name, value in os.environ.items() if name not in _MISLEADING}
    done = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        env={**env, "PIP_USER": "0"},
    )
    if done.returncode:
        said = "\n".join(done.stdout.strip().splitlines()[-_KEPT_LINES:])
        raise Unavailable(
            "install_failed", f"could not {purpose}, and nothing was changed:\n{said}"
        )
