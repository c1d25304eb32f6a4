"""Whom a name means, among fictional people."""

import pytest

from backscroll.lookup.authors import People
from backscroll.records import Author

STAFF = [
    Author("1", "ws.han", "한우성", title="영업1팀 부장"),
    Author("2", "je.han", "한지은", "Jenny", title="대리"),
    Author("3", "dy.han", "한도윤", title="경영지원본부장"),
    Author("4", "mj.seo", "서민준", title="대표이사"),
    Author("5", "ha.seo", "서하은", title="대표이사 비서"),
    Author("6", "gw.nam", "남궁우진", title="부사장"),
    Author("7", "dana", "Dana Fisher", title="Senior Product Designer"),
    Author("8", "yuna", "Yuna Choi", title="수석연구원/팀장"),
    Author("9", "sm.lee", "이상무"),
    Author("10", "th.bae", "배태형 차장"),
    Author("11", "hun", "문훈", title="회계담당"),
    Author("12", "so.bae", "배서우"),
    # One person, before a promotion and a change of user name, and in an export without ids.
    Author("13", "old.ko", "고은비"),
    Author("13", "eb.ko", "고은비", title="과장"),
    Author("", "eb.ko", "고은비"),
]
ALIASES = {"WS.Han": ["우성형", "Big Han"], "absent": ["지은"]}


def find(written):
    people = People(STAFF, ALIASES)
    match = people.find(written)
    names = sorted(max(one.usernames, key=lambda name: name != "old.ko") for one in match.people)
    return names, people.warning(written, match)


@pytest.mark.parametrize(
    ("written", "username"),
    [
        *(
            (name, "ws.han")
            for name in ("한부장님", "한 부장", "부장님", "우성 부장", "부장 한우성")
        ),
        *((name, "ws.han") for name in ("영업1팀 한부장", "우성형", "우성형님", "big han")),
        *(("한대리", "je.han"), ("Jenny 대리님", "je.han"), ("한본부장님", "dy.han")),
        *((name, "mj.seo") for name in ("대표님", "사장님", "서대표", "서 사장님", "the CEO")),
        *(("제니님", "je.han"), ("데이나", "dana"), ("유나 팀장", "yuna")),
        *(("시니어님", "dana"), ("회계 담당자", "hun"), ("문 담당님", "hun")),
        *(("비서", "ha.seo"), ("부사장님", "gw.nam"), ("남궁 부사장", "gw.nam")),
        *(("product designer", "dana"), ("Designer Dana", "dana"), ("문 회계담당", "hun")),
        *(("최수석", "yuna"), ("최 팀장님", "yuna"), ("배차장", "th.bae"), ("고과장", "eb.ko")),
    ],
)
def test_a_title_or_alias_finds_its_person_and_says_so(written, username):
    names, warning = find(written)
    assert names == [username]
    assert "was taken to mean" in warning and f"@{username}" in warning


@pytest.mark.parametrize(
    ("written", "username"),
    [
        *(("이상무", "sm.lee"), ("태형님", "th.bae"), ("배태형", "th.bae"), ("도윤이", "dy.han")),
        *(("Ms. Fisher", "dana"), ("이상무 과장", "sm.lee"), ("old.ko", "eb.ko")),
    ],
)
def test_a_plain_name_needs_no_warning(written, username):
    assert find(written) == ([username], None)


@pytest.mark.parametrize(
    "written",
    ["한과장님", "한도윤 부장", "남궁 사장", "서이사", "Dana 대리", "우성형 대리", "고 부장"],
)
def test_a_title_that_contradicts_finds_nobody(written):
    names, warning = find(written)
    assert names == [] and "but the title does not" in warning


def test_somebody_without_a_title_may_hold_one_that_their_namesake_does_not():
    assert find("배대리") == (["so.bae"], "`배대리` was taken to mean 배서우 (@so.bae).")


def test_old_and_new_rows_are_one_person():
    (one,) = People(STAFF).find("과장님").people
    assert one.authors == STAFF[-3:]


@pytest.mark.parametrize("written", ["전무님", "지은", "님", "@", "부장" * 100, "부장 " * 66])
def test_what_fits_nobody_here(written):
    names, warning = find(written)
    assert names == [] and warning.startswith("No author") and "absent" not in warning
