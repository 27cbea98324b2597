"""A set-up that cannot work says why, and the documented one for auditors does work."""

import re

import pytest

from tests.support.postgres import PASSWORD, USER, sql
from tests.support.processes import ROOT, Cli, eventually

pytestmark = pytest.mark.xdist_group("postgres")

REGISTER = {"type": "register_agent", "agent": "a1", "resources": "cpus:1"}


def test_two_daemons_that_advertise_one_address_are_told_so(start_daemon):
    leader = start_daemon()
    copy = start_daemon("--advertise", leader.url)
    assert "give each its own --advertise" in copy.post(REGISTER, status=503)["message"]
    assert len(copy.logged("no_leader")) == 1


def test_a_missing_synchronous_standby_is_named(own_server, start_daemon):
    daemon = start_daemon(store=own_server.new_database())
    with own_server.synchronous_standby() as standby:
        standby.stop()
        daemon.post(REGISTER, status=503)
        assert "synchronous standby" in eventually(lambda: daemon.logged("no_leader"))[0]["reason"]
        assert "synchronous standby" in daemon.post(REGISTER, status=503)["message"]


def test_readiness_does_not_name_the_database_to_anyone_who_asks(own_server, start_daemon):
    daemon = start_daemon(store=own_server.new_database())
    own_server.stop()
    eventually(lambda: daemon.request("GET", "/readyz").status == 503)
    assert daemon.get("/readyz", 503)["message"] == "The daemon cannot follow the log. Its own output says why."


def test_the_documented_read_only_role_can_audit_and_no_more(postgres, store, cli):
    cli.apply(REGISTER)
    postgres.admin(f"CREATE ROLE auditor LOGIN PASSWORD '{PASSWORD}'")
    for grant in re.findall(r"GRANT .*;", (ROOT / "docs" / "operations.md").read_text()):
        sql(store, grant)
    auditor = Cli(store.replace(f"//{USER}:", "//auditor:"))
    assert auditor("verify", "--json").json["position"] == auditor("state", "--json").json["position"] == 1
    assert "permission denied" in auditor("agent", "remove", "a1", status=3).err
