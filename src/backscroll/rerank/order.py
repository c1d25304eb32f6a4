"""A reranker's verdict as a short text that a cursor can carry.

Later pages then follow the first page's order without another request, even if the reranker has
since failed, recovered or changed its scores. Passages are named by a digest of their text, as
positions move with each commit and chunk ids tell how much was written outside the scope.
"""

import hashlib
from base64 import urlsafe_b64encode
from collections.abc import Sequence

DIGEST_CHARS = 3  # 18 bits; passages that share a digest only end up side by side


def write_order(passages: Sequence[str], scores: Sequence[float]) -> str:
    """Return the passages' digests, best first. Equal scores keep the given order."""
    ranked = sorted(zip(passages, scores, strict=True), key=lambda pair: -pair[1])
    return "".join(dict.fromkeys(_digest(passage) for passage, _ in ranked))


def read_order(passages: Sequence[str], order: str) -> list[int]:
    """Return each passage's place in `order`. One that it does not name comes first.

    Such a passage was written after the first page. There it can only push a shown hit onto the
    next page again, where a later place might push an unshown one out of it.
    """
    digests = [order[at : at + DIGEST_CHARS] for at in range(0, len(order), DIGEST_CHARS)]
    places = {digest: place for place, digest in enumerate(digests)}
    return [places.get(_digest(passage), -1) for passage in passages]


def _digest(passage: str) -> str:
    return urlsafe_b64encode(hashlib.sha256(passage.encode()).digest()).decode()[:DIGEST_CHARS]
