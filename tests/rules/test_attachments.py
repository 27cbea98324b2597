"""Which attach limit is in force, and what holds a slot."""


def limit(ledger, value, source, agent=None):
    ledger.do("set_attach_limit", driver="ebs", limit=value, source=source, agent=agent)


def slot(name, **more):
    return {"agent": "a1", "driver": "ebs", "volume": name, **more}


def in_force(ledger):
    return ledger.agent("a1")["attachments"]["ebs"]["limit"]


def test_the_lowest_source_is_in_force_and_an_agents_own_replaces_the_clusters(ledger):
    limit(ledger, 10, "platform")
    limit(ledger, 25, "reported", "a1")
    assert in_force(ledger) == 10
    limit(ledger, 40, "platform", "a1")
    assert in_force(ledger) == 25
    limit(ledger, None, "platform", "a1")
    assert in_force(ledger) == 10


def test_no_limit_means_any_number_and_zero_means_none(ledger):
    for number in range(200):
        ledger.do("attach_volume", **slot(f"v{number}"))
    assert in_force(ledger) is None
    ledger.do("set_attach_limit", driver="nfs", limit=0, source="reported")
    ledger.refused("attach_limit_reached", "attach_volume", **slot("v0", driver="nfs"))


def test_a_limit_lowered_under_use_is_a_finding_until_enough_is_detached(ledger):
    for name in "abc":
        ledger.do("attach_volume", **slot(name))
    limit(ledger, 1, "reported")
    [opened] = ledger.findings()
    assert (opened["code"], opened["evidence"]["excess"]) == ("attach_limit_exceeded", 2)
    ledger.do("attach_volume", **slot("a"))

    ledger.do("detach_volume", **slot("a"))
    [updated] = ledger.findings()
    assert (updated["id"], updated["since"], updated["evidence"]["excess"]) == (opened["id"], opened["since"], 1)

    ledger.do("detach_volume", **slot("b"))
    assert ledger.findings() == []
    assert ledger.findings(at=opened["position"]) == [opened]


def test_a_cluster_wide_conflict_is_one_finding_not_one_an_agent(ledger):
    ledger.do("register_agent", agent="a2", resources="")
    limit(ledger, 100, "configured")
    limit(ledger, 16, "platform")
    assert [(each["code"], each["agent"]) for each in ledger.findings()] == [("limit_above_platform", None)]


def test_only_a_holder_can_end_its_hold(ledger):
    ledger.do("allocate", allocation="t1", agent="a1", resources="cpus:1")
    ledger.do("attach_volume", **slot("v", allocation="t1"))
    ledger.refused("volume_in_use", "detach_volume", **slot("v"))
    ledger.refused("unknown_attachment", "detach_volume", **slot("v", allocation="t2"))
    ledger.refused("unknown_attachment", "detach_volume", **slot("w"))
    ledger.do("detach_volume", **slot("v", allocation="t1"))
    assert ledger.agent("a1")["attachments"] == {}


def test_a_holder_must_be_live_on_that_agent(ledger):
    ledger.do("register_agent", agent="a2", resources="cpus:1")
    ledger.do("allocate", allocation="t1", agent="a2", resources="cpus:1")
    ledger.refused("invalid_operation", "attach_volume", **slot("v", allocation="t1"))
    ledger.refused("unknown_allocation", "attach_volume", **slot("v", allocation="t2"))
