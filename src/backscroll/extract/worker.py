"""The process that parses files.

It reads one job a line and answers in lines of JSON: a list for each section, null as a sign of
life after a page that OCR added nothing to, a string to ask whether that attachment is excluded,
and last an object that says how the job ended.
"""

import fcntl
import json
import os
import resource
import select
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from backscroll.errors import BackscrollError, Unreadable
from backscroll.extract import formats, limits
from backscroll.records import Section
from backscroll.text import clean


def main(lifeline: int, memory_megabytes: int) -> None:
    _die_with_parent(lifeline)
    _limit_memory(memory_megabytes)
    with os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace") as answers:
        os.dup2(2, 1)  # a parser's stray print must not pass for an answer

        def send(answer: Any) -> None:
            print(json.dumps(answer, ensure_ascii=False), file=answers, flush=True)

        def excludes(attachment: str) -> bool:
            send(attachment)
            return bool(json.loads(sys.stdin.readline()))

        send("ready")
        for line in sys.stdin:
            path, name, ocr_languages = json.loads(line)
            try:
                for answer in _answer(limits.Job(path, name, ocr_languages, excludes, [])):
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


def _answer(job: limits.Job) -> Iterator[Any]:
    ending: dict[str, Any] = {}
    try:
        yield from _sections(job)
    except Unreadable as refusal:
        # At the cap a parser fails in many ways, few of them a plain `MemoryError`.
        cap_bytes = resource.getrlimit(resource.RLIMIT_AS)[0]
        at_cap = 0 < cap_bytes * 0.95 < _megabytes("VmPeak") * limits.MEGABYTE
        cause = limits.out_of_memory() if at_cap and refusal.reason == "damaged" else refusal
        ending = {"reason": cause.reason, "detail": cause.detail}
    except BackscrollError as error:
        ending = {"error": str(error)}
    yield ending | {"gaps": list(dict.fromkeys(job.gaps)), "peak_megabytes": _megabytes("VmHWM")}


def _sections(job: limits.Job) -> Iterator[Section | None]:
    total_chars = 0
    for section in formats.read(job):
        header = section.table_header
        if not section.text.strip() and not header:
            if section.approximate:
                yield None
            continue
        total_chars += len(section.text) + len(header or "")
        if total_chars > limits.MAX_TEXT_CHARS:
            raise limits.too_much_text()
        yield Section(
            clean(section.text),
            section.locator and clean(section.locator),
            tuple(map(clean, section.headings)),
            header and clean(header),
            section.approximate,
        )
    if not total_chars:
        remedy = "" if job.ocr_languages else "; if it is a scan, set files.ocr = true"
        raise Unreadable("no text", f"it is found by name only{remedy}")


def _megabytes(peak: str) -> float:
    # On Linux `getrusage` would report the parent's size at the fork, if that was greater.
    with suppress(OSError, IndexError):
        return int(Path("/proc/self/status").read_text().split(f"{peak}:")[1].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / limits.MEGABYTE


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
