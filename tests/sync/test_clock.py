"""One run under a clock that was set a year ahead."""

import time

from backscroll.sync.notifying import notify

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
