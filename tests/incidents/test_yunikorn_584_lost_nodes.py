"""YUNIKORN-584: a restarted scheduler dropped each node that held an allocation of an application it had forgotten.

This is the ledger's half: it must not do the same. The drift tests show the other half.
"""

import signal


def test_after_a_restart_every_agent_and_allocation_is_there_known_framework_or_not(start_daemon):
    daemon = start_daemon()
    daemon.post({"type": "register_framework", "framework": "spark", "roles": ["batch"]})
    for n in range(10):
        daemon.post({"type": "register_agent", "agent": f"n{n}", "resources": "cpus:4"})
    for n in range(1, 10):
        executor = {"allocation": f"executor-{n}", "agent": f"n{n}", "resources": "cpus:1", "framework": "spark"}
        daemon.post({"type": "allocate", **executor})
    daemon.post({"type": "remove_framework", "framework": "spark"})
    before = daemon.get("/v1/state")

    daemon.stop(signal.SIGKILL)
    daemon = start_daemon()

    assert daemon.get("/v1/state") == before
    assert len(before["agents"]) == 10
    orphans = daemon.get("/v1/allocations?framework=spark")["allocations"]
    assert [(each["id"], each["agent"], each["role"]) for each in orphans] == [
        (f"executor-{n}", f"n{n}", "batch") for n in range(1, 10)
    ]
    daemon.post({"type": "release", "allocation": "executor-1"})
