import pytest

from backscroll.index.opening import storage_of
from tests.support.office import office  # noqa: F401
from tests.support.vector_index import Numbered


@pytest.fixture
def numbered(deploy):
    storage = storage_of(deploy("[departments.dev]").settings)
    with storage.open("write") as writing, storage.open("read") as reading:
        numbered = Numbered(writing.index("dev"), reading.index("dev"))
        numbered.storage = storage
        yield numbered
