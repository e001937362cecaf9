"""Strix as people install it, used away from the checkout."""

import contextlib
import io
import json
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest

from strix_frontends.cli.setup.bundle import FIND_PYTHON
from tests.support.conditions import missing, need
from tests.support.sandbox import Sandbox

CHECKOUT = Path(__file__).parents[2]
NOBODY = 65534
SHOW_PYTHON = f'{FIND_PYTHON}; echo "$python"'
SCRIPT = """
import apprise, strixcore
with strixcore.connect() as hub, hub.spawn(cwd="/") as shell:
    shell.run("id -u")
    print(strixcore.__file__, shell.run("id -u").text, len(shell.screen().lines))
"""
# As Debian's is without its venv package.
WITHOUT_PIP = """#!/bin/sh
case $* in *"-m venv"*) echo ensurepip is not available; exit 1 ;; *WHEEL_PKG_DIR*) exit ;; esac
exec {python} "$@"
"""


def check(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the source as it is now."""
    folder = tmp_path_factory.mktemp("clone")
    for name in ("strixcore", "frontends", "share"):
        shutil.copytree(CHECKOUT / name, folder / name, ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md", ".gitignore", "install.sh"):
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


def old_python():
    """Not a version manager's shim, which works only for its owner."""
    for folder in os.get_exec_path():
        if (python := Path(folder, "python3.10")).exists() and Path(folder).name != "shims":
            return python.resolve()
    return missing("python3.10")


@contextlib.contextmanager
def newcomer(*tools):
    """An ordinary user's empty home. `python3` is 3.10, and `tools` follow it on the PATH."""
    with tempfile.TemporaryDirectory() as folder, Sandbox(Path(folder, "home")) as box:
        first = Path(folder, "bin")
        first.mkdir()
        (first / "python3").symlink_to(old_python())
        for tool in tools:
            (first / tool).symlink_to(need(tool))
        index = {name: value for name, value in os.environ.items() if name.startswith("PIP_")}
        user = {"env": {**box.env, **index, "PATH": str(first)}, "cwd": "/", "umask": 0o022}
        if os.getuid() == 0:
            os.chmod(folder, 0o755)
            os.chown(box.home, NOBODY, NOBODY)
            user.update(user=NOBODY, group=NOBODY, extra_groups=[])
        yield box.home, user


@pytest.fixture(scope="module")
def system_python():
    """Root's own Python may lie where nobody else can read it."""
    python = "/usr/bin/python3" if os.getuid() == 0 else os.path.realpath(sys.executable)
    if subprocess.run([python, "-c", "import tomllib"], capture_output=True).returncode:
        missing("a system Python of 3.11 or later")
    return Path(python)


@pytest.mark.timeout(400)
@pytest.mark.long
def test_one_command_installs_for_an_ordinary_user_and_again_upgrades(clone, system_python):
    with newcomer() as (home, user):
        user["env"]["PATH"] += f":{system_python.parent}:/usr/bin:/bin"
        own = home / "my clone"
        shutil.copytree(clone, own)
        check("chown", "-R", f"{user.get('user', os.getuid())}", own)
        stale = own / "build/lib/strixcore/removed_long_ago.py"
        stale.parent.mkdir(parents=True)
        stale.touch()
        readme = (CHECKOUT / "README.md").read_text()
        command = readme.split("```sh\n")[1].partition("\n")[0]
        assert os.uname().sysname in check("/bin/sh", "-c", command, **{**user, "cwd": own})
        python = home / ".strix-env/bin/python"
        module, *answers = check(python, "-c", SCRIPT, **user).split()
        assert answers == [str(user.get("user", os.getuid())), "40"]
        assert Path(module).is_relative_to(home)
        assert not Path(module).with_name(stale.name).exists()

        # The repository has the version that is installed, and other code.
        Path(module).write_text("")
        check("/bin/sh", own / "install.sh", f"file://{own}", **user)
        assert Path(module).read_text() == (clone / "strixcore/__init__.py").read_text()
        assert check(home / ".local/bin/strix", "run", "--", "echo", "on", **user) == "on\n"


@pytest.mark.parametrize("script", ["install.sh", "install-node.sh"])
def test_with_no_python_that_will_do_one_line_says_what_to_install(script):
    with newcomer("uname", "dirname") as (home, user):
        text = (CHECKOUT / script).read_text()
        done = subprocess.run(
            ["/bin/sh", "-s", "/"], input=text, capture_output=True, text=True, **user
        )
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
        assert "Python 3.11 or later: install that, or uv" in done.stderr
        assert not any(home.iterdir())


@pytest.mark.parametrize("script", ["install.sh", "install-node.sh"])
def test_a_python_without_pip_is_given_its_own_package_to_install(script, system_python):
    with newcomer("uname", "mktemp", "rm", "cat", "cut") as (home, user):
        user["env"]["PATH"] += f":{home}"
        (python := home / "python3").write_text(WITHOUT_PIP.format(python=system_python))
        python.chmod(0o755)
        command = ["/bin/sh", "-s", "file:///strix"]
        text = (CHECKOUT / script).read_text()
        done = subprocess.run(command, input=text, capture_output=True, text=True, **user)
        version = check(system_python, "-V").split()[1].rpartition(".")[0]
        assert f"install python{version}-venv" in done.stderr


@pytest.mark.parametrize(
    "place", [".pyenv/versions/3.12.1/bin/python3", ".local/share/uv/python/any/bin/python3.12"]
)
def test_a_python_that_is_not_on_the_path_is_found(place, system_python):
    with newcomer() as (home, user):
        (home / place).parent.mkdir(parents=True)
        (home / place).symlink_to(system_python)
        assert check("/bin/sh", "-c", SHOW_PYTHON, **user) == f"{home / place}\n"
    assert not set(FIND_PYTHON) & set("'\\!\n"), "some login shell would change it"


def test_uv_fetches_a_python_where_there_is_none(system_python):
    with newcomer("uv") as (home, user):
        version = check(system_python, "-V").split()[1]
        major, minor, patch = map(int, version.split("."))
        # uv reads a list of downloads that we give it, whose one Python is the system's.
        with tarfile.open(home / "python.tar.gz", "w:gz") as archive:
            archive.add(system_python.resolve(), f"python/bin/python{major}.{minor}")
            about = f"python/lib/python{major}.{minor}/_sysconfigdata__linux_any.py"
            content = b"# system configuration generated and used by the sysconfig module\n"
            content += b"build_time_vars = {}\n"
            entry = tarfile.TarInfo(about)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
        machine = platform.machine().replace("arm64", "aarch64")
        system, libc = ("darwin", "none") if sys.platform == "darwin" else ("linux", "gnu")
        download = {
            "name": "cpython",
            "major": major,
            "minor": minor,
            "patch": patch,
            "arch": {"family": machine},
            "os": system,
            "libc": libc,
            "url": (home / "python.tar.gz").as_uri(),
        }
        (home / "list.json").write_text(json.dumps({"only": download}))
        user["env"]["UV_PYTHON_DOWNLOADS_JSON_URL"] = str(home / "list.json")
        found = check("/bin/sh", "-c", SHOW_PYTHON, **user)
        assert found.startswith(f"{home}/.local/share/uv/python/cpython-3")


def test_the_workflow_passes_actionlint():
    assert check(need("actionlint"), CHECKOUT / ".github/workflows/tests.yml") == ""
