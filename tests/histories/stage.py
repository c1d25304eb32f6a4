"""Generating histories from seeds, playing them, and shrinking those that fail."""

import os
import random
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

from backscroll import clock
from backscroll.extract import Extractor
from tests.histories.chats import Mattermost, Slack
from tests.histories.history import Broken, History

CHANGES = {
    **{"post": 6, "reply": 4, "edit": 4, "delete": 5, "drop_upload": 2, "wait": 4},
    **{"change_plan": 3, "change_channel": 3, "export": 2},
}
COMMANDS = {"sync": 8, "outage": 6, "wrong_clock": 1, "import_": 4, "forget": 4, "lose_file": 5}


class Step(NamedTuple):
    """A step draws from its own seed, so that leaving out others changes it little."""

    name: str
    seed: int
    killed: bool = False


def generate(seed, *, kills=False):
    """Return rounds of a few changes and a command, between a first and a last sync."""
    rng = random.Random(seed)

    def draw(weights, count=1):
        return rng.choices(list(weights), list(weights.values()), k=count)

    names = ["post", "post", "reply", "post", "export", *draw({"outage": 1, "import_": 1, "": 8})]
    names.append("sync")
    start = len(names)
    for _ in range(rng.randint(1, 3)):
        names += draw(CHANGES, rng.randint(2, 6)) + draw(COMMANDS)
    if "lose_file" in names and rng.random() < 0.7:
        names.insert(rng.choice([start, rng.randint(start, names.index("lose_file"))]), "backup")
    steps = [Step(name, rng.getrandbits(32), kills) for name in names if name]
    return [*steps, Step("finish", 0)]


class Stage:
    """What histories share, since it is slow to start: the servers and the file reader."""

    def __enter__(self):
        with ExitStack() as stack:
            self.chats = [stack.enter_context(Mattermost()), stack.enter_context(Slack())]
            self.counts = Counter()
            self._extractor, self._pid = None, os.getpid()
            own = Extractor.extract

            def extract(extractor, *arguments, **options):
                if os.getpid() == self._pid:  # a writer that will be killed starts its own
                    if self._extractor is None:
                        self._extractor = Extractor(extractor._files)
                    extractor = self._extractor
                return own(extractor, *arguments, **options)

            stack.enter_context(mock.patch.object(Extractor, "extract", extract))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        if self._extractor:
            self._extractor.close()
        self._stack.close()

    def play(self, seed, steps):
        """Return the promise that was broken, if any, and the story of what was done."""
        memory = "/dev/shm" if Path("/dev/shm").is_dir() else None
        with tempfile.TemporaryDirectory(dir=memory) as root:
            history = History(self.chats[seed % 2], Path(root), seed, self.counts)
            with mock.patch.object(clock, "time", SimpleNamespace(time_ns=history.time_ns)):
                try:
                    for step in steps:
                        history.take(step)
                except Broken as broken:
                    return broken, history.story
                finally:
                    history.stop_serving()
                    history.site.close()
        return None, history.story

    def explain(self, seed, steps, broken):
        """Leave out every step that the fault does not need, and tell the rest."""
        counts, self.counts = self.counts, Counter()
        story, size = self.play(seed, steps)[1], None
        while size != len(steps):
            size = len(steps)
            for number in reversed(range(size)):
                before, step, after = steps[:number], steps[number], steps[number + 1 :]
                for stand_in in ([], [step._replace(killed=False)])[: 1 + step.killed]:
                    again, told = self.play(seed, before + stand_in + after)
                    if again and again.promise == broken.promise:
                        steps, broken, story = before + stand_in + after, again, told
                        break
        self.counts = counts
        return "\n  ".join([f"Seed {seed}, {broken}", *story])
