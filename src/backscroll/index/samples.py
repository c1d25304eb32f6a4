"""What is known of each scope's sample of vectors."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from backscroll.index.agreement import Agreements
from backscroll.index.signs import Floats

MOST_SAMPLES = 4096  # under person access each asker may have their own, at 4 bytes a dimension


@dataclass(slots=True)
class Sample:
    """Vectors drawn from a scope by the hash of their text, so that only the scope decides."""

    size: int
    direction: Floats  # of their mean, at unit length
    measured: bool = False
    agreement: float | None = None


class Samples:
    """Recent samples, known by what was drawn, so that they outlast a commit. Safe to share."""

    def __init__(self) -> None:
        self.agreements = Agreements()
        self._lock = threading.Lock()
        self._recent: OrderedDict[Hashable, Sample] = OrderedDict()

    def of(self, drawn: Hashable, make: Callable[[], Sample]) -> Sample:
        sample = self._recent.get(drawn) or make()
        with self._lock:
            self._recent[drawn] = sample
            self._recent.move_to_end(drawn)
            if len(self._recent) > MOST_SAMPLES:
                self._recent.popitem(last=False)
        return sample
