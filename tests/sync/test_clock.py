"""One run under a clock that was set a year ahead."""

import time

import pytest

from backscroll.sync.notifying import notify
from tests.support.slack import TOKEN, SlackServer

YEAR_NS = 365 * 86_400 * 10**9


def test_full_reads_and_notices_go_on_afterwards(office, monkeypatch):
    office.configure('notify_url_env = "HOOK_URL"')
    kept, erased = office.say("alpaca"), office.say("badger")
    with monkeypatch.context() as ahead:
        ahead.setattr(time, "time_ns", lambda real=time.time_ns: real() + YEAR_NS)
        office.sync()
        notify(office.site.settings, None)
    notify(office.site.settings, None)
    assert len(office.chat.hooks) == 2
    office.chat.hard_delete(erased)  # only a full read sees it
    office.sync()
    assert list(office.site.messages("dev")) == [kept]


@pytest.mark.parametrize("options", [{}, {"history_days": 90}])
def test_slack_is_scanned_and_its_threads_reread_afterwards(deploy, monkeypatch, options):
    with SlackServer() as slack:
        slack.add_channel("dev")
        root, doomed = (slack.post("dev", text, days_ago=30) for text in ("alpaca", "badger"))
        reply = slack.reply("dev", root, "coyote", days_ago=29)
        toml = f'schedule = "*/5 * * * *"\n{slack.connection(**options)}'
        site = deploy(f'{toml}[departments.dev]\nsources = ["slack:dev"]\n', {"SLACK_TOKEN": TOKEN})
        with monkeypatch.context() as ahead:
            ahead.setattr(time, "time_ns", lambda real=time.time_ns: real() + YEAR_NS)
            assert site.sync().ok
        slack.edit("dev", reply, "dingo")
        assert site.sync().ok and site.messages("dev") == slack.truth("dev")
        slack.delete("dev", doomed)
        assert site.sync().ok and site.messages("dev") == slack.truth("dev")
