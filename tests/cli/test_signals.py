"""Ctrl-C, SIGTERM and SIGHUP end any command at any moment: tidied up, with no traceback, and by that signal."""

import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import PATIENCE_S, RESLEDGER, environment, eventually

pytestmark = pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name
)


def start(*arguments, **env):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([RESLEDGER, *map(str, arguments)], env=environment(**env), text=True, **pipes)


def end(process, number):
    """Its status and standard error. Its input stays open, so that only the signal can end it."""
    process.send_signal(number)
    return process.wait(PATIENCE_S), process.stderr.read()


def end_when_blocked(process, number):
    """Python heeds a signal that comes in the instant before a blocking call only when that call returns."""
    stat = Path(f"/proc/{process.pid}/stat")
    eventually(lambda: not stat.exists() or stat.read_text().rpartition(") ")[2].startswith("S"))
    return end(process, number)


def test_a_signal_during_the_imports_prints_nothing(tmp_path, number):
    (tmp_path / "click.py").write_text("print('importing', flush=True)\ninput()")
    with start("--help", PYTHONPATH=str(tmp_path)) as process:
        assert process.stdout.readline() == "importing\n"
        assert end_when_blocked(process, number) == (-number, "")


def test_apply_says_how_far_it_got(store, number):
    with start("apply", "-", "--store", store) as process:
        print('{"type": "register_agent", "agent": "a1", "resources": ""}', file=process.stdin, flush=True)
        assert "Done (position 1)" in process.stdout.readline()
        status, said = end_when_blocked(process, number)
    assert status == -number
    assert "No line after 1 was applied" in said


def test_export_leaves_no_partial_file(tmp_path, number):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with start("export", tmp_path / "out", "--url", url) as process, silent.accept()[0]:
            assert len(list(tmp_path.iterdir())) == 1
            assert end_when_blocked(process, number) == (-number, "")
    assert list(tmp_path.iterdir()) == []


def test_the_demo_removes_a_store_that_it_is_still_writing(tmp_path, number):
    with start("demo", "--listen", "127.0.0.1:0", TMPDIR=str(tmp_path)) as process:
        eventually(lambda: list(tmp_path.glob("*/demo.db")))
        assert "Traceback" not in end(process, number)[1]
    assert list(tmp_path.iterdir()) == []


def test_a_daemon_that_has_just_said_that_it_listens_stops_cleanly(store, number):
    with start("serve", "--listen", "127.0.0.1:0", "--store", store) as process:
        assert '"listening"' in process.stderr.readline()
        status, said = end(process, number)
    assert status == 0
    assert '"stopped"' in said


def test_a_demo_that_has_just_given_its_address_stops_cleanly(number):
    with start("demo", "--json", "--listen", "127.0.0.1:0") as process:
        assert '"url"' in process.stdout.readline()
        assert end(process, number)[0] == 0
