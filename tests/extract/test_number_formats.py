"""Expected values are LibreOffice's, except where a comment says otherwise."""

import random
import re
from decimal import Decimal

import pytest

from backscroll.extract.cells import display
from tests.support import documents

SHOWN = [
    (1200000, '0"."0,"만원"', "120.0만원"),
    (150000000, '0\\.00,,"억원"', "1.50억원"),
    (12345678, '#"."####"만"', "1234.5678만"),
    (1234567, '#,##0.0,,"M"', "1.2M"),
    (1000000177, "0##\\-####\\-####", "010-0000-0177"),
    (5551234, "[<=9999999]###\\-####;\\(0##\\)\\ ###\\-####", "555-1234"),
    (315551234, "[<=9999999]###\\-####;\\(0##\\)\\ ###\\-####", "(031) 555-1234"),
    (2.675, "0.00", "2.68"),
    (-0.001, "0.0", "0.0"),
    (5, '0.##"원"', "5원"),
    (35, '0"%"', "35%"),
    (0, '#,##0;(#,##0);"-"', "-"),
    (-1500, '#,##0;"△"#,##0', "△1,500"),
    (7, ";;;", ""),
    (12.5, 'General"kg"', "12.5kg"),
    (90108, "##0.0E+0", "90.1E+3"),
    (9.999, "0.00E+00", "1.00E+01"),
    (2.75, "# ?/?", "2 3/4"),
    (0.75, "# ?/8", "6/8"),
    (1.5 / 86400, "mm:ss.0", "00:01.5"),
    (-1.5, "[h]:mm", "-36:00"),
    # What is not understood is given plainly.
    (1200000, '[DBNum4]"일금 "General"원정"', "1200000"),
    (1200.5, '0"unclosed', "1200.5"),
    (45776, '[$-411]ggge"年"m"月"d"日"', "2025-04-29"),
]


@pytest.mark.parametrize(("value", "code", "shown"), SHOWN)
def test_a_value_as_its_format_shows_it(value, code, shown):
    assert display(repr(value), code) == shown


def test_grouping_scaling_and_rounding_keep_the_amount():
    chance = random.Random(1)
    for _ in range(2000):
        decimals, thousands = chance.randrange(4), chance.randrange(3)
        code = chance.choice(["0", "#,##0"]) + ".000"[: decimals + bool(decimals)] + "," * thousands
        value = round(chance.uniform(-1, 1) * 10 ** chance.randrange(12), 2)
        shown = Decimal(re.sub("[,원]", "", display(repr(value), f'{code}"원"')))
        assert abs(shown - Decimal(repr(value)) / 1000**thousands) <= Decimal("0.5") / 10**decimals


def test_no_format_fails():
    chance = random.Random(2)
    parts = [*'0#?.,%/@;"\\_*[]ymdhsEe+-1 ', "[h]", "[>5]", "[<1.2.]", "General", "ss.000", "AM/PM"]
    for _ in range(5000):
        code = "".join(chance.choices(parts, k=chance.randrange(1, 9)))
        assert isinstance(
            display(chance.choice(["0", "-1.5", "45776.5", "1e308", "nan"]), code), str
        )


def test_a_format_may_add_to_text_or_hide_it(read):
    for build in (documents.xlsx, lambda sheets: documents.xls("a", sheets["a"])):
        rows = [[("가람", '@" 님"')], [("x", ";;;")], [("나래", "0.0")]]
        assert read(build({"a": rows}), "a")[0].text == "가람 님\n나래"
