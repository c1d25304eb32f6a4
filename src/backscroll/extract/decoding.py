"""Text files in whatever encoding they were saved, told apart from binary files."""

import codecs
import re
from contextlib import suppress

from backscroll.extract import limits
from backscroll.text import decode

_SAMPLE_BYTES = 1 << 16
_ENOUGH_BYTES = 20  # in fewer, rare Korean syllables pass for Big5 or a European script
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_HIGH_BYTE = re.compile(rb"[\x80-\xff]")
_LONE_HIGH_BYTE = re.compile(rb"(?<![\x80-\xff])[\x80-\xff](?![\x80-\xff])")
_COMMON_CHARACTER = re.compile("[\t\n\r -\xff\u2010-\u25ff\u3000-\u33ff가-힣]")
_TERMINAL_COLOUR = re.compile("\x1b\\[[0-9;]*[mK]")  # in logs; its `m` would stick to the word
_DECLARATION = re.compile(
    rb"""<(?:meta[^>]{0,200}charset|\?xml[^>]{0,50}encoding) *= *["']?([\w-]+)""", re.IGNORECASE
)
# Programs that declare the first kind write the second.
_SUPERSETS = {"euc_kr": "cp949", "iso8859-1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932"}
_DETECTED = {"shift_jis": "cp932", "euc-jp": "euc_jp", "euc-kr": "cp949", "big5": "cp950"} | {
    "gbk": "gb18030",
    "windows-874": "cp874",
}
_SYLLABLE, _HANJA = re.compile("[가-힣]"), re.compile("[\u4e00-\u9fff\uf900-\ufaff]")
_KANA, _CJK_WORD = re.compile("[ぁ-ヺ]"), re.compile("[ぁ-ヺ\u4e00-\u9fff]{2}")
_OLD_JAMO = re.compile("[\u3165-\u318e]")  # old letters, where EUC-JP has its hiragana
# These make up 99% of ordinary Korean, and a fifth of the syllables that other text turns into.
_COMMON_SYLLABLES = frozenset(
    "가각간갈감갑강갖같개객거건걸검것게겠겨격견결경계고골곳공과관괄광교구국군굴권궐귀규균그극"
    "근글금급기긴김까꺼께나난날남납낮내너널네넷년념노녹논농높누뉴느는늘능늦니닌님다단달담답닷"
    "당대더던데델도독돌동돼되된될됨됩두둔둥드득든들등디따때떤떻또라락란람랑래랜램랫략량러런럼"
    "렇레렌려력련렴렵령례로록론롭롯뢰료루룹류률르른를름리린림립링마막만많말망맞매맥머먼메며면"
    "명몇모목몰못무문물뭐뮤므미민밀및바박밖반받발방배백뱃버번벌범법베벤변별병보복본볼봄봇부북"
    "분불뷰브블비빅빠뿐사산살삼삽상새색생서석선설성세센셉션소속손솔송쇼수순술쉽슈스습승시식신"
    "실심십싶써쓰아악안않알압았앙앞애액앱야약양어억언얼엄업없엇었에엔여역연열엽였영예오온올와"
    "완외요용우욱운울움워원월웨위유육율융으은을음응의이익인일읽임입있잎자작잔잘잠잡장재쟁저적"
    "전절점접정제젝져졌조족존종좋좌죄주준줄중줘즈즉증지직진질짐집징쪽차착찬찰참창채책처천철첨"
    "청체쳐초촉총최추축출춤충취츠측층치칙친침칭카캠커컨컬컴케켓켜코콘쿠크큰클키타탁탈탐태택터"
    "턴털테텐템토통퇴투트특티팀팅파판팡패팬퍼펀페펴편평폐포폭폰폼표품풍프플피핀필핑하학한할함"
    "합항해핵했행향허헌험혀혁현협형혜호혼홈홍화확환활황회획효후훈휴흐흡흥희히"
)


def looks_like_text(head: bytes) -> bool:
    return (
        head.startswith(_MARKS)
        or _unmarked_utf16(head) is not None
        or len(_CONTROL.findall(head.rstrip(b"\0") or head)) <= len(head) / 50
    )


def decode_file(data: bytes, declared: str | None = None) -> str:
    """The text, with plain line breaks. A few broken bytes cost only their own characters."""
    text = _decode(data, declared).replace("\r\n", "\n").replace("\r", "\n")
    return _TERMINAL_COLOUR.sub("", text).removesuffix("\x1a")  # how old exports mark their end


def _decode(data: bytes, declared: str | None) -> str:
    sample = data[:_SAMPLE_BYTES]
    if data.startswith(_MARKS):
        try:
            return decode(data)
        except UnicodeDecodeError:
            return data.decode("utf-8-sig" if data[0] == 0xEF else "utf-16", "replace")
    if encoding := _unmarked_utf16(sample):
        return data.decode(encoding, "replace")
    if not declared and (match := _DECLARATION.search(sample, 0, 2048)):
        declared = match[1].decode()
    encodings = ["utf-8"]  # seldom valid by chance, so it outranks a stale declaration
    with suppress(LookupError, ValueError):
        name = codecs.lookup(declared or "").name
        if name.startswith("iso2022"):  # seven-bit, so it would pass for UTF-8
            encodings.insert(0, name)
        elif not name.startswith(("utf", "ascii")) and b"a".decode(name) == "a":
            encodings.append(_SUPERSETS.get(name, name))
    for encoding in [*encodings, None]:
        encoding = encoding or legacy_encoding(data)
        with suppress(UnicodeDecodeError):
            return data.decode(encoding)
        text = data.decode(encoding, "replace")
        if text.count("\ufffd") <= (len(text) - len(text.encode("ascii", "ignore"))) / 10:
            return text
    raise limits.unsupported()


def legacy_encoding(data: bytes) -> str:
    """Detectors take short Korean for Chinese, so text that reads well as Korean is Korean."""
    from chardetng_py import detect

    first_high = match.start() if (match := _HIGH_BYTE.search(data)) else 0
    sample = data[first_high : first_high + _SAMPLE_BYTES]
    if len(sample) == _SAMPLE_BYTES:  # not in the middle of a character
        sample = sample[: max(sample.rfind(b"\n"), sample.rfind(b" "))]
    # Korean takes two high bytes a syllable; an accent or a curly quote stands alone.
    is_western = len(_LONE_HIGH_BYTE.findall(sample)) > len(_HIGH_BYTE.findall(sample)) / 2
    if not is_western and _reads_as_korean(sample.decode("cp949", "replace")):
        return "cp949"
    guess = detect(sample + b"\n")
    encoding = _DETECTED.get(guess.lower(), guess)
    text = sample.decode(encoding, "replace")
    if is_western:  # or Shift-JIS or Big5, whose second bytes may be ASCII
        return encoding if encoding in ("cp932", "cp950") and _CJK_WORD.search(text) else "cp1252"
    if encoding == "euc_jp" and not _KANA.search(text):
        return "gb18030"
    is_sure = encoding in ("cp932", "gb18030", "euc_jp") or len(sample) >= _ENOUGH_BYTES
    if is_sure or detect(sample + b"\n", tld=b"kr") == guess:
        return encoding
    return "cp949"


def _reads_as_korean(text: str) -> bool:
    """Other scripts, read as CP949, become rare syllables scattered among Hanja."""
    syllables, hanja = _SYLLABLE.findall(text), len(_HANJA.findall(text))
    common = sum(syllable in _COMMON_SYLLABLES for syllable in syllables)
    if text.count("\ufffd") > 1 + (len(syllables) + hanja) / 10:
        return False
    if not syllables:
        return not _KANA.search(text) and len(_OLD_JAMO.findall(text)) <= 3
    return common >= len(syllables) * (0.75 if hanja > len(syllables) / 4 else 0.5)


def _unmarked_utf16(sample: bytes) -> str | None:
    """Spaces and line breaks put zero bytes in any UTF-16, as in no other text."""
    if b"\0" not in sample.rstrip(b"\0"):
        return None
    for encoding in ("utf-16-le", "utf-16-be"):
        text = sample.decode(encoding, "replace")
        if len(_COMMON_CHARACTER.findall(text)) > 0.8 * len(text):
            return encoding
    return None
