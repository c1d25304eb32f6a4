import random
import subprocess
import sys

import pytest

from backscroll.connectors.slack.render import Renderer, ms_ts, ts_ms, uploads, without_tokens
from backscroll.records import Author

MINA = Author("UMINA", "mina", "김민아")
TOKEN = "-".join(["xoxe", "123", "fake"])


def rendered(**fields):
    renderer = Renderer({"UMINA": MINA}.get, {"C1": "general"}.get)
    return renderer.message({"ts": "1700000000.000100"} | fields)


def section(text):
    return {"type": "section", "text": {"type": "mrkdwn", "text": text}}


def rich(*elements):
    return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": elements}]}


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<@UMINA>님 <@UGONE|old> <@UGONE>", "@김민아님 @old @UGONE"),
        ("<#C1> <#C2|sales> <#C3|>", "#general #sales #C3"),
        ("<!here> <!subteam^S1|@ops> <!subteam^S1>", "@here @ops @S1"),
        ("<!date^1392734382^{date_short} at {time}|Feb 18, 2014>", "Feb 18, 2014"),
        ("<https://a.example/?x=1&amp;y=2|견적서>", "견적서 (https://a.example/?x=1&y=2)"),
        ("<http://a.example|a.example> <mailto:m@a.example|m@a.example>", "a.example m@a.example"),
        ("a &lt;@UMINA&gt; &amp;lt; &quot; <b>", "a <@UMINA> &lt; &quot; <b>"),
    ],
)
def test_markup_becomes_what_people_see(markup, text):
    assert rendered(text=markup).text == text


def test_a_persons_rich_text_is_not_said_twice():
    blocks = [rich({"type": "text", "text": "배포"}, {"type": "text", "text": " 완료"})]
    assert rendered(text="*배포* 완료", blocks=blocks).text == "*배포* 완료"
    assert rendered(text="*배포* 완료", blocks=blocks, bot_id="B1").text == "*배포* 완료"


def test_text_that_lives_only_in_blocks():
    cell = {"type": "raw_text", "text": "재고"}
    blocks = [
        {"type": "header", "text": {"type": "plain_text", "text": "장애"}},
        section("담당 <@UMINA>") | {"fields": [{"type": "mrkdwn", "text": "심각도 2"}]},
        {"type": "context", "elements": [{"type": "image", "alt_text": "그래프"}]},
        {"type": "actions", "elements": [{"type": "button", "text": {"text": "OK"}}]},
        rich({"type": "user", "user_id": "UMINA"}, {"type": "text", "text": " a&amp;b"}),
        {"type": "table", "rows": [[cell, rich({"type": "text", "text": "40"})]]},
    ]
    assert rendered(text="알림", blocks=blocks, bot_id="B1").text.splitlines() == [
        *("알림", "장애", "담당 @김민아", "심각도 2", "그래프", "@김민아 a&amp;b", "재고 | 40")
    ]


def test_text_that_lives_only_in_attachments():
    attachments = [
        {"title": "빌드", "fields": [{"title": "상태", "value": "실패"}], "fallback": "빌드 실패"},
        {"fallback": "only this"},
        {"blocks": [section("nested")]},
    ]
    assert rendered(text="", attachments=attachments).text == "빌드\n상태: 실패\nonly this\nnested"


def test_a_linked_messages_preview_is_left_out_but_a_forwarded_one_stays():
    preview = {"is_msg_unfurl": True, "text": "from elsewhere", "files": [{"id": "F1"}]}
    assert rendered(text="see", attachments=[preview]).text == "see"
    assert uploads({"attachments": [preview]}) == []
    forwarded = preview | {"is_share": True}
    assert rendered(text="see", attachments=[forwarded]).text == "see\nfrom elsewhere"
    assert uploads({"attachments": [forwarded]}) == [{"id": "F1"}]


def test_authors():
    assert rendered(user="UMINA").author == MINA
    assert rendered(bot_id="B1", username="mina").author == Author("B1", "B1", "mina")
    profile = {"name": "guest", "real_name": "A Guest"}
    assert rendered(user="U9", user_profile=profile).author == Author("U9", "guest", "A Guest")
    assert rendered().author.label == "unknown"


def test_a_legacy_file_comment():
    comment = {"user": "UMINA", "comment": "수정본입니다"}
    message = rendered(subtype="file_comment", file={"id": "F1", "name": "a"}, comment=comment)
    assert (message.author, message.text) == (MINA, "수정본입니다")


@pytest.mark.parametrize(
    ("url", "kept"),
    [
        (f"https://files.slack.com/a.pdf?t={TOKEN}", "https://files.slack.com/a.pdf"),
        ("(https://files.slack.com/a?x=1&t=old&pub_secret=3)", "(https://files.slack.com/a?x=1)"),
        (f"https://files.example/a?t={TOKEN} next", "https://files.example/a next"),
        ("https://video.example/watch?t=30", "https://video.example/watch?t=30"),
    ],
)
def test_tokens_leave_urls(url, kept):
    assert without_tokens(url) == kept


def test_a_timestamp_falls_in_its_own_millisecond():
    rng = random.Random(5)
    for _ in range(1000):
        time_ms = rng.randrange(10**12, 2 * 10**12)
        first = ms_ts(time_ms)
        assert ts_ms(first) == ts_ms(first[:-3] + "999") == time_ms


def test_reading_an_export_does_not_load_the_sdk():
    code = "import sys, backscroll.connectors.slack.export; sys.exit('slack_sdk' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
