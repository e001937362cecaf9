"""A machine behind NAT joins by the manual's steps, with no route between it and the hub."""

import re
import subprocess

from tests.support.conditions import eventually, need
from tests.support.fleet import QUICK_LINKS, Fleet
from tests.support.namespaces import CENTRE, Star
from tests.support.relay import Relay

EMAIL = "me@example.com"


def test_hub_and_node_meet_only_at_the_relay_and_outlast_a_partition(tmp_path):
    with (
        Star() as star,
        Relay(tmp_path / "relay", host=CENTRE, prefix=star.centre.prefix) as relay,
        Fleet(tmp_path, env=QUICK_LINKS) as fleet,
    ):
        hub, web = fleet.hub, fleet.new_node("web")
        home, office = star.spoke(), star.spoke()
        home.hold(hub)
        office.hold(web)
        for one, other in ((home, office), (office, home)):
            route = [*one.prefix, need("ip"), "route", "get", other.address]
            assert "unreachable" in subprocess.run(route, capture_output=True, text=True).stderr

        hub.strix("account", "login", "--relay", relay.url, "--email", EMAIL)
        hub.strix("account", "login", "--email", EMAIL, "--code", relay.code_for(EMAIL))
        web.strixd("--init", "--relay", relay.url, "--no-service", "--no-copy", "--no-account")
        web.strixd("login", "--email", EMAIL)
        web.strixd("login", "--email", EMAIL, "--code", relay.code_for(EMAIL))
        strixd = web.popen("strixd", "run", stderr=subprocess.DEVNULL)
        with hub.popen("strix", "nodes", "add", "web", stdout=subprocess.PIPE, text=True) as adding:
            shown = (re.search(r"strixd (pair .*)", line) for line in adding.stdout)
            web.strixd(*next(filter(None, shown))[1].split())
            web.node_id = re.search(r"web \((\w+)\)", adding.stdout.read())[1]
        fleet.await_online(web)

        address = hub.strix("run", "--node", "web", "--", need("ip"), "-br", "address").stdout
        assert office.address in address

        job = "until [ -e go ]; do sleep 0.02; done; seq 20000; touch done"
        hub.strix("sessions", "spawn", "--node", "web", "--name", "job", "--cmd", job)
        with office.partitioned():
            (web.home / "go").touch()
            eventually((web.home / "done").exists)
            fleet.await_online(web, False)
        with hub.library() as library:
            session = library.session("job")
            assert session.wait().exit_code == 0
            assert session.text().split() == [str(number + 1) for number in range(20_000)]

        strixd.terminate()
        assert strixd.wait() == 0
