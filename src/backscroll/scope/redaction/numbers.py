"""Korean resident registration numbers and card numbers."""

import re
from collections.abc import Iterator
from itertools import cycle

from backscroll.scope.redaction.spans import Span

_UNUSUAL = re.compile("[０-９\xa0\u3000]")
_TO_USUAL = str.maketrans("０１２３４５６７８９\xa0\u3000", "0123456789  ")
_NOT_DIGITS = bytes(range(256)).translate(None, b"0123456789")
# `\b` would not do for the edges, since a Korean particle may follow.
_NUMBER = re.compile(
    r"""(?=\d)(?<![A-Za-z0-9])(?:(?<!\d[.-])|(?<=\.)(?=\d{6}-))(?=(?:
      (?P<resident>\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:\ ?[-‐‑–—−－]\ ?|\ )?[1-8]\d{6})
    | (?P<card>\d{14,16} | \d{4}(?P<gap>\ ?[-‐‑–—−－]\ ?|\ {1,2}|[./_])
        (?:\d{6}(?P=gap)\d{4,5} | \d{4}(?P=gap)\d{4}(?P=gap)\d{3,4}))
    )(?![A-Za-z0-9]|[.-]\d{4}))""",
    re.VERBOSE | re.ASCII,
)
# After its name, a resident number may be split by anything, or across a form's cells.
_SPLIT_RESIDENT = re.compile(
    r"(?<![0-9A-Za-z])\d\d[./ ]?(?:0[1-9]|1[0-2])[./ ]?[0-3]\d"
    r"[^0-9A-Za-z]{1,9}[1-8] ?\d{6}(?![0-9])"
)
_LISTED_WITH_RESIDENT = re.compile(
    r"(?:주민|외국인)[가-힣]{0,4} ?(?:[/,·&+]|및|[와과랑]) ?[가-힣 /,]{0,12}\W{0,6}$"
)
_OTHER_NUMBER = re.compile(
    r"(?:(?:주문|발주|송장|운송장|접수|승인|거래|계좌|법인|법인 ?등록|문서|계약|관리|일련"
    r"|견적|전표|품목|출고|입고|제조|제품|부품|도면|모델|자재|로트|배치|시리얼) ?(?:번호|코드|no)"
    r"|주문|송장|계좌|바코드|품번|로트|시리얼"
    r"|\b(?:lot|batch|part|sku|model|[sp]/n|order|invoice|tracking|serial|barcode|isbn|imei)"
    r"(?:[ _]?(?:number|no|id))?)[은는이가]?(?: is)?[\s:=#.*\"'`(]{0,6}$"
    r"|(?-i:\b(?!RRN|CARD|VISA|ID-)[A-Z]{2,5}-|\b[PS]O[ #:]{1,2})$|/status/$",
    re.IGNORECASE,
)
_RESIDENT_WORD = re.compile(r"주민|외국인|resident|rrn|jumin|ssn", re.IGNORECASE)
_CARD_WORD = re.compile(r"카드|법카|card|visa|amex", re.IGNORECASE)
_CARD_ISSUER = re.compile(r"(?:4|5[1-5]|6|35|9)\d{14,15}(?<=\d{16})|3[47]\d{13}|3[068]\d{12}")
_CONTEXT_CHARS = 30


def find_numbers(text: str, plain: bytes) -> list[Span]:
    if not text.isascii() and _UNUSUAL.search(text):
        text = text.translate(_TO_USUAL)  # of the same length, so spans still fit
        plain = text.encode("ascii", "replace")
    has_enough_digits = len(plain.translate(None, _NOT_DIGITS)) >= 13
    return list(_personal_numbers(text)) if has_enough_digits else []


def _personal_numbers(text: str) -> Iterator[Span]:
    for match in _NUMBER.finditer(text):
        kind = "resident" if match["resident"] else "card"
        before = text[max(match.start() - _CONTEXT_CHARS, 0) : match.start()]
        is_secret = _is_resident_number if kind == "resident" else _is_card_number
        other = _OTHER_NUMBER.search(before)
        # 카드로 주문 4111-…: a bare noun does not outweigh a card's name and its usual grouping.
        if other and kind == "card" and match["gap"] and "번호" not in other[0]:
            other = None if _CARD_WORD.search(before) else other
        if kind == "resident" and _LISTED_WITH_RESIDENT.search(before):  # 주민번호/계좌: …
            other = None
        if not other and is_secret(match[kind], before):
            yield match.span(kind)
    for match in _SPLIT_RESIDENT.finditer(text) if _RESIDENT_WORD.search(text) else ():
        before = text[max(match.start() - _CONTEXT_CHARS, 0) : match.start()]
        if _RESIDENT_WORD.search(before) and not _OTHER_NUMBER.search(before):
            yield match.span()


def _is_resident_number(written: str, before: str) -> bool:
    if _RESIDENT_WORD.search(before):
        return True
    digits = [int(digit) for digit in written if digit.isdigit()]
    year = int(written[:2])
    # Numbers issued since October 2020 have no check digit, so the usual form needs none, unless
    # it reads better as a recent date and a counter than as a centenarian's or a child's number.
    is_serial = 10 <= year < 30 and (digits[6] in (1, 2, 5, 6) or digits[7:10] == [0, 0, 0])
    if not (written.replace(" ", "").isdigit() or is_serial):
        return True
    could_be_alive = year >= 20 if digits[6] in (1, 2, 5, 6) else year <= 40
    total = sum(digit * weight for digit, weight in zip(digits[:12], cycle(range(2, 10))))
    check = (11 - total % 11) % 10
    checks = (check, (check + 2) % 10) if digits[6] > 4 else (check,)  # foreigners' add two
    is_timestamp = written.isdigit() and digits[0] == 1
    return could_be_alive and not is_timestamp and digits[12] in checks


def _is_card_number(written: str, before: str) -> bool:
    digits = re.sub(r"\D", "", written)
    doubled = (sum(divmod(int(digit) * 2, 10)) for digit in digits[-2::-2])
    passes_luhn = (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0
    grouped = digits != written
    if _CARD_WORD.search(before):
        # Some Korean domestic cards have no Luhn digit. What starts 19 or 20 is a date.
        return not digits.startswith(("19", "20")) and (grouped or passes_luhn or len(digits) == 16)
    # Unbroken, Mastercard's 2-series looks just like an order number that starts with a date.
    two_series = grouped and len(digits) == 16 and "2221" <= digits[:4] <= "2720"
    return passes_luhn and (two_series or bool(_CARD_ISSUER.fullmatch(digits)))
