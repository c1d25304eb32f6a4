import json
from contextlib import closing
from datetime import datetime

from backscroll.clock import DAY_MS, now_ms
from backscroll.index.opening import open_store
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from backscroll.service.console.empty_result import explain_empty
from backscroll.service.console.overview import MOST_BARS, overview
from tests.support.company import DEPARTMENTS, TOKENS, request
from tests.support.embeddings import EmbeddingServer


def seen_by(company, department):
    with (
        closing(Searcher(company.site.settings)) as searcher,
        searcher.view(Caller(department)) as view,
    ):
        return overview(view)


def by_name(page):
    return {source["source"].rpartition("/")[2]: source for source in page["sources"]}


def test_the_overview_shows_gaps_skipped_files_and_tokens(company):
    company.say("dev", "first", when="2026-03-04T23:30")
    company.say("dev", "second", when="2026-03-23T00:30")
    (company.handbook / "broken.pdf").write_bytes(b"%PDF-1.7 and no more")
    with EmbeddingServer() as embedder:
        company.site.configure(company.toml(tables=embedder.toml))
        company.sync()
    page = seen_by(company, "dev")

    assert list(by_name(page)) == ["dev", "town-square", "folder:handbook"]
    bars = zip(page["axis"]["starts"], by_name(page)["dev"]["bars"], strict=True)
    assert page["axis"]["starts"][0] == "2026-03-02" and sum(n for _, n in bars) == 2
    assert [(file["item"], file["reason"][:7]) for file in page["files"]] == [
        ("broken.pdf", "damaged")
    ]
    assert by_name(page)["folder:handbook"]["documents"] == 1
    assert {run["department"] for run in page["runs"]} == {"dev", "company"}
    assert 0 < sum(run["tokens"] for run in page["runs"]) <= embedder.tokens


def test_the_chart_reaches_today_in_a_bounded_number_of_bars(company):
    for days in (9, 9, 7):
        company.chat.post("acme/dev", "hello", at=now_ms() - days * DAY_MS)
    company.chat.post("acme/sales", "from long ago", at=1000)
    company.sync()
    assert by_name(seen_by(company, "dev"))["dev"]["bars"] == [2, 0, 1, *[0] * 7]
    assert len(seen_by(company, "sales")["axis"]["starts"]) <= MOST_BARS


def test_a_day_is_counted_under_the_offset_of_its_time(company):
    company.site.configure(company.toml().replace("Asia/Seoul", "America/New_York"))
    # Sunday night in winter and Monday morning in summer: either offset alone moves one a week.
    for moment in ("2025-01-05T23:30-05:00", "2025-07-07T00:30-04:00"):
        company.chat.post(
            "acme/dev", "hi", at=int(datetime.fromisoformat(moment).timestamp()) * 1000
        )
    with open_store(company.sync().settings, "read") as store:
        index = store.index("dev")
        days = index.messages.count_by_day(index.sources.all()[0].key, company.site.settings.zone)
    assert {str(day): count for day, count in days.items()} == {"2025-01-05": 1, "2025-07-07": 1}


def test_an_empty_result_is_explained_within_the_callers_scope(company):
    company.say("finance", "budget approved", "minsu", "2026-03-02T10:00")
    company.say("finance", "lunch", "jiwon", "2026-04-02T10:00")
    company.say("board", "budget and merger", "jiwon", "2020-01-01T10:00")
    with closing(Searcher(company.sync().settings)) as searcher:

        def explain(counting=False, **arguments):
            found = explain_empty(searcher, Caller("finance"), arguments, counting=counting)
            assert found["begins"] == {
                "conversation": "2026-03-02T10:00:00+09:00",
                "document": None,
            }
            return found["filters"], found["together"]

        assert explain(query="budget", author="jiwon", kind="conversation") == (["author"], False)
        assert explain(author="jiwon", before="2026-04-01") == (["author", "before"], False)
        assert explain(query="budget", pinned=True, reaction="✅") == (["pinned", "reaction"], True)
        assert explain(query="merger", author="minsu") == ([], False)
        assert explain(query="merger", before="2021-01-01") == (["before"], False)
        assert explain(True, query="budget lunch", author="minsu") == ([], False)
        assert explain(True, query="lunch", author="minsu", by="day") == (["author"], False)


def test_closed_sources_leave_no_trace(company):
    company.chat.add_channel("acme/former")
    company.chat.post("acme/finance", "the budget", at=now_ms() - DAY_MS)
    for channel in ("acme/board", "acme/former"):
        upload = company.chat.upload("merger.pdf", b"%PDF-1.7 and no more")
        company.chat.post(channel, "the merger", at=now_ms() - 50 * DAY_MS, files=[upload])
    wider = DEPARTMENTS.replace('acme/finance"', 'acme/finance", "mattermost:acme/former"')
    company.site.configure(company.toml(departments=wider))
    company.sync()
    company.site.backfill("mattermost:acme/board")
    company.chat.compliance = True
    company.chat.leave("acme/board")
    company.site.configure(company.toml(departments=DEPARTMENTS))
    assert not company.site.sync().ok
    assert "board" in json.dumps(company.site.status()["departments"]["finance"]["failures"])
    page = seen_by(company, "finance")

    assert not any(word in json.dumps(page) for word in ("board", "former", "merger", "acme/dev"))
    assert [(one["messages"], one["failed"], one["bars"]) for one in page["sources"]] == [
        (1, False, [1, 0])
    ]
    assert [(run["changes"], run["tokens"], run["failed"]) for run in page["runs"]] == [
        ([0, 0, 0], None, []),
        ([1, 0, 0], None, []),
    ]


def test_a_failed_or_stale_source_is_marked(company):
    titled = DEPARTMENTS.replace("acme/dev", "~dev")
    company.site.configure(company.toml(departments=titled))
    assert "mattermost:~dev" in seen_by(company, "dev")["unread"]
    company.sync()
    stale = company.toml("stale_after_hours = 1e-9", departments=titled)
    company.site.configure(stale, company.env | {"MATTERMOST_TOKEN": "revoked"})
    company.site.sync()

    sources = by_name(seen_by(company, "dev"))
    assert (sources["dev"]["state"], sources["dev"]["failed"]) == ("stale", True)
    assert not sources["folder:handbook"]["failed"]


def test_the_routes_need_a_token_and_are_the_bots_own(company):
    company.say("finance", "예산안을 확정했습니다")
    company.say("board", "예산안은 비밀입니다")
    site, token, question = company.sync(), TOKENS["finance"], {"query": "예산안"}
    board = company.channels["board"]
    [ref] = [
        hit["ref"]
        for hit in site.search("비밀", "finance", channel=board)["hits"]
        if hit.get("restricted")
    ]
    inside = {"token": token, "headers": {"Backscroll-Channel": board}}
    with site.serve() as url:
        for route, body in (("overview", None), ("search", question), ("read", {"ref": ref})):
            assert request(url, f"/console/{route}?token={token}", body)[0] == 401
        _, bots = request(url, "/v1/tools/rag_search", question, token=token)
        _, ours = request(url, "/console/search", question, **inside)
        assert request(url, "/console/read", {"ref": ref, **question}, **inside)[0] == 404
        for wrong in ([], {"query": 5}, {"channel": board, **question}):
            assert request(url, "/console/search", wrong, token=token)[0] == 422

    [hit] = ours["hits"]
    assert [text for text, matched in hit.pop("parts") if matched] == ["예산안"]
    assert hit.pop("refs") == [hit["ref"]]
    assert [hit] == bots["hits"]
    assert token not in site.log.read_text()
    with closing(open_store(site.settings, "read").audit()) as audit:
        assert {(call.asker, call.channel) for call in audit.recent("finance", 5)} == {
            ("console", None)
        }
