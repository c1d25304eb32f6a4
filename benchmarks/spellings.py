"""How often guessed spellings are right, and how often a guess finds another word.

scripts/bench spellings
"""

import random
import re
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from backscroll.evaluation.beir import Entry
from backscroll.evaluation.scratch import DEPARTMENT, index_corpus
from backscroll.lookup import hangul
from backscroll.retrieval.language import stem_length
from backscroll.retrieval.searcher import Searcher
from backscroll.retrieval.spelling import in_scope
from backscroll.retrieval.words import SAME_SHARE, query_words
from backscroll.scope.access import Caller
from benchmarks.labelled import LabelledSet
from benchmarks.measuring import print_table
from tests.support.shared import SHARED_DATA

SAMPLE = 200
# Model-written, after the sound tables were settled on other words.
LOANWORDS = """
    스칼라 scala, 스위프트 swift, 앵귤러 angular, 웹팩 webpack, 그래들 gradle, 메이븐 maven,
    셀레니움 selenium, 포스트맨 postman, 스웨거 swagger, 데이터독 datadog, 스플렁크 splunk,
    스노우플레이크 snowflake, 태블로 tableau, 젠데스크 zendesk, 드롭박스 dropbox, 캔바 canva,
    아사나 asana, 디스코드 discord, 텔레그램 telegram, 데비안 debian, 페도라 fedora, 아파치 apache,
    게이트웨이 gateway, 라우터 router, 컨테이너 container, 스냅샷 snapshot, 트래픽 traffic,
    인덱스 index, 트리거 trigger, 스키마 schema, 모니터링 monitoring, 릴리스 release,
    브랜치 branch, 커밋 commit, 백로그 backlog, 로드맵 roadmap, 웨비나 webinar, 쿠폰 coupon,
    마진 margin, 샘플 sample, 팔레트 pallet, 실린더 cylinder, 인버터 inverter, 개스킷 gasket,
    노즐 nozzle, 파나소닉 panasonic, 필립스 philips, 레노버 lenovo, 시스코 cisco, 넷플릭스 netflix
"""
PAIRS = [pair.split() for pair in LOANWORDS.split(",")]


def guesses(entries, queries):
    """Return for each query what it is guessed to be, with whether the guess is a strong match."""
    with tempfile.TemporaryDirectory() as folder:
        searcher = Searcher(index_corpus(entries, Path(folder)).settings)
        with closing(searcher), searcher.view(Caller(DEPARTMENT)) as view:
            index = view.scoped_index()
            return {
                query: {
                    one.text.lower(): one.share >= SAME_SHARE
                    for word in in_scope(query_words(query), index)
                    for one in word.spellings
                    if one.guessed
                }
                for query in queries
            }


def words_of(entries, pattern):
    return Counter(word for entry in entries for word in re.findall(pattern, entry.text))


def right(title, meant, found):
    count = sum(word in found[query] for query, word in meant.items())
    wrong = sum(bool(found[query].keys() - {word}) for query, word in meant.items())
    return title, len(meant), count, wrong, ""


def wrong(title, queries, found):
    guessed = [found[query] for query in queries if found[query]]
    return title, len(queries), "", len(guessed), sum(any(one.values()) for one in guessed)


def main():
    if not SHARED_DATA.is_dir():
        raise SystemExit("the public sets in ../shared/data are absent")
    rng = random.Random(1)
    korean, english = (LabelledSet.public(name).entries for name in ("AutoRAG", "QMSum"))
    english = [Entry("all", " ".join(words_of(english, r"[A-Za-z]+")))]
    own = words_of(korean, "[가-힣]+")
    nouns = sorted(one for one, n in own.items() if n > 4 and stem_length(one) == len(one) > 2)
    nouns = rng.sample(nouns, SAMPLE)
    everyday = words_of(LabelledSet.public("ParaKQC").entries, "[가-힣]{2,}")
    everyday = rng.sample(sorted(everyday), SAMPLE)
    plain = rng.sample(sorted(words_of(english, r"\b[a-z]{4,}\b")), SAMPLE)
    typed = {hangul.as_keys(one): one for one in nouns}
    initials = {"".join(hangul.letters_of(part)[0] for part in one): one for one in nouns[:50]}
    to_latin, to_hangul = dict(PAIRS), {latin: word for word, latin in PAIRS}

    english.append(Entry("loanwords", " ".join(to_hangul)))
    in_english = guesses(english, [*to_latin, *everyday])
    korean = [Entry(one.id, re.sub("[A-Za-z]", "", one.text)) for one in korean]
    korean.append(Entry("loanwords", ", ".join(to_latin)))
    in_korean = guesses(korean, [*typed, *initials, *to_hangul, *plain])
    print_table(
        ["Queries", "Count", "Meant word found", "Other words guessed", "Of those, not weak"],
        [
            right("Korean words typed in Latin keys", typed, in_korean),
            right("Initial consonants", initials, in_korean),
            right("Loanwords in Hangul, English text", to_latin, in_english),
            right("Loanwords in Latin, Korean text", to_hangul, in_korean),
            wrong("Any Korean word, English text", everyday, in_english),
            wrong("Any English word, Korean text", plain, in_korean),
        ],
    )


if __name__ == "__main__":
    main()
