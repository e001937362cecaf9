"""Strix as people install it, used away from the checkout."""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from tests.support.conditions import missing, need
from tests.support.sandbox import Sandbox

CHECKOUT = Path(__file__).parents[2]
NOBODY = 65534
SCRIPT = """
import strixcore
with strixcore.connect() as hub, hub.spawn(cwd="/") as shell:
    shell.run("id -u")
    print(strixcore.__file__, shell.run("id -u").text, len(shell.screen().lines))
"""


def check(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the source as it is now."""
    folder = tmp_path_factory.mktemp("clone")
    for name in ("strixcore", "frontends", "share"):
        shutil.copytree(CHECKOUT / name, folder / name, ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, folder)
    git = [need("git"), "-C", folder, "-c", "user.name=Strix", "-c", "user.email=strix@example.org"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Source"]):
        check(*git, *step)
    return folder


@pytest.fixture(scope="module")
def built(clone, tmp_path_factory):
    """The sdist, and the wheel that was built from it."""
    folder = tmp_path_factory.mktemp("dist")
    check(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, clone)
    return {"sdist": next(folder.glob("*.tar.gz")), "wheel": next(folder.glob("*.whl"))}


def test_the_wheel_has_every_source_file(built, clone):
    sources = check("git", "-C", clone, "ls-files", "strixcore", "frontends").split()
    with zipfile.ZipFile(built["wheel"]) as wheel:
        packed = {name.removeprefix("strix_") for name in wheel.namelist()}
    assert set(sources) - packed == set()


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_an_installation_runs_sessions_as_an_ordinary_user(source, built, clone):
    is_root = os.getuid() == 0
    # Root's own Python may lie where nobody else can read it.
    python = "/usr/bin/python3" if is_root else sys.executable
    if subprocess.run([python, "-c", "import tomllib"], capture_output=True).returncode:
        missing("a system Python of 3.11 or later")
    with tempfile.TemporaryDirectory() as folder, Sandbox(Path(folder, "home")) as box:
        venv = Path(folder, "venv")
        check(python, "-m", "venv", "--without-pip", venv)
        wanted = built.get(source, f"git+file://{clone}")
        pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
        check(*pip, "install", "--no-compile", wanted, umask=0o022)
        user = {"env": {**box.env, "PATH": "/usr/bin:/bin"}, "cwd": "/"}
        if is_root:
            os.chmod(folder, 0o755)
            os.chown(box.home, NOBODY, NOBODY)
            user.update(user=NOBODY, group=NOBODY, extra_groups=[])
        uid = str(NOBODY if is_root else os.getuid())
        assert check(venv / "bin/strix", "run", "--tty", "--", "id", "-u", **user).split() == [uid]
        module, *answers = check(venv / "bin/python", "-c", SCRIPT, **user).split()
        assert (module.startswith(str(venv)), answers) == (True, [uid, "40"])
