from contextlib import closing

import pytest

from backscroll.index.sqlite.department import SqliteIndex
from tests.support.office import office  # noqa: F401
from tests.support.vector_index import Numbered


@pytest.fixture
def numbered(tmp_path):
    path = tmp_path / "dev.db"
    with (
        closing(SqliteIndex(path, "write")) as writer,
        closing(SqliteIndex(path, "read")) as reader,
    ):
        yield Numbered(writer, reader)
