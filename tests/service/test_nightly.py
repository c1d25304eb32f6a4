import json
import time

from backscroll.index.opening import open_store
from backscroll.sync.upkeep import verify
from tests.support.company import call
from tests.support.deployment import wait_for

ENDED = "The scheduled sync ended"


def logged(site, text):
    return lambda: text in site.log.read_text()


def test_one_run_catches_up_after_downtime_and_none_when_nothing_was_missed(company):
    site = company.site
    site.configure(company.toml('schedule = "@yearly"').replace("\nurl =", "\nlive = false\nurl ="))
    company.sync()
    post = company.say("dev", "walrus")
    with site.serve(schedule=True) as url:
        time.sleep(1.5)
        assert call(url, "dev", query="walrus")[1]["hits"] == []
    with open_store(site.settings, "write") as store:
        store.ledger.note_clean_sync(store.ledger.last_sync_ms - 3 * 366 * 86_400_000)
    with site.serve(schedule=True) as url:
        wait_for(logged(site, ENDED), "the catch-up run")
        assert call(url, "dev", query="walrus")[1]["hits"][0]["items"] == [post]
    assert site.log.read_text().count(ENDED) == 1


def test_a_failed_run_posts_a_notice_and_logs_no_secret(company):
    site, hook = company.site, f"{company.chat.url}/hooks/fakehookid"
    env = company.env | {"MATTERMOST_TOKEN": "fake-wrong-token", "HOOK": hook}
    site.configure(company.toml('notify_url_env = "HOOK"'), env)
    with site.serve(schedule=True):
        wait_for(lambda: company.chat.hooks, "the notice")
    assert "scheduled sync failed in company, dev" in json.dumps(company.chat.hooks)
    log = site.log.read_text()
    assert (
        "mattermost:acme/dev" in log and "fake-wrong-token" not in log and "fakehookid" not in log
    )


def test_sigterm_in_mid_sync_stops_cleanly_and_the_next_run_finishes(company):
    chat, site = company.chat, company.site
    rows = ((chat.now_ms - n * 60_000, "minsu", f"note {n}") for n in range(1, 20_000))
    posts = chat.load(company.channels["dev"], rows)
    chat.before_request = lambda request: time.sleep(0.05)
    with site.serve(schedule=True):
        wait_for(lambda: site.messages("dev"), "the first batch")
    assert site.server.returncode == 0
    assert site.log.read_text().endswith("Stopped.\n") and "Traceback" not in site.log.read_text()
    assert 0 < len(site.messages("dev")) < len(posts)
    assert not any(verify(site.settings).values())
    chat.before_request = None
    assert site.sync().ok and set(site.messages("dev")) == set(posts)
