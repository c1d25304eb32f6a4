"""The process that parses files.

It reads one job a line and answers in lines of JSON: a list for each section, null as a sign of
life after a page that OCR added nothing to, a string to ask whether that inner file is excluded,
and last an object that says how the job ended.
"""

import fcntl
import json
import os
import resource
import select
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from backscroll.errors import BackscrollError, Unreadable
from backscroll.extract import formats, limits
from backscroll.extract.output import bounded
from backscroll.records import Section


def main(lifeline: int, memory_megabytes: int) -> None:
    _die_with_parent(lifeline)
    _limit_memory(memory_megabytes)
    tempfile.tempdir = os.environ["TMPDIR"]  # or a full disk would send files to the system's
    with os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace") as answers:
        os.dup2(2, 1)  # a parser's stray print must not pass for an answer

        def send(answer: Any) -> None:
            print(json.dumps(answer, ensure_ascii=False), file=answers, flush=True)

        def excludes(attachment: str) -> bool:
            send(attachment)
            return bool(json.loads(sys.stdin.readline()))

        send("ready")
        for line in sys.stdin:
            path, name, ocr_languages, size_bytes, cpu_seconds = json.loads(line)
            job = limits.Job(path, name, ocr_languages, excludes, [], limits.Allowance(size_bytes))
            try:
                for answer in _answer(job, cpu_seconds):
                    send(answer)
            except MemoryError:
                os._exit(limits.OUT_OF_MEMORY_STATUS)


def _die_with_parent(lifeline: int) -> None:
    """Have the kernel signal this process group when the parent's end of the pipe closes.

    A watching thread could not run while a native parser holds the interpreter's lock.
    """
    if sys.platform == "linux":
        signal.signal(signal.SIGIO, signal.SIG_DFL)  # fatal here, ignored elsewhere
    else:
        signal.signal(signal.SIGIO, lambda *_: os.killpg(0, signal.SIGKILL))
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    if select.select([lifeline], [], [], 0)[0]:
        sys.exit()


def _limit_memory(megabytes: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold the file's text
    with suppress(ValueError, OSError):  # a lower cap is already set, or this is macOS
        resource.setrlimit(resource.RLIMIT_AS, (megabytes * limits.MEGABYTE,) * 2)
    with suppress(OSError):  # on a full machine the kernel should kill this, not the service
        Path("/proc/self/oom_score_adj").write_text("1000")


def _answer(job: limits.Job, cpu_seconds: float) -> Iterator[Any]:
    ending: dict[str, Any] = {}
    try:
        yield from _sections(job, cpu_seconds)
    except Unreadable as refusal:
        # At the cap a parser fails in many ways, few of them a plain `MemoryError`.
        cap_bytes = resource.getrlimit(resource.RLIMIT_AS)[0]
        at_cap = 0 < cap_bytes * 0.95 < _megabytes("VmPeak") * limits.MEGABYTE
        cause = limits.out_of_memory() if at_cap and refusal.reason == "damaged" else refusal
        ending = {"reason": cause.reason, "detail": cause.detail}
    except BackscrollError as error:
        ending = {"error": str(error)}
    signal.setitimer(signal.ITIMER_PROF, 0)
    yield ending | {"gaps": list(dict.fromkeys(job.gaps)), "peak_megabytes": _megabytes("VmHWM")}


def _sections(job: limits.Job, cpu_seconds: float) -> Iterator[Section | None]:
    has_text = False
    # The signal ends the process, even inside native code. Tesseract's time is not counted.
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    for section in bounded(formats.read(job), Path(job.path).stat().st_size):
        if section.approximate:
            signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        filled = bool(section.text or section.table_header)
        has_text |= filled
        yield section if filled else None
    if not has_text:
        remedy = "" if job.ocr_languages else "; if it is a scan, set files.ocr = true"
        raise Unreadable("no text", f"it is found by name only{remedy}")


def _megabytes(peak: str) -> float:
    # On Linux `getrusage` would report the parent's size at the fork, if that was greater.
    with suppress(OSError, IndexError):
        return int(Path("/proc/self/status").read_text().split(f"{peak}:")[1].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / limits.MEGABYTE


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
