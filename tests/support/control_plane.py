"""A real etcd, kube-apiserver and kube-scheduler on loopback, with no kubelet and no controllers."""

import json
import os
import secrets
import shutil
import signal
import subprocess
from contextlib import ExitStack

import urllib3

from ledger.sources.kubernetes.facts import KINDS
from tests.support.ports import reserved_port
from tests.support.processes import PATIENCE_S, ROOT, eventually

_PATH = os.pathsep.join([str(ROOT / ".tools" / "kubernetes" / "bin"), os.environ.get("PATH", "")])
PROGRAMS = {
    name: shutil.which(name, path=_PATH) for name in ("etcd", "kube-apiserver", "kube-scheduler", "kubectl", "openssl")
}


def write_kubeconfig(path, server, user, authority=None):
    cluster = {"server": server, **({"certificate-authority": str(authority)} if authority else {})}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }
    path.with_suffix(".new").write_text(json.dumps(config))
    return path.with_suffix(".new").replace(path)


class ControlPlane:
    def __init__(self, folder):
        self.folder = folder
        self._processes = {}
        self._held = ExitStack()
        self._etcd_port, self._peer_port, self.port = (self._held.enter_context(reserved_port()) for _ in range(3))
        self.url = f"https://127.0.0.1:{self.port}"
        self.certificate, self._key, self._token = folder / "cert.pem", folder / "key.pem", secrets.token_hex()

    def start(self):
        subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        files = ["-keyout", self._key, "-out", self.certificate]
        self._run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", *subject, *files)
        (self.folder / "tokens.csv").write_text(f"{self._token},admin,1,system:masters\n")
        self.admin = self.kubeconfig(self.folder / "admin.json", self._token)
        headers = {"Authorization": f"Bearer {self._token}"}
        self._http = urllib3.PoolManager(ca_certs=self.certificate, headers=headers, retries=False, timeout=PATIENCE_S)
        client, peer = f"http://127.0.0.1:{self._etcd_port}", f"http://127.0.0.1:{self._peer_port}"
        self._spawn(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        self.start_api_server()
        self.start_scheduler()

    def start_scheduler(self):
        self._spawn("kube-scheduler", f"--kubeconfig={self.admin}", "--leader-elect=false", "--secure-port=0")

    def start_api_server(self):
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            f"--secure-port={self.port}",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self._key}",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            f"--service-account-key-file={self._key}",
            f"--service-account-signing-key-file={self._key}",
            f"--service-account-issuer={self.url}",
            "--authorization-mode=RBAC",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.77.0.0/24",
            # Each of these waits for a controller, and none runs here.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
        )
        eventually(self._is_ready, 2 * PATIENCE_S)

    def _is_ready(self):
        assert self._processes["kube-apiserver"].poll() is None, (self.folder / "kube-apiserver.log").read_text()
        try:
            paths = ("/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system")
            return all(self._http.request("GET", self.url + path).status == 200 for path in paths)
        except urllib3.exceptions.HTTPError:
            return False

    def _spawn(self, program, *arguments):
        with (self.folder / f"{program}.log").open("ab") as log:
            self._processes[program] = subprocess.Popen([PROGRAMS[program], *arguments], stdout=log, stderr=log)

    def _run(self, program, *arguments):
        done = subprocess.run([PROGRAMS[program], *arguments], capture_output=True, text=True, timeout=PATIENCE_S)
        assert done.returncode == 0, done.stderr
        return done

    def signal(self, program, number):
        self._processes[program].send_signal(number)

    def kill(self, program):
        self.signal(program, signal.SIGKILL)
        self._processes.pop(program).wait(PATIENCE_S)

    def close(self):
        for program in reversed(list(self._processes)):
            self.kill(program)
        self._held.close()

    def kubeconfig(self, path, token):
        return write_kubeconfig(path, self.url, {"token": token}, self.certificate)

    def kubectl(self, *arguments):
        return self._run("kubectl", f"--kubeconfig={self.admin}", f"--cache-dir={self.folder / 'cache'}", *arguments)

    def call(self, method, path, body=None):
        kind = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        headers = {**self._http.headers, "Content-Type": kind}
        response = self._http.request(method, self.url + path, body=body and json.dumps(body), headers=headers)
        assert response.status < 300, response.data
        return response.json()

    def path(self, kind, name=""):
        collection = KINDS[kind].path
        if kind in ("Pod", "PersistentVolumeClaim"):
            collection = collection.replace("/v1/", "/v1/namespaces/default/")
        return f"{collection}/{name}".rstrip("/")

    def create(self, item):
        metadata = {field: value for field, value in item["metadata"].items() if field != "uid"}
        return self.call("POST", self.path(item["kind"]), item | {"metadata": metadata})

    def delete(self, kind, name=""):
        self.call("DELETE", self.path(kind, name), {"gracePeriodSeconds": 0})

    def items(self, kind):
        return self.call("GET", KINDS[kind].path)["items"]
