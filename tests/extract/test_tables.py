import struct

import pytest

from backscroll.chunking.document import chunk_document
from backscroll.errors import Unreadable
from backscroll.records import Section
from tests.support import documents

ROWS = [["품목", "수량", "비고"], ["볼트", "1200", "서울, 부산"], ["너트", "35", "재고 없음"]]
HEADER, BODY = "품목 | 수량 | 비고", "볼트 | 1200 | 서울, 부산\n너트 | 35 | 재고 없음"


def separated(separator=",", newline="\n", rows=ROWS):
    lines = (separator.join(f'"{c}"' if separator in c else c for c in row) for row in rows)
    return newline.join(lines) + newline


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "cp949", "utf-16", "utf-16-le", "utf-16-be"]
)
def test_a_table_reads_alike_however_it_was_saved(read, separator, newline, encoding):
    content = separated(separator, newline).encode(encoding)
    assert read(content, "재고.csv") == [Section(BODY, table_header=HEADER)]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("sep=;\n" + separated(";"), "a.csv"),
        (separated(rows=[[], ROWS[0], ["", "", ""], *ROWS[1:], ["", "", ""]]), "a.csv"),
        (separated(rows=[["", *row, ""] for row in ROWS]), "a.csv"),
        (separated().replace("1200", '="1200"'), "a.csv"),
        (separated().replace("재고 없음", '"재고\n없음"'), "a.csv"),
        (separated().replace("재고 없음", '"재고 없음'), "a.csv"),
        (separated("\t"), "erp.xls"),
        (separated("\t"), "unicode text.txt"),
        ("<table><tr><th>" + separated("<td>", "<tr><td>"), "erp.xls"),
    ],
)
def test_untidy_and_misnamed_tables(read, content, name):
    assert read(content, name) == [Section(BODY, table_header=HEADER)]


@pytest.mark.parametrize(
    "titles", [[["재고 현황"]], [["재고 현황", "", ""], ["출력일:", "어제"], []]]
)
def test_title_rows_are_kept_but_are_not_the_header(read, titles):
    title, table = read(separated(";", rows=titles + ROWS), "a.csv")
    assert title.text.startswith("재고 현황")
    assert (table.table_header, table.text) == (HEADER, BODY)
    assert table.headings[0].startswith("재고 현황")


@pytest.mark.parametrize(
    ("content", "header"),
    [
        ("볼트,1200\n너트,35\n", ""),
        ("항목,2024,2025\n매출,10,20\n", "항목 | 2024 | 2025"),
        ("이름,1,2,3\n가람,8,8,4\n", "이름 | 1 | 2 | 3"),
        ("품목,상반기,\n,수량,금액\n볼트,1,2\n", "품목 | 상반기\n| 수량 | 금액"),
        ("내역,값,\n품목,수량,금액\n볼트,1,2\n", "내역 | 값\n품목 | 수량 | 금액"),
        ("품목,무게\n,(kg)\n볼트,1\n", "품목 | 무게\n| (kg)"),
        (",수량,금액\n볼트,미정,미정\n너트,1,2\n", "| 수량 | 금액"),
        ("금액\n1,200\n35,000\n", None),
    ],
)
def test_which_row_is_the_header(read, content, header):
    assert [section.table_header for section in read(content, "a.csv")] == [header]


def test_a_bar_in_a_cell_does_not_shift_the_columns(read):
    (table,) = read("이름,비고,값\n가 | 나,|,on|off\n", "a.csv")
    assert table.text == "가 ¦ 나 | ¦ | on|off"


SHOWN = [
    (453233, 0, "453233"),
    (8801234567890, 0, "8801234567890"),
    (0.1 + 0.2, 0, "0.3"),
    (0.025, "0.0%", "2.5%"),
    (1234567, 3, "1,234,567"),
    (1234567, 41, "1,234,567"),
    (1234567, '_-* #,##0_-;\\-* #,##0_-;_-* "-"_-;_-@_-', "1,234,567"),
    (1234567, '"₩"#,##0', "₩1,234,567"),
    (1234567, "[$₩-412]#,##0", "₩1,234,567"),
    (-5000, '#,##0"원"', "-5,000원"),
    (-5000, "#,##0;[Red](#,##0)", "(5,000)"),
    (1234567, '#,##0,"천원"', "1,235천원"),
    (42, "00000", "00042"),
    (45776, 14, "2025-04-29"),
    (45776, 31, "2025년 04월 29일 (2025-04-29)"),
    (45776, 'm"월"\\ d"일"\\(aaa\\);@', "4월 29일(화) (2025-04-29)"),
    (45776, "yyyy\\.mm", "2025.04"),
    (45776, "[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", "2025-04-29"),
    (45776.5625, "yyyy-mm-dd hh:mm", "2025-04-29 13:30"),
    (0.5625, "[$-412]AM/PM h:mm", "오후 1:30"),
    (1.5, "[h]:mm", "36:00"),
    (1e12, 14, "1000000000000"),
]


@pytest.mark.parametrize("kind", ["xlsx", "xls"])
def test_numbers_and_dates_read_as_they_are_shown(read, kind):
    rows = [["이름", "값"], *(["예", (value, code)] for value, code, _ in SHOWN)]
    content = documents.xlsx({"값": rows}) if kind == "xlsx" else documents.xls("값", rows)
    (table,) = read(content, "misnamed.doc")
    assert table.locator == "sheet 값"
    assert table.text.split("\n") == [f"예 | {shown}" for *_, shown in SHOWN]


def test_dates_counted_from_1904(read):
    content = documents.xlsx({"a": [[(45776 - 1462, 14)]]}, from_1904=True)
    assert read(content, "a.xlsx")[0].text == "2025-04-29"


def test_every_sheet_is_read_with_its_comments(read):
    comment = '<comment ref="B2"><text><r><t>확인 필요</t></r></text></comment>'
    extra = {
        "xl/worksheets/_rels/sheet0.xml.rels": documents.relationships(("comments", "../c.xml")),
        "xl/c.xml": f"<comments {documents.SHEET}><commentList>{comment}</commentList></comments>",
    }
    sheets = {"재고": ROWS, "빈 시트": [], "메모": [[None, "첫 줄_x000D_\n둘째 줄"]]}
    assert read(documents.xlsx(sheets, extra=extra), "a.xlsx") == [
        Section(BODY, "sheet 재고", table_header=HEADER),
        Section("Note on B2: 확인 필요", "sheet 재고"),
        Section("첫 줄 둘째 줄", "sheet 메모"),
    ]


def test_a_merged_label_is_repeated_but_a_merged_amount_is_not(read):
    rows = [["팀", "이름", "예산"], ["개발", "가람", 500], [None, "나래", None]]
    workbook = documents.xlsx({"a": rows}, merged=["A2:A3", "C2:C3"])
    page = (
        "<table><tr><td>팀<td>이름<td>예산"
        "<tr><td rowspan=2>개발<td>가람<td rowspan=2>500<tr><td>나래</table>"
    )
    for content in (workbook, page):
        assert read(content, "a.xls")[0].text == "개발 | 가람 | 500\n개발 | 나래"


def test_spreadsheet_xml_named_xls(read):
    space = "urn:schemas-microsoft-com:office:spreadsheet"
    content = f"""
    <?xml version="1.0" encoding="euc-kr"?><?mso-application progid="Excel.Sheet"?>
    <Workbook xmlns="{space}" xmlns:ss="{space}">
    <Styles><Style ss:ID="p"><NumberFormat ss:Format="Percent"/></Style></Styles>
    <Worksheet ss:Name="매출"><Table>
    <Row><Cell><Data ss:Type="String">날짜</Data></Cell>
    <Cell><Data ss:Type="String">비고</Data></Cell>
    <Cell><Data ss:Type="String">비율</Data></Cell></Row>
    <Row><Cell><Data ss:Type="DateTime">2025-04-29T00:00:00.000</Data></Cell>
    <Cell ss:Index="3" ss:StyleID="p"><Data ss:Type="Number">0.025</Data></Cell></Row>
    </Table></Worksheet></Workbook>"""
    assert read(content.encode("cp949"), "erp.xls") == [
        Section("2025-04-29 |  | 2.50%", "sheet 매출", table_header="날짜 | 비고 | 비율")
    ]


def test_ods_skips_the_million_empty_rows_that_pad_a_sheet(read):
    cell = "<table:table-cell><text:p>{}</text:p></table:table-cell>".format
    padding = '<table:table-cell table:number-columns-repeated="16000"/>'
    rows = "".join(
        f"<table:table-row>{''.join(map(cell, row))}{padding}</table:table-row>" for row in ROWS
    )
    rows += f'<table:table-row table:number-rows-repeated="1048000">{padding}</table:table-row>'
    body = f'<table:table table:name="재고">{rows}</table:table>'
    assert read(documents.opendocument("spreadsheet", body), "a.ods") == [
        Section(BODY, "sheet 재고", table_header=HEADER)
    ]


@pytest.mark.parametrize(
    "tiers",
    [
        "지역,인구,,,\n,2024,,2025,\n,남,여,남,여",
        "지역,인구,인구,인구,인구\n지역,2024,2024,2025,2025\n지역,남,여,남,여",
        ",인구,인구,인구,인구\n,2024,,2025,\n지역,남,여,남,여",
        "현황\n지역,인구,,,\n,2024,,2025,\n,남,여,남,여",
    ],
)
def test_under_three_header_rows_every_passage_has_whole_names(read, tiers):
    rows = "".join(f"\n동네{number},1,2,3,{number}" for number in range(300))
    passages = chunk_document("a", read(tiers + rows, "a.csv"))
    names = "지역 | 인구 2024 남 | 인구 2024 여 | 인구 2025 남 | 인구 2025 여\n동네"
    assert len(passages) > 3
    assert all(names in passage.body for passage in passages)


def test_rows_of_words_under_a_merged_header_stay_rows(read):
    (table,) = read("이름,근무,,비고\n,오전,오후,\n가람,출근,출근,\n나래,휴가,출근,\n", "a.csv")
    assert table.text == "가람 | 출근 | 출근\n나래 | 휴가 | 출근"


def test_a_very_wide_table_is_read_in_bands_that_keep_their_names(read):
    names = ["지역", *(f"항목 {column}의 합계" for column in range(120))]
    rows = [[f"동네{row}", *(f"{row}.{column}" for column in range(120))] for row in range(9)]
    found = {}
    for passage in chunk_document("a", read(separated(rows=[names, *rows]), "a.csv")):
        _, header, *lines = (line.split(" | ") for line in passage.body.split("\n"))
        for cells in lines:
            found |= {(cells[0], name): cell for name, cell in zip(header, cells, strict=True)}
    assert found == {(r[0], name): cell for r in rows for name, cell in zip(names, r, strict=True)}


def test_a_workbook_locked_with_excels_public_password(read):
    from dochan.crypto.legacy import _xor_array

    plain = documents.workbook_stream("a", [["값", (0.5, "0%")]])
    key, verifier = 0xB359, 0x9A0A
    mask = _xor_array("VelvetSweatshop", key, verifier)
    stream = bytearray(plain[:20] + struct.pack("<5H", 0x2F, 6, 0, key, verifier) + plain[20:])
    at = 30
    while at < len(stream):
        kind, size = struct.unpack_from("<HH", stream, at)
        start, at = at + 4, at + 4 + size
        if kind == 0x85:  # where its sheet begins, which stays in the clear
            stream[start] += 10
        for place in range(start + 4 * (kind == 0x85), at) if kind != 0x809 else ():
            turned = (stream[place] >> 3 | stream[place] << 5) & 255
            stream[place] = turned ^ mask[(at + place - start) % 16]
    assert read(documents.compound_file({"Workbook": stream}), "a")[0].text == "값 | 50%"
    stream[28] ^= 1
    with pytest.raises(Unreadable, match="encrypted"):
        read(documents.compound_file({"Workbook": stream}), "a")
