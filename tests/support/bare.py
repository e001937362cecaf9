"""Machines that have only Python, releases to install on them, and a build to keep running."""

import json
import shutil
import sys
import zipfile
from pathlib import Path

from strix_frontends.cli.setup import bundle, wheels
from strixcore import __version__
from tests.support.conditions import eventually
from tests.support.fleet import NodeBox

CHECKOUT = Path(__file__).parents[2]
NEVER_STARTS = "raise SystemExit('this release is broken')\n"
# It passes its trial, whose home is empty.
FAILS_ONCE_PAIRED = (
    "import os, sys\n"
    "if os.path.exists(os.environ['HOME'] + '/.strix/peers.json'):\n"
    "    sys.exit('cannot read this peers.json')\n"
)


class BareNode(NodeBox):
    """No Strix and no package index. Its `strixd` is the one in ~/.local/bin."""

    def __init__(self, home, name):
        super().__init__(home, name)
        tools = self.home.parent / f"{name}.bin"
        tools.mkdir()
        (tools / "python3").symlink_to(Path(sys.executable).resolve())
        self.env |= {
            "PATH": f"{tools}:/usr/bin:/bin",
            "PIP_CONFIG_FILE": "/dev/null",
            "PIP_NO_INDEX": "1",
        }
        self.store = self.home / ".local/share/strixd"

    def command(self, program, *arguments):
        path = self.home / ".local/bin/strixd" if program == "strixd" else program
        return [path, *map(str, arguments)]

    def status(self, *command):
        return json.loads(self.strixd(*command, "status", "--json").stdout)

    def releases(self):
        return sorted(path.name.split("-")[0] for path in (self.store / "releases").iterdir())


class Releases:
    """This Strix and later ones, each with the wheels that it needs."""

    def __init__(self, folder):
        self._folder, self.wheels = folder, folder / "wheels"
        self.wheels.mkdir()
        wheels.pack_dependencies(self.wheels)
        wheels.pack_pip(self.wheels)
        self.wheel = wheels.pack_strix(self.wheels)
        self.bundle = bundle.write_bundle(folder, self.wheel)

    def later(self, folder, version, fault=""):
        """A bundle of another version, whose daemon first runs the code `fault`."""
        scratch = folder / f"wheels-{version}"
        shutil.copytree(self.wheels, scratch, ignore=shutil.ignore_patterns("strix-*"))
        # An editable installation keeps the version that it was made with.
        packed = self.wheel.name.split("-")[1]
        with zipfile.ZipFile(self.wheel) as wheel:
            names = [name for name in wheel.namelist() if not name.endswith("/RECORD")]
            files = {name.replace(packed, version): wheel.read(name) for name in names}
        about = f"strix-{version}.dist-info/METADATA"
        for name, stated in (("strixcore/__init__.py", __version__), (about, packed)):
            files[name] = files[name].replace(stated.encode(), version.encode(), 1)
        future = b"from __future__ import annotations\n"
        daemon = "strix_frontends/daemon/node.py"
        files[daemon] = files[daemon].replace(future, future + fault.encode())
        return bundle.write_bundle(folder, wheels.write_wheel(scratch, files))


class RunningBuild:
    """A session on a node that counts until it is told to finish."""

    def __init__(self, hub, node):
        self._hub, self._done = hub, node.home / "done"
        count = "i=0; until [ -e done ]; do echo $i; i=$((i+1)); sleep 0.2; done; echo built"
        self.uuid = hub.call("sessions_spawn", nodeId=node.name, execCmd=count)["uuid"]
        eventually(lambda: hub.call("sessions_read_output", uuid=self.uuid)["frames"])

    def finish(self):
        """It must have run without a break, and end well."""
        self._done.touch()
        ended = self._hub.json("sessions", "wait", self.uuid, "--timeout", "60")
        *numbers, last = ended["text"].split()
        assert (ended["exitCode"], last) == (0, "built")
        assert numbers == [str(number) for number in range(len(numbers))]
