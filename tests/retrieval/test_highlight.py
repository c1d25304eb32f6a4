import pytest

from backscroll.retrieval.highlight import split_at_matches


@pytest.mark.parametrize(
    ("text", "query", "matches"),
    [
        ("견적을 보냈습니다", "견적", ["견적"]),
        ("배포 서버가 API를", "배포서버 api", ["배포 서버", "API"]),
        ("돈이 없고 용돈도", "돈", ["돈"]),
        ("We deployed <b>it</b>.", "deploying", ["deployed"]),
        ("v2.3.0 or v2.3.1, DS-1234를", "v2.3.1 ds-1234", ["v2.3.1", "DS-1234"]),
        ("anything", "", []),
    ],
)
def test_matches_are_marked_and_no_text_is_lost(text, query, matches):
    parts = split_at_matches(text, query)
    assert "".join(part for part, _ in parts) == text
    assert [part for part, matched in parts if matched] == matches
