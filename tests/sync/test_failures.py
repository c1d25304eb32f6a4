"""Failures, the lock, and the notice."""

import subprocess

import pytest

from backscroll.errors import Busy
from backscroll.sync import notifying
from backscroll.sync.message_intake import MessageIntake
from tests.support.contents import problems
from tests.support.deployment import wait_for
from tests.support.loopback import Response
from tests.support.office import DEV, SALES


def refuse(office, part_of_path):
    failure = Response("<html>Bad gateway</html>", 502)
    office.chat.before_request = lambda request: part_of_path in request.path and failure


def test_a_failing_source_stops_no_other_is_shown_and_is_tried_again(office):
    office.configure(dev=[DEV, SALES])
    first, second = office.say("alpaca"), office.say("badger", to=office.sales)
    refuse(office, f"{office.dev}/posts")
    run = office.site.cli("sync")
    assert run.returncode == 1 and f"Failed: {DEV}" in run.stderr
    assert office.found("badger") == [second] and not office.status()["unembedded"]
    (failure,) = office.status()["failures"]
    assert failure["source"] == DEV and "502" in failure["reason"] and not failure["permanent"]
    assert DEV in str(office.site.search("alpaca", "dev")["warnings"])

    assert office.site.backfill(SALES).ok and office.status()["failures"] == [failure]
    office.chat.before_request = None
    office.sync()
    assert office.found("alpaca") == [first] and not office.status()["failures"]


def test_a_channel_that_cannot_be_looked_up_does_not_bar_its_connection(office):
    office.chat.leave(office.dev)
    office.configure(dev=[f"mattermost:{office.dev}"], sales=[SALES])
    post = office.say("badger", to=office.sales)
    refuse(office, f"channels/{office.dev}")
    assert [name for name, _ in office.run().problems] == ["dev"]
    assert office.found("badger", "sales") == [post]


def test_a_server_that_is_down_is_not_waited_for_once_a_source(office):
    office.configure(dev=[f"mattermost:acme/room-{number}" for number in range(10)])
    refuse(office, "/teams")
    office.chat.inject([None] + ["502"] * 100)
    assert len(office.run().failures) == 10 and len(office.chat.requests) <= 3


def test_a_failing_upload_is_tried_again_and_an_unreadable_one_is_not(office):
    office.say("files", uploads={"a.txt": "alpaca", "b.txt": "badger", "c.bin": b"\0\1\2" * 99})
    failing, *others = office.chat.files.values()
    failing.status = 404
    assert office.run().exit_status == 1 and office.found("badger")
    listed = {one["item"]: one["permanent"] for one in office.status()["failures"]}
    assert listed == {"a.txt": False, "c.bin": True}
    failing.status = 200
    office.sync()
    assert office.found("alpaca") and [upload.downloads for upload in others] == [1, 1]
    assert [one["item"] for one in office.status()["failures"]] == ["c.bin"]


def test_an_unforeseen_error_quotes_no_text_and_leaves_the_index_sound(office, monkeypatch):
    def take(self, message, take=MessageIntake.take):
        take(self, message)
        if "alpaca" in message.text:
            raise ValueError(message.text)

    office.say("alpaca")
    office.say("badger", to=office.sales)
    with monkeypatch.context() as patch:
        patch.setattr(MessageIntake, "take", take)
        (failure,) = office.run().failures
    assert "Unexpected ValueError" in failure.reason and not office.site.holding("alpaca")
    assert office.texts("sales") == ["badger"] and not problems(office.site)
    office.sync()
    assert office.texts() == ["alpaca"]


def test_a_source_that_keeps_failing_goes_stale_in_search(office):
    office.say("alpaca")
    office.sync()
    synced_at = office.status()["sources"][0]["synced_at"]
    assert "Stale" not in str(office.site.search("alpaca", "dev")["warnings"])
    office.configure("stale_after_hours = 1e-9")
    refuse(office, "/posts")
    office.run()
    answer = office.site.search("alpaca", "dev")
    assert "Stale" in str(answer["warnings"]) and answer["synced_at"] == synced_at


def test_a_run_keeps_another_out_lets_searches_in_and_dies_with_its_process(office):
    post = office.say("alpaca")
    office.sync()
    office.say("files", uploads={"a.txt": "badger"})  # so that the run has a child process too
    office.embedder.texts.clear()
    office.embedder.hangs = True
    with office.site.start("sync", stdout=subprocess.DEVNULL) as running:
        try:
            wait_for(lambda: office.embedder.texts, "the sync to reach the embedder")
            with pytest.raises(Busy):
                office.site.sync()
            assert office.found("alpaca") == [post] and office.found("badger")
            assert not problems(office.site)
        finally:
            running.kill()
    office.embedder.hangs = False
    office.sync()
    assert not office.status()["unembedded"]


def test_the_notice_names_no_content_and_is_not_repeated(office, monkeypatch):
    def night():
        notifying.notify(office.site.settings, office.run())
        return len(office.chat.hooks)

    office.configure('notify_url_env = "HOOK_URL"')
    assert night() == 0
    office.say("alpaca", uploads={"badger.txt": "coyote"})
    (upload,) = office.chat.files.values()
    upload.status = 404
    assert office.site.cli("sync", "--notify").returncode == 1
    text = "Backscroll's scheduled sync failed in dev. `backscroll status` says why."
    assert office.chat.hooks == [("fake", {"text": text})]
    assert night() == 1
    with monkeypatch.context() as a_day_later:
        a_day_later.setattr(notifying, "REPEAT_AFTER_MS", 0)
        assert night() == 2
    upload.status = 200
    assert night() == 2
    refuse(office, f"{office.dev}/posts")
    assert night() == 3


def test_a_webhook_that_trickles_is_given_up_on(office, monkeypatch, caplog):
    office.configure('notify_url_env = "HOOK_URL"')
    monkeypatch.setattr(notifying, "TIMEOUT_SECONDS", 0.2)
    office.chat.inject(["trickle-headers"])
    notifying.notify(office.site.settings, None)
    assert "not delivered (ReadTimeout)" in caplog.text


def test_a_notice_that_is_not_delivered_is_sent_again_and_logs_no_address(office, caplog):
    office.configure('notify_url_env = "HOOK_URL"')
    office.sync()
    office.chat.inject(["500"])
    notifying.notify(office.site.settings, None)
    assert "HTTP 500" in caplog.text and "hooks" not in caplog.text
    notifying.notify(office.site.settings, None)
    assert len(office.chat.hooks) == 1
