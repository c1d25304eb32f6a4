"""Between Hangul and Latin letters, and between emoji and their names."""

import random
from itertools import permutations

import pytest

from backscroll.lookup import hangul, loanwords
from backscroll.lookup.emoji_names import emoji_named, short_codes

_PAIRS = """
    레디스 redis; 카프카 kafka; 도커 docker; 쿠버네티스 kubernetes; 포스트그레스 postgres
    젠킨스 jenkins; 파이썬 python; 그라파나 grafana; 테라폼 terraform; 노션 notion; 슬랙 slack
    깃허브 github; 엑셀 excel; 클라우드 cloud; 네트워크 network; 소프트웨어 software; 파일 file
    업데이트 update; 쿼리 query; 테이블 table; 알렉스 alex; 피그마 figma; 리액트 react
    대성 daesung; 이미지 image; 프로메테우스 prometheus; 리눅스 linux; 우분투 ubuntu
"""
PAIRS = [row.split() for row in _PAIRS.replace("\n", ";").split(";") if row.strip()]


def test_any_syllables_come_back_from_their_keys():
    rng = random.Random(1)
    for _ in range(3000):
        word = "".join(chr(rng.randint(ord("가"), ord("힣"))) for _ in range(rng.randint(1, 5)))
        keys = hangul.as_keys(word)
        assert hangul.from_keys(keys) == word or keys.isupper()


def test_the_keys_are_those_of_the_standard_keyboard():
    typed = ["wnck", "emdfhr", "dPtks", "GHLDML", "Ghkrdls", "hello", ""]
    assert list(map(hangul.from_keys, typed)) == [
        "주차",
        "등록",
        "예산",
        "회의",
        "확인",
        None,
        None,
    ]
    assert list(map(hangul.as_keys, ["페ㅜ", "햣", "vpn"])) == ["vpn", "git", None]


@pytest.mark.parametrize(("korean", "latin"), PAIRS)
def test_a_loanword_can_be_spelled_out_from_either_side(korean, latin):
    assert loanwords.sound_alike(korean, latin)
    assert all(latin[at] in loanwords.next_letters(korean, latin[:at]) for at in range(len(latin)))
    ends = {0}
    for syllable in korean:
        ends = {
            one for end in ends for one in loanwords.next_syllables(latin, end).get(syllable, ())
        }
    assert len(latin) in ends


def test_different_words_do_not_sound_alike():
    assert not any(loanwords.sound_alike(one[0], other[1]) for one, other in permutations(PAIRS, 2))


def test_an_abbreviation_is_read_by_its_letters():
    assert loanwords.spelled_out("vpn") == "브이피엔"
    assert loanwords.abbreviation("에이피아이") == "api" and loanwords.abbreviation("회의") is None


@pytest.mark.parametrize(
    ("symbol", "name"),
    [("✅", "white_check_mark"), ("👍🏽", "+1"), ("👎", "-1"), ("🤔", "thinking_face"),
     ("🟢", "large_green_circle"), ("❤️", "heart"), ("🎉", "tada")],
)  # fmt: skip
def test_an_emoji_and_its_short_code_name_each_other(symbol, name):
    assert name in short_codes(symbol) and emoji_named(f":{name}:") == symbol[0]
