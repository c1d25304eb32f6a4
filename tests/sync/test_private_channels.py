"""A channel that goes private after it was read as public."""

import shutil

import pytest

from backscroll.errors import UsageError
from tests.support.office import DEV


@pytest.mark.sqlite_only
def test_it_is_restricted_until_shared_whatever_becomes_of_the_index(office, tmp_path):
    post = office.say("alpaca")
    office.sync()
    shutil.copy(office.site.data / "dev.db", tmp_path)
    office.chat.channel(office.dev).type = "P"
    assert "share_private" in office.sync().warnings[0] and not office.found("alpaca")
    assert "gone private" in office.status()["sources"][0]["notices"][0]
    assert office.site.found("alpaca", "dev", channel=office.dev) == [post]

    shutil.copy(tmp_path / "dev.db", office.site.data)
    assert not office.found("alpaca")
    (office.site.data / "dev.db").unlink()
    office.sync()
    assert not office.found("alpaca")

    office.configure(dev=[DEV], sales={"share_private": [DEV]})
    assert not office.found("alpaca")
    office.configure(dev={"sources": [DEV], "share_private": [DEV]})
    assert office.found("alpaca") == [post]
    office.configure(dev=[DEV])
    office.chat.channel(office.dev).type = "O"
    assert not office.sync().warnings and office.found("alpaca") == [post]


@pytest.mark.sqlite_only
@pytest.mark.parametrize("change", [{"type": "P"}, {"name": "hr"}, {"members": set()}])
def test_a_pattern_lets_go_of_a_channel_that_its_binding_has_dropped(office, tmp_path, change):
    office.configure(dev=["mattermost:acme/d*"])
    office.chat.compliance = True
    office.say("alpaca")
    office.sync()
    shutil.copy(office.site.data / "dev.db", tmp_path)
    vars(office.chat.channel(office.dev)).update(change)
    office.run()
    shutil.copy(tmp_path / "dev.db", office.site.data)  # as a kill after the binding leaves it
    office.run()
    assert not office.found("alpaca") and office.run().ok


def test_no_pattern_shares_private_channels(office):
    office.configure(dev={"sources": [DEV], "share_private": ["mattermost:acme/*"]})
    with pytest.raises(UsageError, match="no pattern"):
        office.run()
