"""The balance between the legs in a department's searches, for `status` and `doctor`."""

from contextlib import closing, nullcontext, suppress
from typing import NamedTuple

from backscroll.config import Settings
from backscroll.errors import StorageError
from backscroll.index.candidates import QueryVector
from backscroll.index.opening import storage_of
from backscroll.index.readers import Readers
from backscroll.retrieval import ranking
from backscroll.retrieval.view import open_view
from backscroll.scope.access import Caller
from backscroll.scope.routing import Routes

# Well below where trust starts: at 0.31, a model still improved search in meeting transcripts.
LEAST_USEFUL_AGREEMENT = 0.27


class Balance(NamedTuple):
    agreement: float | None  # None if there are too few chunks to measure it
    vector_weight: float  # beside 1 for keywords, for a query that is half matched by words

    @property
    def model_adds_nothing(self) -> bool:
        return self.agreement is not None and self.agreement < LEAST_USEFUL_AGREEMENT

    def __str__(self) -> str:
        weights = f"keywords weigh 1 and vectors about {self.vector_weight:.2f}"
        if self.agreement is None:
            return f"{weights} (too little text to measure their agreement)"
        return f"{weights} (agreement {self.agreement:.2f})"


def measure_balance(settings: Settings, department: str) -> Balance | None:
    """Return the balance over all that the department reads, less restricted channels.

    Return None if none of that has a readable vector from the configured model.
    """
    if settings.embedding is None or department not in settings.departments:
        return None
    space, caller = settings.embedding.space, Caller(department, operator=True)
    with (
        suppress(StorageError),  # `status` and `doctor` report an unreadable file already
        closing(Readers(storage_of(settings))) as readers,
        open_view(settings, readers, caller, nullcontext(), Routes(settings)) as view,
    ):
        stores = (source.index.vectors for source in view.sources)
        if dimensions := next((one.dimensions for one in stores if one.space == space), 0):
            index, vector = view.scoped_index(), QueryVector(space, [0.0] * dimensions)
            if index.vector_state(vector).chunks:
                agreement = index.agreement(vector)
                weight = ranking.vector_weight(agreement, coverage=0.5, runners_up=0.5)
                return Balance(agreement, round(weight, 2))
    return None
