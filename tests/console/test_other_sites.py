"""In a real browser, another site's page can neither read nor write a daemon that has no tokens."""

import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.processes import PATIENCE_S

pytestmark = pytest.mark.xdist_group("console")

REGISTER = json.dumps({"type": "register_agent", "agent": "a1", "resources": "cpus:1"})
WRITE = {"method": "POST", "headers": {"content-type": "application/json"}, "body": REGISTER}
FETCH = "([url, options]) => fetch(url, options).then(reply => reply.status, () => 'blocked')"


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_S * 1000)
        yield context.new_page()


@pytest.fixture
def other_site(tmp_path):
    """The port of a server that has an empty page."""
    (tmp_path / "index.html").write_text("<!doctype html>")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server.server_port
        server.shutdown()


def test_the_daemons_own_page_can_write(daemon, page):
    page.goto(daemon.url)
    assert page.evaluate(FETCH, ["/v1/requests", WRITE]) == 200


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"], ids=["another site", "another port"])
def test_a_page_from_elsewhere_can_neither_read_nor_write(daemon, page, other_site, host):
    state, requests = f"{daemon.url}/v1/state", f"{daemon.url}/v1/requests"
    page.goto(f"http://{host}:{other_site}/")
    assert page.evaluate(FETCH, [state, {}]) == page.evaluate(FETCH, [requests, WRITE]) == "blocked"
    # The browser sends these without asking first, and only hides the answer from the page.
    for url, options in ((state, {}), (requests, WRITE)):
        with page.expect_response(url) as answer:
            page.evaluate(FETCH, [url, options | {"mode": "no-cors"}])
        assert answer.value.status == 403
    assert daemon.get("/healthz")["position"] == 0


def test_a_name_that_is_pointed_at_loopback_gets_nothing(daemon, page):
    # Chromium itself resolves every name below `localhost` to loopback, as a rebound name would be.
    assert page.goto(daemon.url.replace("127.0.0.1", "other.localhost")).status == 403
    assert page.evaluate(FETCH, ["/v1/state", {}]) == page.evaluate(FETCH, ["/v1/requests", WRITE]) == 403
    assert daemon.get("/healthz")["position"] == 0
