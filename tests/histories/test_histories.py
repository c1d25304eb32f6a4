"""A few generated histories. `scripts/bench histories` plays thousands."""

import pytest

from backscroll.connectors.mattermost.api import Api
from backscroll.index.sqlite.department import SqliteIndex
from backscroll.sync.discovery import Discovery
from tests.histories.stage import Stage, generate

pytestmark = pytest.mark.xdist_group("histories")


@pytest.fixture(scope="module")
def stage():
    with Stage() as stage:
        yield stage


@pytest.mark.parametrize("seed", range(20))
def test_nothing_is_lost_kept_or_leaked(stage, seed):
    steps = generate(seed, kills=seed >= 14)
    if broken := stage.play(seed, steps)[0]:
        pytest.fail(stage.explain(seed, steps, broken))


@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    ("promise", "seed", "owner", "safeguard", "result"),
    [
        ("lost", 374, Api, "has_none_of", True),
        ("kept", 24, SqliteIndex, "scrub", None),
        ("leaked", 204, Discovery, "_still_shown", []),
    ],
)
def test_the_oracle_notices_a_missing_safeguard(
    stage, monkeypatch, promise, seed, owner, safeguard, result
):
    assert stage.play(seed, generate(seed))[0] is None
    monkeypatch.setattr(owner, safeguard, lambda *_, **__: result)
    assert stage.play(seed, generate(seed))[0].promise == promise
