"""Stands between a client and a real daemon, and loses or changes what passes."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Relay(ThreadingHTTPServer):
    """Each POST takes the next step of `script`, and once that runs out is passed on to the daemon."""

    def __init__(self, daemon, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target, self.script, self.seen = daemon, iter(script), []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append(self)
        self.at = time.monotonic()
        next(self.server.script, _Handler.pass_on)(self)

    def do_GET(self):
        self.server.seen.append(self)
        self.answer(200, self.server.target.request("GET", self.path).data)

    def forward(self):
        return self.server.target.request(
            "POST", self.path, body=self.body, headers={"content-type": "application/json"}
        )

    def pass_on(self):
        response = self.forward()
        self.answer(response.status, response.data)

    def answer(self, status, data, **headers):
        self.send_response(status)
        for name, value in {"content-type": "application/json", "content-length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def fail(status, code, headers={}, **fields):  # noqa: B006
    reply = json.dumps({"ok": False, "code": code, "message": f"It is {code}.", **fields}).encode()
    return lambda handler: handler.answer(status, reply, **headers)


lose_the_reply = _Handler.forward
