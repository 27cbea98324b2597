"""Each audit command as it is run: on a copy of a store, through a daemon, and on a terminal."""

import os
import pty
import select
import shutil
import subprocess
import sys

import pytest

from tests.support.processes import DATA, PATIENCE_S

SAMPLE = DATA / "format-1" / "ledger.sqlite"
QUESTIONS = [
    (["state", "--role", "db", "--at", "9"], "/v1/roles/db?at=9", "t1 a1 db f1"),
    (["diff", "10", "26"], "/v1/diff?from=10&to=26", "+ attributes rack:r1;os:22.10;slots:[1-4] + earlier id a1"),
    (["why", "n1", "cpu", "--at", "24"], "/v1/why/n1?resource=cpu&at=24", "6 allocated, 0 free, 2 OVERCOMMITTED 6 p1"),
    (["fit", "disk:700", "--at", "9"], "/v1/fit?resources=disk:700&at=9", "reserved for db. a1 (600 MiB usable)"),
    (["usage", "--to", "25", "--by", "agent"], "/v1/usage?to=25&by=agent", "n1 cpu 0.005 -"),
    (["findings", "--all"], "/v1/findings/history", "overcommitted on n1: cleared Opened 2025-03-01 09:00:21 UTC"),
]


def test_each_question_has_one_answer_in_words_in_json_and_over_http(store, cli, start_daemon, tmp_path):
    shutil.copy(SAMPLE, store)
    daemon = start_daemon(store=shutil.copy(SAMPLE, tmp_path / "served.db"))
    for arguments, route, words in QUESTIONS:
        text = cli(*arguments).out
        assert words in " ".join(text.split())
        assert cli(*arguments, "--url", daemon.url).out == text
        assert cli(*arguments, "--json").json == daemon.get(route)
    newest = cli("log", "--volume", "v1", "--reverse", "--limit", "2", "--json").json["entries"]
    assert newest == daemon.get("/v1/events?volume=v1&order=newest&limit=2")["entries"]
    assert [entry["position"] for entry in newest] == [14, 13]
    assert store.read_bytes() == SAMPLE.read_bytes()


@pytest.mark.parametrize(
    "arguments", [["diff", "0"], ["why", "a\x1b[2J"], ["fit", "cpus:9"], ["state", "--role", "db"]]
)
def test_no_escape_in_a_name_reaches_the_terminal(ledger, cli, arguments):
    ledger.do("register_agent", agent="a\x1b[2J", resources="cpus:4")
    ledger.do("allocate", allocation="t\x07", agent="a\x1b[2J", resources="cpus:1", role="db", reason="\x1b]0;x\x07")
    text = cli(*arguments).out
    assert "a\\x1b[2J" in text
    assert text.replace("\n", "").isprintable()


def test_long_work_shows_its_progress_on_a_terminal():
    work = "from ledger.cli.progress import progress_bar\nwith progress_bar('Verifying') as tell: tell(1, 4); input()"
    ours, theirs = pty.openpty()
    environment = {"TERM": "xterm", "COLUMNS": "80"}
    with subprocess.Popen(
        [sys.executable, "-c", work], stdin=subprocess.PIPE, stderr=theirs, env=environment
    ) as process:
        shown = b""
        while b"25%" not in shown and select.select([ours], [], [], PATIENCE_S)[0]:
            shown += os.read(ours, 4096)
        process.communicate(b"\n")
    os.close(ours), os.close(theirs)
    assert (b"Verifying" in shown, b"25%" in shown, process.returncode) == (True, True, 0)
