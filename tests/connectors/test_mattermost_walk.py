"""Whole histories, through the real driver and the sync engine."""

import json
import random

import pytest

from tests.support import mattermost_site
from tests.support.loopback import Response
from tests.support.mattermost import ApiError, MattermostServer
from tests.support.mattermost_site import configuration, load, night, on_page, pages

server, dev, site = mattermost_site.server, mattermost_site.dev, mattermost_site.site
OPTIONAL = ("display_name", "status_code", "total_msg_count", "update_at")


def fail(_):
    return Response("<html>Bad gateway</html>", 502)


def test_a_backfill_cites_people_by_name(server, dev, site):
    server.add_user("mina", "민아", "김")
    root = server.post(dev, "견적을 보냈습니다")
    reply = server.reply(root, "확인했습니다")
    server.post(dev, "joon joined the channel", type="system_join_channel")
    server.post(dev, "never revealed", type="burn_on_read")
    night(server, site)
    assert set(site.messages("dev")) == {root, reply}
    hit = site.search("견적", "dev")["hits"][0]
    assert hit["url"] == f"{server.url}/acme/pl/{root}"
    assert "김민아" in hit["text"]


def test_own_answers_do_not_rank_but_webhooks_do(server, dev, site):
    hook = {"from_webhook": "true", "attachments": [{"text": "pipeline broke"}]}
    alert = server.post(dev, "", "backscroll", props=hook)
    server.advance(days=1)
    answer = server.post(dev, "the pipeline is fine", "backscroll")
    night(server, site)
    assert set(site.messages("dev")) == {alert, answer}
    assert [hit["items"] for hit in site.search("pipeline", "dev")["hits"]] == [[alert]]


def test_a_personal_token_makes_no_bot_of_its_owner(server, dev, deploy):
    server.join(dev, "mina")
    post = server.post(dev, "the pipeline is fine", "mina")
    env = {"MATTERMOST_TOKEN": server.add_token("mina")}
    site = deploy(configuration(server, "acme/dev"), env=env)
    night(server, site)
    assert site.search("pipeline", "dev")["hits"][0]["items"] == [post]


@pytest.mark.parametrize(
    ("count", "per_ms"),
    [(0, 1), (1, 1), (200, 1), (201, 1), (650, 7), (650, 199), (400, 200), (900, 450)],
)
def test_ties_across_page_borders(server, dev, site, count, per_ms):
    load(server, dev, count, per_ms=per_ms)
    night(server, site)
    assert site.messages("dev") == server.truth(dev)


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_crowded_milliseconds(server, dev, site, seed):
    rng = random.Random(seed)
    for time_ms in range(1000, 1010):
        crowd = rng.choice([1, 2, 90, 199, 200, 201])
        server.load(dev, [(time_ms, "mina", f"note {n}") for n in range(crowd)])
    night(server, site)
    assert site.messages("dev") == server.truth(dev)


def test_a_page_costs_one_request(server, dev, site):
    load(server, dev, 2000)
    night(server, site)
    assert len(server.requests) <= 2000 / 199 + 10


def test_a_millisecond_whose_order_keeps_changing_is_read_whole(server, dev, site):
    load(server, dev, 450, per_ms=450)
    server.unstable_ties = True
    night(server, site)
    assert site.messages("dev") == server.truth(dev)


@pytest.mark.parametrize("anchor_erased", [False, True])
def test_a_millisecond_that_never_settles_is_retried_alone(server, dev, site, anchor_erased):
    server.load(dev, [(1000 + n, "mina", "older") for n in range(600)])
    shy, twin, *_ = load(server, dev, 250, per_ms=250)
    anchor = server.post(dev, "newer")
    answer = server.respond

    def respond(request):
        response = answer(request)
        if "order" in response.body:
            response.body["order"] = [
                twin if each == shy else each for each in response.body["order"]
            ]
            response.body["posts"][twin] = server.post_json(server.posts[twin])
        return response

    server.respond = respond
    for _ in range(2):
        server.requests.clear()
        server.post(dev, "news")
        assert "share one millisecond" in site.sync().failures[0][2]
        assert site.messages("dev").keys() == server.truth(dev).keys() - {shy}
    assert {query["before"] for query in pages(server)} == {anchor}
    server.respond = answer
    if anchor_erased:
        server.hard_delete(anchor)
    night(server, site)
    assert site.messages("dev") == server.truth(dev)
    night(server, site)
    assert not pages(server)


@pytest.mark.parametrize("how", ["delete", "hard_delete"])
@pytest.mark.parametrize(("per_ms", "page"), [(1, 2), (1, 3), (250, 6), (250, 7), (250, 8)])
def test_an_anchor_deleted_in_mid_walk(server, dev, site, how, per_ms, page):
    load(server, dev, 750, per_ms=per_ms)
    on_page(server, page, lambda request: getattr(server, how)(request.query["before"]))
    night(server, site)
    assert len(server.truth(dev)) == 749
    assert site.messages("dev").keys() >= server.truth(dev).keys()


def test_a_broken_walk_resumes_and_catches_up(server, dev, site):
    ids = load(server, dev, 1500)
    on_page(server, 6, fail)
    assert not site.sync().ok
    assert 900 < len(site.messages("dev")) < 1500
    server.edit(ids[-1], "edited meanwhile")
    server.delete(ids[-2])
    server.post(dev, "posted meanwhile")
    night(server, site)
    assert site.messages("dev") == server.truth(dev)
    assert all("before" in query for query in pages(server)) and len(pages(server)) <= 6


def test_a_walk_resumes_when_every_saved_anchor_is_gone(server, dev, site):
    load(server, dev, 1600)
    on_page(server, 8, fail)
    assert not site.sync().ok
    for query in pages(server)[1:]:
        server.hard_delete(query["before"])
    night(server, site)
    assert site.messages("dev") == server.truth(dev)


def test_a_full_read_sees_what_since_cannot(server, dev, site):
    ids = load(server, dev, 450)
    night(server, site)
    for index in (0, 250, 251, -1):  # the oldest, a page's border, the newest
        server.hard_delete(ids[index])
    server.post(dev, "imported", at=5000)
    night(server, site)
    assert set(site.messages("dev")) == set(ids)
    night(server, site, full=True)
    assert site.messages("dev") == server.truth(dev)


@pytest.mark.parametrize("how", ["delete", "hard_delete"])
def test_an_emptied_channel(server, dev, site, how):
    ids = load(server, dev, 3)
    night(server, site)
    server.stale_cache = True
    for post in ids:
        getattr(server, how)(post)
    night(server, site, full=True)
    assert site.messages("dev") == {}


def test_a_restored_post_returns(server, dev, site):
    ids = load(server, dev, 3)
    night(server, site)
    server.delete(ids[1])
    night(server, site)
    server.restore(ids[1])
    night(server, site, full=True)
    assert set(site.messages("dev")) == set(ids)


def test_a_post_that_a_page_left_out_is_not_taken_for_deleted(server, dev, site):
    ids = load(server, dev, 5)
    night(server, site)
    del server.channel(dev).timeline[2]
    night(server, site, full=True)
    assert set(site.messages("dev")) == set(ids)


def test_losing_access_between_page_and_look_up_removes_nothing(server, dev, site):
    ids = load(server, dev, 5)
    night(server, site)
    del server.channel(dev).timeline[2]
    server.before_request = lambda request: (
        request.method == "POST" and (request.path.endswith("/posts/ids") and server.leave(dev))
    )
    assert "may not read acme/dev" in site.sync(full=True).failures[0][2]
    server.before_request = None
    server.join(dev)
    server.stale_cache = True
    site.sync()
    assert set(site.messages("dev")) == set(ids)


def test_a_server_that_confirms_nothing_removes_nothing(server, dev, site):
    ids = load(server, dev, 5)
    night(server, site)
    del server.channel(dev).timeline[2]
    none_exist = ApiError(404, "app.post.get.app_error").response
    server.before_request = lambda request: request.path.endswith("/posts/ids") and none_exist
    assert "will not confirm" in site.sync(full=True).failures[0][2]
    assert set(site.messages("dev")) == set(ids)


def test_empty_answers_are_not_taken_for_an_emptied_channel(server, dev, site):
    ids = load(server, dev, 5)
    night(server, site)
    server.channel(dev).timeline.clear()
    server.before_request = lambda request: request.path.endswith("/posts/ids") and Response([])
    assert "will not confirm" in site.sync(full=True).failures[0][2]
    assert set(site.messages("dev")) == set(ids)


def gap_reported(site):
    return "plan" in str(site.status()).lower()


def test_a_history_limit_hides_but_does_not_delete(server, dev, site):
    ids = load(server, dev, 700)
    night(server, site)
    assert not gap_reported(site)
    server.visible_from_ms = server.posts[ids[400]].create_at
    server.hard_delete(ids[10])
    server.hard_delete(ids[400])
    night(server, site, full=True)
    assert set(site.messages("dev")) == set(ids) - {ids[400]}
    assert gap_reported(site)

    server.visible_from_ms = 0
    server.hard_delete(ids[350])
    night(server, site, full=True)
    assert set(site.messages("dev")) == set(ids) - {ids[400]}  # gone while hidden, so in doubt
    assert not gap_reported(site)

    server.hard_delete(ids[20])  # seen again since
    night(server, site, full=True)
    assert set(site.messages("dev")) == set(ids) - {ids[400], ids[20]}


def test_a_hidden_root_does_not_end_the_walk(server, dev, site):
    ids = load(server, dev, 500)
    reply = server.reply(ids[0], "late reply")
    server.visible_from_ms = server.posts[ids[50]].create_at
    night(server, site)
    assert set(site.messages("dev")) == {*ids[50:], reply}
    assert gap_reported(site)


def test_a_wholly_hidden_channel_is_kept(server, dev, site):
    ids = load(server, dev, 5)
    night(server, site)
    server.visible_from_ms = server.now_ms
    night(server, site, full=True)
    assert set(site.messages("dev")) == set(ids)


def test_faults_are_ridden_out(server, dev, deploy, monkeypatch):
    monkeypatch.setattr("backscroll.retrying.FIRST_WAIT_SECONDS", 0)
    load(server, dev, 700)
    site = deploy(configuration(server, "acme/dev", retries=3, timeout_seconds=0.5), env=server.env)
    server.inject(["429", None, "500", None, None, "cut", None, "timeout", None, "502", "429"])
    night(server, site)
    assert not server.faults
    assert site.messages("dev") == server.truth(dev)


def test_a_server_under_a_sub_path(deploy):
    with MattermostServer("/company/chat") as server:
        server.add_channel("acme/dev")
        post = server.post("acme/dev", "quote", files=[server.upload("a.txt", "quasar")])
        site = deploy(configuration(server, "acme/dev"), env=server.env)
        night(server, site)
    link = f"{server.origin}/company/chat/acme/pl/{post}"
    assert site.search("quasar", "dev")["hits"][0]["url"] == link


def test_a_server_that_gives_only_the_essentials(deploy):
    """Short ids, no empty field, no listing of archives, and JSON that is not labelled as such."""

    def bare(value):
        if isinstance(value, dict):
            kept = {k: v for k, v in value.items() if (v or k == "order") and k not in OPTIONAL}
            return {key: bare(each) for key, each in kept.items()}
        return list(map(bare, value)) if isinstance(value, list) else value

    class BareServer(MattermostServer):
        def respond(self, request):
            if request.path.endswith("/deleted"):
                request.path += "/unknown"
            request.path = request.path.replace("chan-1", channel)
            response = super().respond(request)
            return Response(
                json.dumps(bare(response.body)).replace(channel, "chan-1"), response.status
            )

    with BareServer() as server:
        channel = server.add_channel("acme/dev", joined=False)
        ids = load(server, channel, 5)
        site = deploy(configuration(server, "acme/dev", "acme/d*"), env=server.env)
        night(server, site)
        server.delete(ids[0])
        server.hard_delete(ids[1])
        night(server, site, full=True)
        assert site.messages("dev") == server.truth(channel)
