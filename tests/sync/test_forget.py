"""`forget` in all its forms."""

import json
import shutil

import pytest

from backscroll.errors import NotFound, UsageError
from backscroll.sync import forgetting
from backscroll.sync.forgetting import forget, lift, list_rules
from backscroll.sync.upkeep import backup, reindex
from tests.support.company import request
from tests.support.contents import problems
from tests.support.office import DEV, SALES


def hit(office, query, department="dev"):
    return office.site.search(query, department, mode="keyword")["hits"][0]


def test_a_preview_changes_nothing_and_the_real_thing_prints_no_text(office):
    office.say("alpaca")
    office.sync()
    url, before = hit(office, "alpaca")["url"], office.files_on_disk()
    preview = office.site.cli("forget", url)
    assert "alpaca" in preview.stdout and "--yes" in preview.stdout
    assert office.files_on_disk() == before
    done = office.site.cli("forget", url, "--yes")
    assert done.returncode == 0 and "alpaca" not in done.stdout
    assert "backups" in done.stdout and "memories" in done.stdout
    assert not office.site.holding("alpaca") and not problems(office.site)


@pytest.mark.parametrize("first_by", ["sync", "import"])
@pytest.mark.parametrize("kind", ["item", "author", "source"])
def test_nothing_brings_it_back_until_the_rule_is_lifted(office, kind, first_by):
    post = office.say("alpaca", "hana")
    office.say("badger")
    export = office.export()
    assert (office.run() if first_by == "sync" else office.site.import_(export)).ok
    name = {"item": hit(office, "alpaca")["ref"], "author": "hana", "source": DEV}[kind]
    rule_id = office.forget(name, kind).rule_id
    others = [] if kind == "source" else ["badger"]

    def check(report, department="dev"):
        assert report.ok and office.texts(department) == others
        assert not office.site.holding("alpaca") and "alpaca" not in str(office.embedder.texts)

    office.chat.edit(post, "alpaca again")
    check(office.sync(full=True))
    check(office.site.import_(export))
    check(reindex(office.site.settings))
    office.site.drop_department("dev")
    check(office.site.import_(export))
    check(office.sync())
    office.configure(dev=[], sales=[DEV])
    check(office.sync(full=True), "sales")

    assert [rule["id"] for rule in list_rules(office.site.settings)] == [rule_id]
    lift(office.site.settings, rule_id)
    office.sync()
    assert office.texts("sales") == ["alpaca again", "badger"]


def test_a_threads_root_leaves_the_context_of_its_replies(office):
    root = office.say("alpaca is the topic")
    for number in range(60):
        office.chat.reply(root, f"reply {number} " + "and so on " * 10)
    office.sync()
    assert sum("alpaca" in text for text in office.embedder.texts) > 1
    office.forget(root)
    assert not office.site.holding("alpaca") and len(office.texts()) == 60


def test_an_author_goes_from_every_department_with_their_uploads_and_name(office):
    office.chat.add_user("hana", "하나", "독고")
    office.say("alpaca", "hana", uploads={"a.txt": "badger"})
    office.say("coyote", "hana", to=office.sales)
    office.say("dingo")
    office.sync()
    assert office.site.holding("독고")
    outcome = office.forget("hana", "author")
    counts = [(one.department, one.messages, one.documents) for one in outcome.affected]
    assert counts == [("dev", 1, 1), ("sales", 1, 0)]
    office.chat.users[office.chat.user_id("hana")]["username"] = "hana.d"
    office.say("egret", office.chat.user_id("hana"))
    office.sync(full=True)
    assert not any(map(office.site.holding, ("alpaca", "badger", "coyote", "egret", "독고")))
    assert office.texts() == ["dingo"]


def test_a_leaked_file_goes_wherever_its_content_turns_up(office):
    notes = office.site.root / "notes"
    notes.mkdir()
    (notes / "readme.txt").write_text("harmless")
    (notes / "zebra-pay.txt").write_text("연봉 alpaca")
    office.configure(dev=[DEV, "folder:notes"], sales=[SALES])
    office.say("see this", to=office.sales, uploads={"zebra-copy.txt": "연봉 alpaca"})
    office.say("and this", uploads={"zebra-cp949.txt": "연봉 alpaca".encode("cp949")})
    office.sync()
    hits = office.site.search("alpaca", "dev", source="folder:notes")["hits"]
    outcome = office.forget(next(one["ref"] for one in hits if "alpaca" in one["text"]))
    assert sum(one.documents for one in outcome.affected) == 3

    office.say("once more", to=office.sales, uploads={"zebra-later.txt": "연봉 alpaca"})
    for full in (False, True):
        report = office.sync(full=full)
        assert not office.site.holding("alpaca") and not office.site.holding("zebra")
        assert "zebra" not in json.dumps([office.site.status(), report.as_json()])
        assert not any("alpaca" in text or "zebra" in text for text in office.embedder.texts)
    assert {upload.downloads for upload in office.chat.files.values()} == {1}
    assert not office.status("sales")["documents"]

    lift(office.site.settings, outcome.rule_id)
    office.sync()
    assert office.found("alpaca") and office.status()["documents"] == 3
    assert office.status("sales")["documents"] == 2


def test_a_failed_file_leaves_no_trace_in_status(office):
    post = office.say("see this", uploads={"zebra.txt": "alpaca"})
    next(iter(office.chat.files.values())).status = 404
    assert not office.run().ok and "zebra" in str(office.status())
    office.forget(post)
    assert not office.site.holding("zebra") and not office.status()["failures"]
    office.sync(full=True)


def test_a_source_that_was_taken_out_goes_with_its_checkpoints(office):
    office.say("alpaca")
    office.sync()
    office.configure(sales=[SALES])
    office.forget(DEV)
    assert not office.status()["sources"]
    assert not office.site.holding("alpaca")
    with office.site.index("dev") as index:
        assert not index.database.rows("SELECT 1 FROM checkpoints UNION SELECT 1 FROM failures")


def test_it_says_who_was_shown_it(office):
    office.configure(dev={"sources": [DEV], "token_env": "MATTERMOST_TOKEN"})
    office.say("alpaca begins")
    second = office.chat.post(office.dev, "and goes on")
    office.say("badger")
    office.sync()
    with office.site.serve() as url:
        for asker, query in (("hana", "alpaca"), ("joon", "badger")):
            arguments, headers = {"query": query, "mode": "keyword"}, {"Backscroll-Asker": asker}
            request(
                url, "/v1/tools/rag_search", arguments, token=office.chat.token, headers=headers
            )
        assert [call.asker for call in office.forget(second).shown] == ["hana"]
        assert not office.site.holding("goes on")


def test_what_is_unknown_or_ambiguous_is_refused(office):
    for name in ("minsu", "minsu2"):
        office.chat.add_user(name, "민수", "김")
        office.say("alpaca", name)
    office.sync()
    with pytest.raises(NotFound):
        office.forget("mattermost:acme/nowhere")
    with pytest.raises(UsageError):
        office.forget("김민수", "author")
    with pytest.raises(UsageError):
        lift(office.site.settings, 7)
    assert not list_rules(office.site.settings) and len(office.texts()) == 2


def test_with_a_department_nothing_goes_from_any_other(office):
    office.say("alpaca", "hana", uploads={"a.txt": "dingo"})
    office.say("badger", "hana", to=office.sales, uploads={"b.txt": "dingo"})
    office.sync()
    forget(office.site.settings, "author", "hana", department="dev", confirmed=True)
    office.say("coyote", "hana")
    office.sync(full=True)
    assert not office.texts() and office.texts("sales") == ["badger"]
    office.configure(sales=[SALES, DEV])  # the rule follows the channel, and only that one
    office.sync(full=True)
    assert office.texts("sales") == ["badger"] and office.found("dingo", "sales")


def test_only_an_exact_and_unique_name_is_erased(office):
    office.chat.add_user("hana", "하나", "독고")
    office.chat.add_team("labs")
    office.say("alpaca", "hana")
    office.say("badger", to=office.chat.add_channel("labs/dev"))
    office.configure(dev=[DEV, "mattermost:labs/dev"])
    office.sync()
    for name in ("독고 과장님", "하나", "han", "hana님", "@"):
        with pytest.raises(UsageError, match="exact name"):
            office.forget(name, "author")
    for name in ("dev", "mattermost:dev", "mattermost:acme/d*", "*"):
        with pytest.raises(UsageError, match="not one source"):
            office.forget(name, "source")
    with pytest.raises(UsageError, match="several sources"):
        office.site.backfill("mattermost:dev", allow_removal=True)
    assert office.forget("독고하나", "author", confirmed=False).label == "@hana"
    assert not list_rules(office.site.settings)


@pytest.mark.parametrize(
    "how", ["cut short", pytest.param("restored", marks=pytest.mark.sqlite_only)]
)
def test_a_rule_hides_what_is_still_stored_and_verify_tells(office, monkeypatch, tmp_path, how):
    office.say("alpaca", "hana", uploads={"a.txt": "badger"})
    kept = office.say("coyote")
    office.say("dingo", to=office.sales)
    office.sync()
    if how == "restored":
        backup(office.site.settings, tmp_path / "copy")
    with monkeypatch.context() as patch:
        if how == "cut short":
            patch.setattr(forgetting, "settle", lambda run: None)
        office.forget("hana", "author")
        office.forget(SALES, "source")
    for name in ("dev.db", "sales.db") if how == "restored" else ():
        shutil.copy(tmp_path / "copy" / name, office.site.data)
    assert office.site.holding("alpaca") and str(problems(office.site)).count("still on disk") == 2
    assert office.found("alpaca badger coyote") == [kept] and not office.found("dingo", "sales")
    office.sync()
    assert not any(map(office.site.holding, ("alpaca", "badger", "dingo")))
