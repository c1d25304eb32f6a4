"""The parent's side of the worker process: starting it, asking it, and replacing it."""

import json
import os
import selectors
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backscroll.errors import BackscrollError, Unreadable
from backscroll.extract import limits
from backscroll.records import Section

if TYPE_CHECKING:
    from backscroll.config import Files

START_TIMEOUT_SECONDS = 60
# Python seldom hands memory back, so a worker that once grew past this is replaced.
SWOLLEN_MEGABYTES = 200
_INHERITED = ("PATH", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "TESSDATA_PREFIX")
_STOPPED_FROM_OUTSIDE = (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP)


class Extractor:
    """Reads files in a worker process, so that no file can crash, hang or swell this one."""

    def __init__(self, files: "Files", scratch: Path | None = None) -> None:
        """Temporary files hold unredacted text, and go below `scratch`."""
        self._scratch = scratch
        self._files = files
        self._worker: _Worker | None = None
        self._turn = threading.Lock()

    def extract(
        self,
        path: Path,
        name: str,
        excludes: Callable[[str], bool] = lambda name: False,
        gaps: list[str] | None = None,
    ) -> list[Section]:
        """Raises `Unreadable` if another try would not help, else `BackscrollError`.

        `name` is a hint at the type. `excludes` is asked about the path of each file inside it.
        What was left out of a file that is otherwise read is added to `gaps`.
        """
        files = self._files
        try:
            size_bytes = path.stat().st_size
        except OSError as error:
            raise BackscrollError(f"Cannot open the file ({error.strerror}); sync again.") from None
        if size_bytes > files.max_megabytes * limits.MEGABYTE:
            detail = f"it is over {files.max_megabytes} MB; raise files.max_megabytes"
            raise Unreadable("oversized", detail)
        languages = files.ocr_languages if files.ocr else None
        job = limits.Job(
            str(path.absolute()),
            name,
            languages,
            excludes,
            [] if gaps is None else gaps,
            limits.Allowance(size_bytes),
        )
        with self._turn:
            try:
                sections, ending = self._ask(job, size_bytes)
            except BaseException:
                self.close()  # half an answer may be left in the pipe
                raise
            if ending["peak_megabytes"] > SWOLLEN_MEGABYTES or ending.get("reason") == "oversized":
                self.close()
        if "reason" in ending:
            raise Unreadable(ending["reason"], ending["detail"])
        if "error" in ending:
            raise BackscrollError(ending["error"])
        job.gaps.extend(ending["gaps"])
        return sections

    def close(self) -> None:
        """Stop the worker. A later `extract` starts another."""
        worker, self._worker = self._worker, None
        if worker:
            worker.stop()

    def _ask(self, job: limits.Job, size_bytes: int) -> tuple[list[Section], dict[str, Any]]:
        if self._worker and self._worker.process.poll() is not None:
            self.close()
        worker = self._worker = self._worker or _Worker(self._files.memory_megabytes, self._scratch)
        cpu_seconds = limits.cpu_seconds_for(size_bytes, self._files.timeout_seconds)
        sections: list[Section] = []
        try:
            worker.send([job.path, job.name, job.ocr_languages, size_bytes, cpu_seconds])
            for answer in worker.answers(self._files.timeout_seconds):
                if isinstance(answer, dict):
                    return sections, answer
                if isinstance(answer, str):
                    worker.send(job.excludes(answer))
                elif answer:
                    text, locator, headings, header, approximate = answer
                    sections.append(Section(text, locator, tuple(headings), header, approximate))
        except TimeoutError:
            detail = f"it took over {self._files.timeout_seconds:g} s; raise files.timeout_seconds"
            raise Unreadable("oversized", detail) from None
        except BrokenPipeError:
            pass
        status = worker.process.wait()
        if status in _STOPPED_FROM_OUTSIDE:
            raise BackscrollError(
                "The file reader was killed, perhaps for want of memory; free some and sync again."
            )
        if status == -signal.SIGPROF:
            detail = "it takes too much work for its size; raise files.timeout_seconds"
            raise Unreadable("oversized", detail)
        # The signals are how Rust and PDFium end when an allocation is refused.
        if status in (limits.OUT_OF_MEMORY_STATUS, -signal.SIGABRT, -signal.SIGTRAP):
            raise limits.out_of_memory()
        raise limits.damaged()


class _Worker:
    def __init__(self, memory_megabytes: int, scratch: Path | None) -> None:
        self._resources = ExitStack()
        try:
            self._start(memory_megabytes, scratch)
            if next(self.answers(START_TIMEOUT_SECONDS), None) != "ready":
                raise ChildProcessError(0, "it ended at once")
        except BaseException as error:
            self.stop()
            if not isinstance(error, OSError):
                raise
            raise BackscrollError(
                f"The file reader did not start ({error.strerror or 'it timed out'}); "
                "check the free memory, disk and installation, then sync again."
            ) from None

    def _start(self, memory_megabytes: int, scratch: Path | None) -> None:
        if scratch:
            scratch.mkdir(mode=0o700, exist_ok=True)
        temporary = tempfile.TemporaryDirectory(prefix="backscroll-", dir=scratch)
        folder = str(Path(self._resources.enter_context(temporary)).absolute())
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        # Threads cost address space, which the cap counts, and only slow Tesseract on few cores.
        environment |= {"TMPDIR": folder, "OMP_THREAD_LIMIT": "1", "MALLOC_ARENA_MAX": "1"}
        lifeline, held_end = os.pipe()
        self._resources.callback(os.close, held_end)
        arguments = [str(lifeline), str(memory_megabytes)]
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-X", "utf8", "-m", "backscroll.extract.worker", *arguments],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,  # parsers quote the file in their complaints
                env=environment,
                pass_fds=[lifeline],
                start_new_session=True,
            )
        finally:
            os.close(lifeline)
        self._resources.enter_context(self.process)
        self._resources.callback(self._kill)

    def _kill(self) -> None:
        if self.process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)  # Tesseract too

    def stop(self) -> None:
        self._resources.close()

    def send(self, value: object) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps(value).encode() + b"\n")

    def answers(self, timeout_seconds: float) -> Iterator[Any]:
        """Each line of JSON until the worker ends. Every line restarts the clock."""
        assert self.process.stdout
        pending = bytearray()
        with selectors.DefaultSelector() as selector:
            selector.register(self.process.stdout, selectors.EVENT_READ)
            deadline = time.monotonic() + timeout_seconds
            while selector.select(deadline - time.monotonic()):
                if not (data := self.process.stdout.read(1 << 16)):
                    return
                *line_ends, rest = data.split(b"\n")
                for line_end in line_ends:
                    pending += line_end
                    yield json.loads(pending)
                    pending.clear()
                    deadline = time.monotonic() + timeout_seconds
                pending += rest
        raise TimeoutError
