"""What the threads of one call to the embedder share."""

import threading


class Run:
    def __init__(self, concurrency: int) -> None:
        self.slots = threading.Semaphore(concurrency)
        self.failures: list[Exception] = []  # the first is the cause, the rest its consequences
        self.stopped = False  # no further request is made

    def fail(self, error: Exception) -> None:
        self.failures.append(error)
        self.stopped = True
