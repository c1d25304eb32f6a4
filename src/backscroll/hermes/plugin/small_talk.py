"""Telling greetings, thanks and assent, in Korean and English, from something to search for."""

import re

# A Korean phrase needs its ending where the bare stem is also a noun: 감사 is an audit too.
_PLEASANTRY = re.compile(
    r"""
    (?<![\w'’-])(?:
        안녕\w* | 안뇽\w* | 하이(?:요|루|하이)? | 헬로\w? | 방가\w* | 반[가갑][워웠습네다]\w*
      | 굿\s*(?:모닝|밤|나잇|애프터눈)\w* | 좋은\s*(?:아침|오후|저녁|밤|하루|주말)\w* | 여보세요
      | (?:즐거운|행복한|편안한)\s*(?:하루|저녁|밤|주말|연휴|명절|추석)\w*
      | 감사(?:합니|했습|했어|해|드[립려]|요|용|염)\w* | 고[맙마][습워웠다]\w* | 땡큐\w*
      | 수고(?:[하했해많요]\w*)? | 고생\s*(?:하셨|했|많)\w* | 죄송\w* | 미안\w* | 실례[합하]\w*
      | 잘\s*(?:부탁|지[내냈]|보내[세셨]|먹|자|가(?:요|세요)?\b|들어가)\w* | 오랜만\w*
      | 축하[합해드]\w* | 처음\s*뵙\w* | 새해\s*복\s*많이\s*받\w* | 메리\s*크리스마스
      | 맛있게\s*[드먹하]\w* | 맛점\w* | (?:식사|밥|점심|저녁)[은는]?\s*(?:하셨|드셨|먹었)\w*
      | (?:내일|나중에|다음에|이따|또)\s*(?:봐|뵙|봬|뵈|보자)\w* | [화파]이팅\w* | 들어가세요
      | 알겠\w* | 알았\w* | 확인\s*했(?:습니다|어요?)(?!\?) | 도움이?\s*(?:됐|되었)\w*
      | good\s+(?:morning|afternoon|evening|night|day|job|work|luck) | ^morning(?=\W*$)
      | hi+ | hello+ | hey+ | hiya | howdy | yo | greetings | (?:good)?bye | cheers | sorry
      | thanks? (?:\s+(?:you|a\s+lot|for\s+(?:the|your)\s+help))? | thx | ty | got\s+it
      | how\s+are\s+(?:you|things)(?:\s+doing)? | how(?:['’]?s|\s+is)\s+it\s+going
      | what['’]?s\s+up | see\s+(?:you|ya) | (?:nice|good)\s+to\s+(?:meet|see)\s+you
      | have\s+a\s+(?:good|nice|great)\s+\w+ | sounds\s+good | no\s+problem | welcome\s+back
      | happy\s+(?:new\s+year|holidays|birthday|\w+day) | merry\s+christmas
    )(?![\w'’-])[^\w\s]*
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Words that name no subject by themselves, but stay in a query that has one.
_FILLER = re.compile(
    r"""
      [네넵넹예응웅]+ | 아[뇨니]요? | 오케이 | 오키 | 굿 | 좋(?:아|네|습)\w* | 맞(?:아|습)\w*
    | 그래요? | 그렇\w+ | 괜찮\w* | 최고\w* | 감사 | 정말 | 진짜 | 너무 | 많이 | 항상 | 늘
    | 모두들? | 다들 | 여러분 | 오늘도? | 이번 | 주말 | 점심 | 덕분\w* | 보내세요 | 되세요 | 봇아?
    | \w+님 | \w+주셔서 | 많으\w+ | [아오와음흠어앗헐]+ | [ㄱ-ㅣ]+
    | ok(?:ay)? | yes | yeah | yep | no | nope | sure | great | nice | cool | good | perfect | lol
    | (?:ha)+ | awesome | there | all | everyone | team | folks | guys | bot | so | very | much
    | again | today | tomorrow | later | and | you | too | that | was | help(?:s|ed|ful) | please
    """,
    re.IGNORECASE | re.VERBOSE,
)
_EMOJI_OR_MENTION = re.compile(r"(?<!\w):[a-z+][\w+-]*:|<@\w+>|(?<!\S)@[\w.-]+")


def without_small_talk(message: str) -> str:
    """The message less its pleasantries; empty if nothing is left to search for."""
    rest, pleasantries = _PLEASANTRY.subn(" ", _EMOJI_OR_MENTION.sub(" ", message))
    subjects = [word for word in re.findall(r"\w+", rest) if not _FILLER.fullmatch(word)]
    # One word beside a greeting is a name, unless it is asked about.
    needed = 2 if pleasantries and "?" not in rest else 1
    return " ".join(rest.split()) if len(subjects) >= needed else ""
