from contextlib import ExitStack, closing

import pytest

from backscroll.config import Files
from backscroll.extract import Extractor


@pytest.fixture(scope="module")
def shared_extractor():
    with closing(Extractor(Files())) as extractor:
        yield extractor


@pytest.fixture
def read(shared_extractor, tmp_path):
    """Extract these bytes as a file of this name, which the path does not give away."""

    def read(content, name, *arguments, using=shared_extractor):
        path = tmp_path / "download"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return using.extract(path, name, *arguments)

    return read


@pytest.fixture
def extractor_with():
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(closing(Extractor(Files(**settings))))
