"""The little that a query's analysis knows of English and Korean. The index knows none of it."""

import re

_ENGLISH = """
    a about am an and any are as at be been being but by can could did didn do does doesn for from
    had has have he her him his how i if in into is isn it its me my of on or our please she should
    so some than that the their them then there these they this those to us was we were what when
    where which who whom whose why will with would you your describe explain summarise summarize
"""
_KOREAN = """
    은 는 이 가 을 를 의 에 도 로 와 과 에서 으로 그 저 및 등 수 것 거 게 건 좀 더 안 못 왜 뭐 몇
    때 중 할 한 해 줘 무엇 무슨 어떤 어떻 어떻게 어느 언제 어디 누구 누가 얼마 얼마나 뭐야 뭔가요
    뭐예요 뭐였 알려 알려줘 주세요 있나 있는 있어 있을 있습 하나요 하는 해야 해요 했나 되나 되는
    인가 대한 대해 관련 위한 위해 그리고 또는 혹시
"""
FUNCTION_WORDS = frozenset((_ENGLISH + _KOREAN).split())

# A question has `buy` where its answer has `bought`, which no stemmer joins.
_IRREGULAR = """
    become/became begin/began/begun break/broke/broken bring/brought build/built buy/bought
    catch/caught choose/chose/chosen come/came draw/drew/drawn drive/drove/driven eat/ate/eaten
    feel/felt find/found fly/flew/flown forget/forgot/forgotten freeze/froze/frozen get/got
    give/gave/given go/went/gone grow/grew/grown hear/heard hide/hid/hidden hold/held keep/kept
    know/knew/known lose/lost make/made meet/met pay/paid run/ran say/said see/saw/seen sell/sold
    send/sent speak/spoke/spoken spend/spent steal/stole/stolen take/took/taken teach/taught
    tell/told think/thought throw/threw/thrown win/won write/wrote/written child/children
"""
IRREGULAR_FORMS = {
    form: forms for forms in (group.split("/") for group in _IRREGULAR.split()) for form in forms
}

_PARTICLE = re.compile(
    "(?:에서|에게|한테|으로|부터|까지|처럼|보다|이랑|이나|이란|이라고|[로에와과랑의])?"
    "[이가은는을를도만의]?$"
)
_VERB_ENDING = re.compile(
    "(?:[하되해했됐한할된될합됩인입있었았였]"
    "[는은을던여어기고지게면며다야서도까나가요니습시오세주줘라래죠었였겠데려줄십에로를]{0,6}"
    "|습니[다까]|[는은을]지|[나까세어아예에]요)$"
)


def stem_length(word: str) -> int:
    """The syllables before a particle or an ending. Two stay, as many nouns end like a particle."""
    ending = _VERB_ENDING.search(word, 2) or _PARTICLE.search(word, 2)
    return ending.start() if ending else len(word)


def is_short_noun(word: str) -> bool:
    """Whether this may be a one-syllable noun: `돈`, `돈이`, `차를`, not `회의` or `차이`."""
    closed = (ord(word[0]) - ord("가")) % 28 > 0
    fitting = ("이", "은", "을", "으로") if closed else ("는", "를")
    return word[1:] in ("", "에", "에서", *fitting)
