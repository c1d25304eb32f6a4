import pytest

from backscroll.config import load_settings
from backscroll.errors import Unreadable, UsageError
from backscroll.extract import limits
from backscroll.messages import (
    accepted_language,
    describe,
    locale_language,
    translate,
    translate_fields,
    with_codes,
)
from backscroll.messages.recognition import MAX_MESSAGE_CHARS
from backscroll.text import some_of

KEYWORD_ONLY = "No embedding model is configured, so this search was by keyword only."


def test_a_message_inside_another_is_translated_too():
    text = (
        "This search was by keyword only, as embedding failed. The embedding server at e.test "
        "cannot be reached; check the network and `base_url` in [embedding]."
    )
    assert translate(text, "en") == text
    assert translate(text, "ko") == (
        "임베딩에 실패해 키워드로만 검색했습니다. 임베딩 서버(e.test)에 연결할 수 없습니다. "
        "네트워크와 [embedding]의 `base_url`을 확인하세요."
    )
    assert describe(text)["params"]["error"]["params"] == {
        "name": {"code": "embedding.server", "params": {"host": "e.test"}}
    }


def test_a_file_reason_has_the_code_of_its_kind():
    assert describe(str(limits.encrypted()))["code"] == "file.encrypted"
    reason = str(Unreadable("oversized", "it holds over 9 files; split it into smaller files"))
    assert translate(reason, "ko") == "너무 큼: 안에 든 파일이 9개를 넘습니다. 작은 파일로 나누세요"


def test_each_item_of_a_list_is_translated():
    names = some_of([f"chat:{name} (last synced 어제)" for name in "abcd"], 2)
    assert translate(f"Stale, so recent changes are missing: {names}.", "ko").endswith(
        ": chat:a(마지막 동기화 어제), chat:b(마지막 동기화 어제) 외 2개."
    )


@pytest.mark.parametrize("name", ["try again later", "{written}", "{0.__class__}", "a; b. c", ""])
def test_a_users_text_stays_as_it_is(name):
    assert translate(f"No author is called `{name}`.", "ko") == f"`{name}` 작성자는 없습니다."


@pytest.mark.parametrize(
    "text",
    [
        "",
        "A plug-in's own words: nothing more.",
        "The embedding server at e.test did something new.",
        "a: " * 3000 + ".",
        "Warning: " + "x" * MAX_MESSAGE_CHARS,
    ],
    ids=lambda text: text[:20],
)
def test_an_unknown_message_keeps_its_words(text):
    assert translate(text, "ko") == text
    assert describe(text) == {"code": "unknown", "params": {}}


def test_nesting_past_the_limit_keeps_its_words():
    assert translate("partly read: " * 700, "ko").endswith("partly read: " * 600)


@pytest.mark.parametrize(
    ("line", "korean"),
    [
        ('timezon = "UTC"', "`timezon` 키는 없습니다. `timezone` 아닌가요?"),
        ('timezone = "Seoul"', "`Seoul` 시간대는 없습니다. Asia/Seoul 같은 이름을 쓰세요."),
        ("reconcile_days = 0", "`reconcile_days`: 0보다 커야 합니다."),
        ('bots = "a"', "`bots`: 목록이어야 합니다."),
    ],
)
def test_configuration_errors_are_translated(tmp_path, line, korean):
    file = tmp_path / "backscroll.toml"
    file.write_text(f"{line}\n[departments.dev]\n")
    with pytest.raises(UsageError) as caught:
        load_settings(file)
    translated = translate(str(caught.value), "ko")
    assert translated.startswith(f"{file}: ")
    assert translated.endswith(korean)


def test_only_our_own_fields_are_touched():
    result = {"warnings": [KEYWORD_ONLY], "rows": [{"reason": "damaged"}], "hits": []}
    codes = [{"code": "search.no_model", "params": {}}]
    assert with_codes(result) == result | {"warning_codes": codes}
    assert translate_fields(result, "ko") == result | {"warnings": [translate(KEYWORD_ONLY, "ko")]}
    assert with_codes(result, max_chars=160) == result
    assert with_codes({"warnings": []}) == {"warnings": []}


def test_the_language_follows_the_first_choice():
    assert locale_language({"LANG": "ko_KR.UTF-8", "LC_ALL": ""}) == "ko"
    assert locale_language({"LANG": "ko_KR.UTF-8", "LC_ALL": "C"}) == "en"
    assert locale_language({"LANG": "kok_IN"}) == locale_language({}) == "en"
    assert accepted_language("ko-KR,ko;q=0.9,en;q=0.8") == "ko"
    assert accepted_language("en-US,ko;q=0.5") == "en"


def test_doctor_translates_the_failure_that_it_quotes():
    text = (
        "The last run failed: slack:dev the Slack app is not in this channel; /invite it there "
        "Once mended, run `backscroll sync`; `backscroll status` lists every failure."
    )
    assert "slack:dev 소스가 실패했습니다: Slack 앱이 이 채널에 없습니다." in translate(text, "ko")
