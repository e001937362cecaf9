"""A virtual environment, and the pip that fills it."""

from __future__ import annotations

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from strixcore.errors import Unavailable

_KEPT_LINES = 6
# They would send the files elsewhere, or have pip take another Python's packages for ours.
_MISLEADING = ("PIP_PREFIX", "PIP_TARGET", "PIP_ROOT", "PYTHONHOME", "PYTHONPATH")


class Environment:
    def __init__(self, folder: Path, wheels: Path | None) -> None:
        """Make one. It uses the pip among `wheels` if there is one, else Python's own."""
        self.python = folder / "bin/python"
        brought = max(wheels.glob("pip-*.whl"), default=None) if wheels else None
        if not (wheel := brought or pythons_own_pip()):
            raise Unavailable(
                "no_pip",
                f"this Python comes without pip; install python3.{sys.version_info.minor}-venv, "
                "or use a strixd-VERSION.tar.gz, which brings its own",
            )
        # pip runs straight from its wheel, which is quicker than installing it.
        self._pip = wheel / "pip"
        venv = (sys.executable, "-I", "-m", "venv", "--without-pip", folder)
        run("make a virtual environment", *venv)

    def pip(self, purpose: str, *arguments: str | Path) -> None:
        quietly = ("--quiet", "--no-input", "--disable-pip-version-check")
        run(purpose, self.python, "-I", self._pip, *quietly, *arguments)


def pythons_own_pip() -> Path | None:
    """The wheel that ensurepip would install. Distributions keep it elsewhere, or leave it out."""
    standard = Path(sysconfig.get_path("stdlib"), "ensurepip/_bundled")
    folder = Path(sysconfig.get_config_var("WHEEL_PKG_DIR") or standard)
    return max(folder.glob("pip-*.whl"), default=None)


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
