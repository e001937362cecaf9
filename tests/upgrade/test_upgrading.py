"""The release is in use, and is upgraded one part at a time. Nothing may be lost on the way."""

import json

import pytest

from strixcore import __version__ as NEW  # noqa: N812
from tests.support.deployment import Deployment
from tests.support.released import VERSION as OLD
from tests.support.sandbox import BIN

pytestmark = [pytest.mark.long, pytest.mark.timeout(400)]


def restart_hub(site, programs):
    site.hub.use(programs)
    assert site.hub.json("hub", "restart")["version"] == NEW


def test_the_hub_first_then_its_nodes_by_nodes_update_then_the_relay(released, tmp_path):
    with Deployment(tmp_path, released) as site:
        restart_hub(site, BIN)
        site.await_versions(hub=NEW, web=OLD, mail=OLD)
        site.check()

        site.hub.strix("nodes", "update", "--all", timeout=300)
        site.await_versions(hub=NEW, web=NEW, mail=NEW)
        site.check()

        site.restart_relay(BIN)
        site.check()
        site.finish()


def test_the_nodes_first_by_their_own_updater_then_the_relay_then_the_hub(
    released, releases, tmp_path
):
    with Deployment(tmp_path, released) as site:
        for node, source in ((site.web, releases.bundle), (site.mail, releases.wheel)):
            updated = json.loads(node.strixd("update", "--json", "--from", source).stdout)
            assert (updated["installed"], updated["restarted"]) == (OLD, True)
        site.await_versions(hub=OLD, web=NEW, mail=NEW)
        site.check()

        site.restart_relay(BIN)
        site.check()

        restart_hub(site, BIN)
        site.await_versions(hub=NEW, web=NEW, mail=NEW)
        site.check()
        site.finish()


def test_pip_replaces_the_files_under_running_daemons_and_keepers(released, releases, tmp_path):
    installation = released.copy(tmp_path / "env")
    with Deployment(tmp_path, installation) as site:
        installation.upgrade(releases.wheel)
        assert site.hub.strix("--version").stdout == f"strix {NEW}\n"
        site.await_versions(hub=OLD, web=OLD, mail=OLD)
        assert "`strix hub restart`" in site.hub.strix("hub", "status").stderr
        assert "run `strix hub restart`" in site.hub.strix("events", status=1).stderr
        assert "`strixd service restart`" in site.web.strixd("status").stderr
        # Only a restart lets them start new work: they would load parts of the new version for it.
        site.check_old_work()
        for work in site.work:
            work.check_a_run_is_truthful()
        # The old daemons have logged those refusals as faults. The new ones must log none.
        for log in tmp_path.glob("*/.strix/*.log"):
            log.write_text("")

        # The released README's last step of an install.
        assert "Restarted the hub" in site.hub.strix("install").stderr
        assert "Restarted" not in site.hub.strix("install").stderr
        site.web.strixd("service", "restart")
        site.mail.strixd("stop")  # The hub's next ssh starts it.
        site.await_versions(hub=NEW, web=NEW, mail=NEW)
        site.restart_relay(installation.bin)
        site.check()
        site.finish()
