"""File bytes to text, with the page, slide, sheet or heading that it came from."""

from backscroll.extract.extractor import Extractor

# Raise this when files would read differently: every stored file is then fetched again.
EXTRACTOR_VERSION: int = 2

__all__ = ["EXTRACTOR_VERSION", "Extractor"]
