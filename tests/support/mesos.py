"""Mesos's JSON for tests, and a stand-in for a master that speaks its wire format on loopback.

The stand-in is not Mesos: it serves the state that a test gives it, and checks calls as a master does.
"""

import base64
import json
import queue
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ledger.sources.mesos.importing import read_document
from tests.support.resources import scalar

CAPACITY = [scalar("cpus", 8), scalar("mem", 8192), scalar("disk", 1000)]


def labels(**pairs):
    return {"labels": [{"key": key, "value": value} for key, value in pairs.items()]}


def agent_info(name, hostname=None, resources=CAPACITY, port=5051, **more):
    return {"id": {"value": name}, "hostname": hostname or f"host-{name}", "port": port, "resources": resources, **more}


def agent(name, *held, hostname=None, port=5051, allocated=(), **more):
    """`held` are scalar reservations and volumes, cut out of `CAPACITY`."""
    free = [
        scalar(
            each["name"], each["scalar"]["value"] - sum(h["scalar"]["value"] for h in held if h["name"] == each["name"])
        )
        for each in CAPACITY
    ]
    listed = {"agent_info": agent_info(name, hostname, port=port), "active": True, "total_resources": [*free, *held]}
    return {**listed, **({"allocated_resources": list(allocated)} if allocated else {}), **more}


def framework(name, *roles):
    info = {"id": {"value": name}, "name": "marathon", "roles": list(roles), "capabilities": [{"type": "MULTI_ROLE"}]}
    return {"framework_info": info, "active": True}


def task(name, on, *resources, by="F1", state="TASK_RUNNING", at=None):
    ids = {"task_id": {"value": name}, "framework_id": {"value": by}, "agent_id": {"value": on}}
    statuses = {"statuses": [{"state": state, "timestamp": at}]} if at else {}
    return {"name": name, **ids, "state": state, "resources": list(resources), **statuses}


def state(*agents, frameworks=(), tasks=(), recovered=(), completed=(), unreachable=()):
    """The inside of a GET_STATE reply. As from Mesos, empty lists are left out."""
    parts = {
        "get_agents": {"agents": agents, "recovered_agents": recovered},
        "get_frameworks": {"frameworks": frameworks},
        "get_tasks": {"tasks": tasks, "completed_tasks": completed, "unreachable_tasks": unreachable},
        "get_executors": {},
    }
    return {call: {key: list(items) for key, items in lists.items() if items} for call, lists in parts.items()}


def get_state(*agents, **more):
    return {"type": "GET_STATE", "get_state": state(*agents, **more)}


def get_agents(*agents):
    return {"type": "GET_AGENTS", "get_agents": {"agents": list(agents)}}


def event(kind, **body):
    return {"type": kind, kind.lower(): body}


def task_updated(name, to, by="F1"):
    return event("TASK_UPDATED", framework_id={"value": by}, status={"task_id": {"value": name}}, state=to)


def record(message):
    data = json.dumps(message, ensure_ascii=False).encode()
    return b"%d\n%s" % (len(data), data)


def load(ledger, *messages, complete=True):
    """Imports documents, or the events of a stream, in process."""
    reply = ledger.observe(read_document("\n".join(map(json.dumps, messages)).encode(), complete=complete))
    assert reply["ok"], reply
    return reply


class Master:
    """Set `state`, `leader` (to redirect), `status` (to fail), `credentials` or `cluster` at any time."""

    def __init__(self, initial=None, heartbeat_s=15, tls=None):
        self.state = initial or state()
        self.leader = self.status = self.credentials = self.cluster = None
        self.heartbeat_s = heartbeat_s
        self.calls = []
        self.subscribers = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.master = self
        if tls is not None:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http{'s' if tls else ''}://{self.address}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def emit(self, *events):
        """The stand-in sends no heartbeat by itself after the first."""
        for subscriber in self.subscribers:
            for each in events:
                subscriber.put(each)

    def close(self):
        self.status = 503
        self.emit(None)
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        master = self.server.master
        call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["type"]
        expected = master.credentials and "Basic " + base64.b64encode(master.credentials.encode()).decode()
        if expected and self.headers["Authorization"] != expected:
            self._answer(401)
        elif master.leader is not None:
            self._answer(307, Location=f"//{master.leader.address}{self.path}")
        elif master.status or self.path != "/api/v1":
            self._answer(master.status or 404)
        elif self.headers["Content-Type"] != "application/json":
            self._answer(415)
        elif call == "SUBSCRIBE":
            with suppress(OSError):
                self._stream(master)
        else:
            flags = {"flags": [{"name": "cluster", "value": master.cluster}] if master.cluster else []}
            body = {"GET_STATE": master.state, "GET_FLAGS": flags}[call]
            master.calls.append(call)
            self._answer(200, json.dumps({"type": call, call.lower(): body}).encode())

    def _answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, master):
        self.close_connection = True
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        events = queue.Queue()
        events.put(event("SUBSCRIBED", get_state=master.state, heartbeat_interval_seconds=master.heartbeat_s))
        events.put({"type": "HEARTBEAT"})
        master.subscribers.append(events)
        while (message := events.get()) is not None:
            data = record(message)
            # A chunk's edge means nothing, so put one inside the length.
            for chunk in (data[:1], data[1:]):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def log_message(self, *_):
        pass
