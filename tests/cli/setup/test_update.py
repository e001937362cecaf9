import functools
import http.server
import json
import os
import shutil
import subprocess
import sys
import tarfile
import threading
import zipfile

import pytest

from strix_frontends.cli.setup import sources, wheels
from strix_frontends.cli.setup.releases import install
from strixcore import Unavailable, __version__
from tests.support.bare import CHECKOUT, FAILS_ONCE_PAIRED, NEVER_STARTS, RunningBuild
from tests.support.conditions import eventually, missing, need
from tests.support.user_manager import user_manager


def update(node, *flags, status=0):
    return json.loads(node.strixd("update", "--json", *flags, status=status).stdout)


def test_the_bundle_installs_offline_and_its_updates_keep_a_build_and_the_pairing(
    bare, fleet, releases, tmp_path
):
    downloads = tmp_path / "down loads"
    downloads.mkdir()
    bare.run("tar", "xzf", releases.bundle, cwd=downloads)
    # A newer source of a package must not be built in place of its wheel.
    (tmp_path / "cryptography-999.0.tar.gz").touch()
    with_source = {**bare.env, "PIP_FIND_LINKS": str(tmp_path)}
    bare.run(CHECKOUT / "install-node.sh", releases.bundle, "--no-service", env=with_source)
    assert "not running" in bare.strixd("status", status=5).stderr
    assert f"Looking at {releases.bundle}" in bare.strixd("update", "--check").stderr
    bare.run("./strixd", "--init", cwd=downloads)
    fleet.pair_over_ssh(bare)
    build, first = RunningBuild(fleet.hub, bare), bare.status()
    assert not update(bare)["updated"]

    broken = releases.later(tmp_path, "97.0", NEVER_STARTS)
    refused = update(bare, "--from", broken, status=1)["error"]
    assert (refused["code"], bare.status()["pid"]) == ("install_failed", first["pid"])
    assert "this release is broken" in refused["message"]
    assert bare.releases() == [__version__]

    releases.later(downloads, "99.0")
    assert update(bare, "--check")["updateAvailable"]
    assert bare.releases() == [__version__]
    assert update(bare)["restarted"]
    assert (bare.status()["version"], bare.status()["nodeId"]) == ("99.0", first["nodeId"])
    eventually(lambda: fleet.view(bare)["version"] == "99.0")
    assert update(bare, "--from", releases.bundle, status=1)["error"]["code"] == "older_version"
    build.finish()


def test_under_systemd_a_release_that_does_not_come_up_is_rolled_back(
    node, fleet, releases, tmp_path
):
    with user_manager(node):
        node.strixd("--init")
        fleet.pair_over_ssh(node)
        build, unit = RunningBuild(fleet.hub, node), node.home / ".config/systemd/user"
        before = (unit / "strixd.service").read_text()

        failing = releases.later(tmp_path, "98.0", FAILS_ONCE_PAIRED)
        assert update(node, "--from", failing, status=1)["error"]["code"] == "rolled_back"
        assert node.ask("strixd_status")["version"] == __version__
        assert (unit / "strixd.service").read_text() == before
        assert [path.name for path in (node.home / ".local/share/strixd").rglob("*")] == [
            "releases"
        ]
        build.finish()


def test_no_restart_and_a_foreground_node_keep_the_old_version_until_a_restart(
    node, releases, tmp_path
):
    later = releases.later(tmp_path, "99.0")
    node.strixd("--init")
    assert not update(node, "--from", later, "--no-restart")["restarted"]
    assert node.ask("strixd_status")["version"] == __version__
    assert node.run(node.home / ".local/bin/strixd", "--version").stdout == "strixd 99.0\n"

    node.strixd("stop")
    foreground = node.popen("strixd", "run")
    eventually((node.strix_home / "daemon.sock").exists)
    subprocess.run(["tar", "xzf", later], cwd=tmp_path, check=True)
    assert "strixd run` replace" in node.run(tmp_path / "strixd", "--take-over").stderr
    assert node.ask("strixd_status")["pid"] == foreground.pid

    node.strixd("service", "restart")
    assert foreground.wait() == 0
    assert node.ask("strixd_status")["version"] == "99.0"
    assert not update(node, "--check")["updateAvailable"]


def test_a_bad_source_is_named_and_changes_nothing(node, releases, tmp_path):
    cut = tmp_path / "strixd-9.tar.gz"
    cut.write_bytes(releases.bundle.read_bytes()[:1_000_000])
    text = tmp_path / "strix-9-py3-none-any.whl"
    text.write_text("<html>Not found</html>")
    other = shutil.copy(next(releases.wheels.glob("h11-*")), tmp_path / "strix-1-py3-none-any.whl")
    for source, cause in [
        (tmp_path / "nowhere", "does not exist"),
        (node.home, "holds no Strix"),
        (cut, "is damaged"),
        (text, "is damaged"),
        (other, "another project"),
    ]:
        assert cause in node.strixd("update", "--from", source, status=1).stderr
    assert not (node.home / ".local").exists()


def test_a_bundle_that_another_user_left_in_the_folder_is_passed_over(node, releases, tmp_path):
    if os.geteuid() != 0:
        missing("root, to give a file away")
    shutil.copy(releases.bundle, tmp_path)
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "strixd-99.tar.gz").write_text("not to be opened")
    os.chown(tmp_path / "strixd-99.tar.gz", 65534, -1)
    assert update(node, "--check", "--from", tmp_path)["available"] == __version__


def test_a_bundle_can_be_looked_at_over_http(node, releases):
    handler = functools.partial(
        http.server.SimpleHTTPRequestHandler, directory=releases.bundle.parent
    )
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            site = f"http://127.0.0.1:{server.server_port}"
            found = update(node, "--check", "--from", f"{site}/{releases.bundle.name}")
            gone = update(node, "--from", f"{site}/strixd-9.tar.gz", status=1)
        finally:
            server.shutdown()
    assert (found["available"], found["updateAvailable"]) == (__version__, False)
    assert "404" in gone["error"]["message"]


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("https://example.com/strix", "git+https://example.com/strix"),
        ("git+https://example.com/strix@v2", "git+https://example.com/strix@v2"),
        ("git@example.com:me/strix.git", "git+ssh://git@example.com/me/strix.git"),
        ("https://example.com/strixd-2.tar.gz", "https://example.com/strixd-2.tar.gz"),
        ("file:///my%20files/strix", "/my files/strix"),
        ("dist", f"{os.getcwd()}/dist"),
    ],
)
def test_a_source_means_the_same_later_and_elsewhere(given, meant):
    assert sources.normalised(given) == meant


def test_install_node_takes_a_git_url_and_remembers_it(bare, releases, tmp_path):
    repository, offered = tmp_path / "strix.git", tmp_path / "offered"
    repository.mkdir()
    for name in ("strixcore", "frontends", "share"):
        shutil.copytree(CHECKOUT / name, repository / name, ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, repository)
    git = [need("git"), "-C", repository, "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for step in (["init"], ["add", "."], ["commit", "-m", "first"]):
        subprocess.run([*git, *step], check=True, capture_output=True)
    # A folder of wheels stands in for the package index.
    shutil.copytree(releases.wheels, offered, ignore=shutil.ignore_patterns("strix-*"))
    wheels.pack_installed(offered, "setuptools")
    bare.env["PIP_FIND_LINKS"] = str(offered)

    url = f"git+file://{repository}"
    bare.run("sh", "-s", "--", url, input=(CHECKOUT / "install-node.sh").read_text())
    assert bare.status()["running"]
    about = json.loads((bare.store / "current/release.json").read_text())
    assert about["source"] == url
    assert about["build"]["digest"] == wheels.own_build().digest, "pyproject.toml omits a file"
    page = bare.home / ".local/share/man/man1/strixd.1"
    assert page.read_text() == (CHECKOUT / "share/man/strixd.1").read_text()


def test_a_mac_that_is_too_old_is_told_so_before_anything_is_installed(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(("Darwin", "mac", "21.6.0", "", "")))
    with pytest.raises(Unavailable, match="macOS 13"):
        install(tmp_path / "strix.whl")


def test_install_node_names_what_is_wrong_with_its_source(bare):
    script = CHECKOUT / "install-node.sh"
    assert "usage" in bare.run(script, status=2).stderr
    assert "does not exist" in bare.run(script, "strixd-0.tar.gz", status=1).stderr
    (bare.home / "strixd-0.tar.gz").write_text("<html>Not found</html>")
    assert "not a checkout" in bare.run(script, ".", status=1).stderr
    assert "is damaged" in bare.run(script, "strixd-0.tar.gz", status=1).stderr


def test_packing_passes_over_folders_and_deleted_files_in_a_record(tmp_path, monkeypatch):
    about = tmp_path / "tiny-1.dist-info"
    about.mkdir()
    (about / "METADATA").write_text("Name: tiny\nVersion: 1\nRequires-Dist: h11>=1\n")
    (about / "WHEEL").write_text("Tag: py2-none-any\nTag: py3-none-any\n")
    (about / "RECORD").write_text(f"{about.name},,\n{about.name}/WHEEL,,\ngone.py,,\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert wheels.pack_installed(tmp_path, "tiny") == ["h11"]
    with zipfile.ZipFile(tmp_path / "tiny-1-py2.py3-none-any.whl") as wheel:
        assert wheel.namelist() == [f"{about.name}/WHEEL", f"{about.name}/RECORD"]


def test_the_builder_gathers_every_wheel_that_an_install_needs(sandbox, releases):
    env = {"PIP_CONFIG_FILE": "/dev/null", "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": releases.wheels}
    python = "{}.{}".format(*sys.version_info)
    builder = ("-m", "strix_frontends.cli.setup.bundle", "--python", python)
    made = sandbox.run("python", *builder, env={**sandbox.env, **env}).stdout.strip()
    assert made == f"dist/strixd-{__version__}.tar.gz"
    with tarfile.open(sandbox.home / made) as archive:
        names = {os.path.basename(name).split("-")[0] for name in archive.getnames()}
    assert names >= {"strixd", "strix", "pip", "cryptography", "cffi", "pyghostty", "regex"}
