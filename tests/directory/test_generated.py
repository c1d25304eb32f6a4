"""A few of the cases that `scripts/bench access` runs."""

import pytest

from tests.support.organisation import check_organisation


@pytest.mark.parametrize("seed", range(2))
def test_people_are_shown_what_the_platforms_would_show_them(tmp_path, seed):
    tally, wrong = check_organisation(tmp_path, seed, rounds=5, questions=12)
    assert wrong == []
    assert tally["shown"] > 100 and tally["withheld"] > 100
