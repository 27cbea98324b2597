"""The HTTP contract, as requests and the replies that they must get."""

import json
from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from ledger.client import Client
from tests.http.wire import exchange, post_head

pytestmark = pytest.mark.xdist_group("http-contract")

JSON = {"content-type": "application/json"}
PROBE = '{"type": "allocate", "allocation": "t", "agent": "a1", "resources": "cpus:1", "dry_run": true}'


@pytest.mark.parametrize(
    ("body", "headers", "status", "code"),
    [
        (PROBE, JSON, 200, None),
        ("\ufeff" + PROBE + "\r\n", {"content-type": "Application/JSON; charset=utf-8"}, 200, None),
        (f'{{"requests": [{PROBE.replace("true", "false")}], "dry_run": true}}', JSON, 200, None),
        ("", JSON, 400, "malformed"),
        ("[]", JSON, 400, "malformed"),
        (PROBE[:-1], JSON, 400, "malformed"),
        (PROBE.replace("dry_run", "dryrun"), JSON, 400, "malformed"),
        (PROBE.replace("cpus:1", "cpus:one"), JSON, 400, "malformed"),
        (PROBE.replace('"t"', '"\\ud800"'), JSON, 400, "malformed"),
        (PROBE.replace("{", '{"time": "2024-01-01T00:00:00Z", '), JSON, 400, "malformed"),
        (PROBE.replace("a1", "a9"), JSON, 404, "unknown_agent"),
        ('{"type": "release", "allocation": "none"}', JSON, 404, "unknown_allocation"),
        (PROBE.replace("cpus:1", "cpus:4.001"), JSON, 409, "insufficient_resources"),
        (PROBE, {}, 415, "not_json"),
        (PROBE, {"content-type": "text/plain"}, 415, "not_json"),
        (PROBE, {"content-type": "text/plain; application/json"}, 415, "not_json"),
        (PROBE, {"content-type": "application/x-www-form-urlencoded"}, 415, "not_json"),
        (PROBE, {**JSON, "resledger-owner-key": "of another store"}, 503, "unavailable"),
    ],
)
def test_a_request_gets_its_status_and_a_reply(shared, body, headers, status, code):
    response = shared.request("POST", "/v1/requests", body=body.encode(), headers=headers)
    reply = response.json()
    assert (response.status, reply["ok"], reply.get("code")) == (status, code is None, code)
    assert response.headers["content-type"] == "application/json"
    assert response.headers.get("retry-after") == ("1" if status == 503 else None)
    assert code is None or (reply["message"] and isinstance(reply["violations"], list))


@pytest.mark.parametrize(
    ("path", "status", "code"),
    [
        ("/v1/state", 200, None),
        ("/v1/state?at=0", 200, None),
        ("/v1/agents/a1", 200, None),
        ("/v1/agents/a1?at=1", 200, None),
        ("/v1/findings?at=0s+ago", 200, None),
        ("/v1/allocations?agent=a1&role=db&framework=f", 200, None),
        ("/v1/events?after=0&limit=1", 200, None),
        ("/v1/agents/a1?at=0", 404, "unknown_agent"),
        ("/v1/agents/a9", 404, "unknown_agent"),
        ("/v1/agents/%FF", 404, "unknown_agent"),
        ("/v1/agents/a1%0A", 404, "unknown_agent"),
        ("/v1/agents/", 400, "malformed"),
        ("/v1/agents/a1?agent=a2", 400, "malformed"),
        ("/v1/state?at=soon", 400, "malformed"),
        ("/v1/state?at=0&at=1", 400, "malformed"),
        ("/v1/state?when=0", 400, "malformed"),
        ("/v1/events?after=-1", 400, "malformed"),
        ("/v1/state?at=999999", 409, "future"),
        ("/v1/state/", 404, "not_found"),
        ("/v2/state", 404, "not_found"),
        ("/v1/requests", 405, "method_not_allowed"),
    ],
)
def test_a_read_gets_its_status(shared, path, status, code):
    assert shared.get(path, status).get("code") == code


def test_a_wrong_method_is_told_the_right_ones(shared):
    assert shared.request("DELETE", "/v1/state").headers["allow"] == "GET, HEAD"
    assert shared.request("HEAD", "/v1/state").status == 200


def test_a_read_can_ask_not_to_be_answered_from_before_a_position(shared):
    def code(position, status):
        return shared.get("/v1/state", status, headers={"resledger-min-position": position}).get("code")

    assert [code("1", 200), code("999999", 503), code("soon", 400)] == [None, "unavailable", "malformed"]


@pytest.mark.parametrize("name", ["rack/1", "/", "..", "a b", "a%2Fb", "a?b#c", "line\nbreak", "ü✓", "a+b", "x/at"])
def test_any_agent_id_can_be_read_back_by_its_path(shared, name):
    shared.post({"type": "register_agent", "agent": name, "resources": ""})
    path = quote(name, safe="").replace(".", "%2E")
    assert [agent["id"] for agent in shared.get(f"/v1/agents/{path}")["agents"]] == [name]
    with Client(shared.url) as client:
        assert client.state(name).agents[0].id == name


def test_health_and_readiness_give_the_position(shared):
    position = shared.get("/v1/state")["position"]
    assert shared.get("/healthz") == shared.get("/readyz") == {"ok": True, "position": position}


def test_metrics_count_replies_by_code_and_give_the_size_of_the_store(shared):
    def samples():
        families = text_string_to_metric_families(shared.request("GET", "/metrics").data.decode())
        return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}

    before = samples()
    shared.post(json.loads(PROBE))
    shared.post({"type": "nothing"}, 400)
    after = samples()
    for code in ("ok", "malformed"):
        assert after["resledger_requests_total", code] == before.get(("resledger_requests_total", code), 0) + 1
    assert after["resledger_store_size_bytes",] > 0
    assert after["resledger_requests_total", "overloaded"] == after["resledger_commit_failing",] == 0


def test_a_body_may_come_in_chunks_or_with_zeros_before_its_length(shared):
    chunks = b"".join(b"%x\r\n%b\r\n" % (len(part), part.encode()) for part in (PROBE[:9], PROBE[9:], ""))
    assert exchange(shared, post_head(None) + chunks) == (200, None)
    assert exchange(shared, post_head("0" * 5_000 + str(len(PROBE))) + PROBE.encode()) == (200, None)


def test_an_offer_to_upgrade_to_http_2_is_passed_over(shared):
    """Java's HttpClient and `curl --http2` make it with every request."""
    offer = "connection: Upgrade, HTTP2-Settings\r\nupgrade: h2c\r\nhttp2-settings: AAMAAABkAAQCAAAAAAIAAAAA\r\n"
    assert exchange(shared, post_head(len(PROBE), more=offer) + PROBE.encode()) == (200, None)


@pytest.mark.parametrize(
    "data",
    [
        b"hello\r\n\r\n",
        post_head("ten"),
        post_head(None) + b"zz\r\n",
        b"GET /\xff HTTP/1.1\r\n\r\n",
        b"CONNECT localhost:1 HTTP/1.1\r\n\r\n",
    ],
)
def test_what_is_not_http_gets_a_reply_too(shared, data):
    assert exchange(shared, data) == (400, "malformed")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:9"}, 200),
        ({"host": "[::1]:7050"}, 200),
        ({"host": "LEDGER.test"}, 200),
        ({"host": "localhost:7050", "origin": "http://localhost:7050", "sec-fetch-site": "same-origin"}, 200),
        ({"host": "other.test:7050"}, 403),
        ({"host": "other.test:7050", "origin": "http://other.test:7050"}, 403),
        ({"host": "localhost.other.test"}, 403),
        ({"host": "127.0.0.1.other.test"}, 403),
        ({"host": "[::1"}, 403),
        ({"origin": "https://other.test"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "localhost:7050", "origin": "http://localhost:8080"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
    ],
)
def test_without_tokens_another_sites_page_can_neither_read_nor_write(shared, headers, status):
    before = shared.get("/healthz")["position"]
    shared.post({"type": "register_framework", "framework": "f", "roles": []}, status, headers=headers)
    assert shared.get("/healthz")["position"] == before + (status == 200)
    response = shared.request("GET", "/v1/state", headers=headers)
    assert response.status == status
    assert not [name for name in response.headers if name.lower().startswith("access-control")]


def test_a_link_from_another_site_still_opens_a_public_page(shared):
    assert shared.get("/openapi.json", headers={"sec-fetch-site": "cross-site"})["openapi"] == "3.1.0"
