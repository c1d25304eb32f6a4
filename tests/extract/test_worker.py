import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from backscroll.errors import BackscrollError, Unreadable
from backscroll.extract import extractor as extractor_module
from tests.support import documents

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these tests look into /proc")


def worker_pid(extractor):
    return extractor._worker.process.pid


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_for_end(pid):
    deadline = time.monotonic() + 20
    while is_running(pid):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def stalled_file(tmp_path):
    """Opening it blocks for ever, as on a share that has stopped answering."""
    os.mkfifo(tmp_path / "stalled")
    return tmp_path / "stalled"


@pytest.fixture
def started(read, extractor_with):
    def start(**settings):
        extractor = extractor_with(**settings)
        read("first", "a.txt", using=extractor)
        return extractor, worker_pid(extractor)

    return start


def test_importing_loads_no_parser():
    script = "import sys, backscroll.extract; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"dochan", "pypdfium2", "python_calamine", "pydantic"} & set(loaded)


def test_the_worker_is_reused_until_closed(read, started):
    extractor, pid = started()
    with pytest.raises(Unreadable):
        read(b"", "a.txt", using=extractor)
    assert worker_pid(extractor) == pid
    extractor.close()
    assert not is_running(pid)


def test_the_worker_inherits_no_secret_and_no_open_file(started, monkeypatch, tmp_path):
    monkeypatch.setenv("SLACK_TOKEN", "plainly-fake")
    with (tmp_path / "lock").open("w") as lock:
        os.set_inheritable(lock.fileno(), True)
        _, pid = started()
    assert b"plainly-fake" not in Path(f"/proc/{pid}/environ").read_bytes()
    assert tmp_path / "lock" not in [link.readlink() for link in Path(f"/proc/{pid}/fd").iterdir()]


def test_a_time_out_replaces_the_worker(read, started, stalled_file):
    extractor, pid = started(timeout_seconds=1.5)
    with pytest.raises(Unreadable, match=r"oversized.*timeout_seconds"):
        extractor.extract(stalled_file, "a.txt")
    assert not is_running(pid)
    assert read("next", "a.txt", using=extractor)[0].text == "next"


@pytest.mark.parametrize(("cause", "reason"), [(signal.SIGSEGV, "damaged"), (signal.SIGKILL, None)])
def test_a_crash_is_the_files_fault_but_a_kill_is_not(read, started, stalled_file, cause, reason):
    extractor, pid = started()
    threading.Timer(0.5, os.kill, [pid, cause]).start()
    with pytest.raises(BackscrollError) as error:
        extractor.extract(stalled_file, "a.txt")
    assert getattr(error.value, "reason", None) == reason
    assert read("next", "a.txt", using=extractor)[0].text == "next"


def test_a_worker_that_died_while_idle_costs_no_file(read, started):
    extractor, pid = started()
    os.kill(pid, signal.SIGKILL)
    wait_for_end(pid)
    assert read("next", "a.txt", using=extractor)[0].text == "next"


def test_the_memory_cap(read, started):
    extractor, pid = started(memory_megabytes=128)
    content = documents.opendocument("text", "<text:p a='1'/>" * 1_000_000)
    with pytest.raises(Unreadable, match=r"oversized.*memory_megabytes"):
        read(content, "a.odt", using=extractor)
    assert not is_running(pid)


def test_a_swollen_worker_is_retired_after_it_answers(read, started, monkeypatch):
    monkeypatch.setattr(extractor_module, "SWOLLEN_MEGABYTES", 60)
    extractor, pid = started()
    assert sum(len(s.text) for s in read("가" * 12_000_000, "a.log", using=extractor)) == 12_000_000
    assert not is_running(pid)


@pytest.mark.parametrize("program", ["/nonexistent", "/bin/false"])
def test_a_worker_that_cannot_start_is_a_passing_trouble(
    read, extractor_with, monkeypatch, program
):
    monkeypatch.setattr(sys, "executable", program)
    with pytest.raises(BackscrollError, match="did not start") as error:
        read("text", "a.txt", using=extractor_with())
    assert not isinstance(error.value, Unreadable)


def test_a_busy_worker_dies_with_its_killed_parent(stalled_file, tmp_path):
    script = """
import os, pathlib, sys, threading
from backscroll.config import Files
from backscroll.extract import Extractor
extractor = Extractor(Files())
extractor.extract(pathlib.Path(os.__file__), "os.py")
print(extractor._worker.process.pid, flush=True)
threading.Timer(0.3, os.kill, [os.getpid(), 9]).start()
extractor.extract(pathlib.Path(sys.argv[1]), "a.txt")
"""
    parent = subprocess.run(
        [sys.executable, "-c", script, stalled_file],
        stdout=subprocess.PIPE,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        timeout=60,
    )
    assert parent.returncode == -signal.SIGKILL
    wait_for_end(int(parent.stdout))
