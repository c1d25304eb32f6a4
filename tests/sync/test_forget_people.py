"""`forget --search`, and `--author` with `--keep-files`."""

import pytest

from backscroll.errors import NotFound, UsageError
from backscroll.retrieval.words import query_words
from backscroll.sync import forgetting
from backscroll.sync.forgetting import forget, forget_matches, lift
from tests.support.contents import problems


def by_search(office, query, *, department=None, confirmed=True):
    words = [word.is_in for word in query_words(query)]
    return forget_matches(office.site.settings, words, department=department, confirmed=confirmed)


def test_a_search_lists_every_match_and_forgets_only_those_messages(office):
    about = [f"김민준{ending} 병가 {n}" for n, ending in enumerate(["이", "은", "님", ""] * 2)]
    others = ["김민지 병가", "민준 병가"]
    office.load(about + others, apart_ms=1000)  # one chunk
    office.say("chart", uploads={"chart.txt": "김민준 과장".encode()})
    office.sync()
    before = office.files_on_disk()
    preview = office.site.cli("forget", "--search", "김민준").stdout
    assert [text for text in about + others if f": {text}" in preview] == about
    assert "chart.txt" in preview and office.files_on_disk() == before
    outcome = by_search(office, "김민준")
    assert list(outcome.documents_left.values()) == ["chart.txt"]
    office.sync(full=True)
    assert office.texts() == sorted([*others, "chart"]) and not office.site.holding("김민준은")
    assert "김민준" not in str(forgetting.list_rules(office.site.settings))
    lift(office.site.settings, outcome.rule_id)
    office.sync()
    assert set(about) < set(office.texts())


def test_a_search_needs_every_word_in_one_message_of_the_department(office):
    office.load(["hana is ill", "hana", "ill", "hanako is ill"], apart_ms=1000)
    office.say("hana is ill", to=office.sales)
    office.sync()
    with pytest.raises(UsageError, match="no word"):
        by_search(office, " ?! ")
    with pytest.raises(NotFound):
        by_search(office, "hanna")
    by_search(office, "Hana ill", department="dev")
    assert office.texts() == ["hana", "hanako is ill", "ill"] and office.texts("sales")


def test_an_authors_files_can_be_kept(office):
    root = office.say("alpaca", "hana", uploads={"manual.txt": b"badger"})
    office.say("thanks", root=root)
    office.say("alpaca again", "hana")
    office.sync()
    settings = office.site.settings
    outcome = forget(settings, "author", "hana", department=None, confirmed=True, keep_files=True)
    assert [(one.messages, one.documents) for one in outcome.affected] == [(2, 0)]
    assert not office.site.holding("alpaca") and office.found("badger")
    assert not problems(office.site)
    office.say("alpaca later", "hana", uploads={"more.txt": b"coyote"})
    office.say("alpaca last", "hana")
    office.sync(full=True)
    assert office.site.import_(office.export()).ok
    assert not office.site.holding("alpaca") and office.found("badger") and office.found("coyote")
    lift(settings, outcome.rule_id)
    office.sync()
    assert sum("alpaca" in text for text in office.texts()) == 4


def test_the_text_is_hidden_before_it_is_erased(office, monkeypatch):
    office.say("alpaca", "hana", uploads={"manual.txt": b"badger"})
    office.sync()
    monkeypatch.setattr(forgetting, "settle", lambda writer: None)
    forget(office.site.settings, "author", "hana", department=None, confirmed=True, keep_files=True)
    assert office.site.holding("alpaca") and not office.found("alpaca")
    office.sync()
    assert not office.site.holding("alpaca") and office.found("badger")
