"""Uploads, through the real driver and the sync engine."""

import pytest

from tests.support import mattermost_site
from tests.support.loopback import Response
from tests.support.mattermost import ApiError
from tests.support.mattermost_site import configuration, load, night

server, dev, site = mattermost_site.server, mattermost_site.dev, mattermost_site.site


@pytest.fixture
def upload(server, dev):
    """A file on an old post with no text, among other posts."""
    load(server, dev, 5)
    file_id = server.upload("견적서.txt", "단가는 quasar 기준입니다")
    server.post(dev, "", "joon", files=[file_id])
    return server.files[file_id]


@pytest.mark.parametrize("described", [True, False])
def test_an_upload_is_cited_by_its_post(server, site, upload, described):
    server.omit_file_metadata = not described
    night(server, site)
    hit = site.search("quasar", "dev")["hits"][0]
    assert (hit["title"], hit["items"], hit["authors"]) == ("견적서.txt", [upload.id], ["joon"])
    assert hit["url"] == f"{server.url}/acme/pl/{upload.post_id}"


def test_it_is_never_downloaded_twice(server, site, upload):
    night(server, site)
    server.edit(upload.post_id, "now with a caption")
    night(server, site)
    server.omit_file_metadata = True
    night(server, site, full=True)
    assert upload.downloads == 1 and upload.id in site.files("dev")


@pytest.mark.parametrize("how", ["delete", "hard_delete", "edit"])
def test_it_goes_with_its_post(server, site, upload, how):
    night(server, site)
    getattr(server, how)(upload.post_id, **{"files": ()} if how == "edit" else {})
    night(server, site, full=how == "hard_delete")
    assert site.files("dev") == {}


def test_a_json_file_arrives_as_its_bytes(server, dev, site):
    file_id = server.upload("a.json", '{"quasar":   1.50}')
    server.post(dev, "settings", files=[file_id])
    night(server, site)
    assert "1.50" in site.files("dev")[file_id]


def test_a_storage_failure_is_retried_though_the_post_is_unchanged(server, site, upload):
    upload.status = 404
    for _ in range(2):
        server.advance(days=1)
        assert "file storage" in site.sync().failures[0][2]
    upload.status = 200
    night(server, site)
    assert "quasar" in site.files("dev")[upload.id]


@pytest.mark.parametrize("how", ["delete", "hard_delete", "hide"])
def test_a_failure_ends_with_its_post(server, site, upload, how):
    upload.status = 404
    server.advance(days=1)
    assert not site.sync().ok
    server.stale_cache = True
    if how == "hide":
        server.visible_from_ms = server.now_ms
    else:
        getattr(server, how)(upload.post_id)
    night(server, site)
    assert len(site.messages("dev").keys() - {upload.post_id}) == 5
    assert (upload.post_id in site.messages("dev")) == (how == "hide")


def test_a_plugins_refusal_is_listed_and_left_alone(server, site, upload):
    upload.status = 403
    night(server, site)
    assert "forbidden" in str(site.status())
    night(server, site, full=True)
    assert not any("/files/" in request.path for request in server.requests)


def test_losing_the_channel_during_a_download_is_not_final(server, dev, site, upload):
    server.before_request = lambda request: "/files/" in request.path and server.leave(dev)
    assert not site.sync().ok
    server.before_request = None
    server.join(dev)
    night(server, site)
    assert "quasar" in site.files("dev")[upload.id]


def test_a_cut_download_starts_again(server, dev, deploy, monkeypatch):
    monkeypatch.setattr("backscroll.retrying.FIRST_WAIT_SECONDS", 0)
    text = "\n".join(f"line {number}" for number in range(20_000))
    file_id = server.upload("long.txt", text)
    server.post(dev, "log", files=[file_id])

    def cut_the_download(request):
        if request.path.endswith("/users/ids"):  # the request before it
            server.inject(["cut"])

    server.before_request = cut_the_download
    site = deploy(configuration(server, "acme/dev", retries=1), env=server.env)
    night(server, site)
    assert server.files[file_id].downloads == 2
    assert site.files("dev")[file_id].split() == text.split()


def test_an_excluded_upload_is_not_fetched_even_when_its_name_is_withheld(server, deploy, upload):
    site = deploy(configuration(server, "acme/dev", extra='exclude = ["*견적*"]'), env=server.env)
    server.omit_file_metadata = True
    unknown = ApiError(404, "app.post.get.app_error").response
    server.before_request = lambda request: request.path.endswith("/info") and unknown
    server.advance(days=1)
    assert "does not describe" in site.sync().failures[0][2]
    server.before_request = None
    night(server, site)
    assert upload.downloads == 0 and site.files("dev") == {}


@pytest.mark.parametrize("described", [True, False])
def test_a_plans_storage_limit_keeps_the_text(server, site, upload, described):
    server.omit_file_metadata = not described
    night(server, site)
    upload.archived = True
    night(server, site, full=True)
    assert "quasar" in site.files("dev")[upload.id]


def test_a_file_that_retention_removed_is_erased(server, dev, site):
    expired, kept = server.upload("old.txt", "quasar"), server.upload("new.txt", "pulsar")
    post = server.post(dev, "two files", files=[expired, kept])
    night(server, site)
    server.expire(expired)
    night(server, site, full=True)
    assert site.files("dev") == {kept: "pulsar"} and post in site.messages("dev")
    assert not site.holding("quasar") and not site.holding("old.txt")
    night(server, site)


def test_a_file_removed_between_listing_and_download_leaves_nothing(server, site, upload):
    server.before_request = lambda request: "/files/" in request.path and server.expire(upload.id)
    night(server, site)
    assert site.files("dev") == {}


@pytest.mark.parametrize("body", ["<html>404</html>", {"id": "not_found", "message": "No."}])
def test_a_proxys_404_erases_no_file(server, site, upload, body):
    night(server, site)
    server.omit_file_metadata = True
    server.before_request = lambda request: "/files/" in request.path and Response(body, 404)
    assert not site.sync(full=True).ok
    assert site.found("quasar", "dev") == [upload.id]


@pytest.mark.parametrize("described", [True, False])
def test_a_file_withheld_by_policy_is_listed_until_it_is_released(
    server, dev, site, upload, described
):
    night(server, site)
    server.omit_file_metadata = not described
    server.channel(dev).files_withheld = True
    night(server, site, full=True)
    assert not site.holding("quasar")
    listed = str(site.status())
    assert "policy or plugin withholds" in listed and upload.post_id in listed
    server.channel(dev).files_withheld = False
    night(server, site, full=True)
    assert list(site.files("dev")) == site.found("quasar", "dev") == [upload.id]


@pytest.mark.parametrize("fault", ["trickle", "trickle-headers"])
@pytest.mark.parametrize("before", ["/channels", "/users/ids"], ids=["listing", "download"])
def test_a_trickling_answer_is_given_up(server, deploy, upload, before, fault):
    site = deploy(configuration(server, "acme/dev", timeout_seconds=0.3), env=server.env)
    server.before_request = lambda request: request.path.endswith(before) and server.inject([fault])
    assert "did not answer within 0.3 seconds" in site.sync().failures[0].reason
    assert not any(site.files("dev").values())
