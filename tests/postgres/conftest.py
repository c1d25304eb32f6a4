from contextlib import closing

import pytest

from tests.support.moving import Move


@pytest.fixture
def move(deploy):
    with closing(Move(deploy)) as move:
        yield move
