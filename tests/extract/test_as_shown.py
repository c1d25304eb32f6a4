"""What a reader sees is indexed, and what nobody sees is not."""

import struct

import pytest

from backscroll.extract.numbering import numeral
from tests.support import binary_documents as binary
from tests.support import documents
from tests.support import rich_documents as rich
from tests.support.rich_documents import docx, paragraph, run


@pytest.fixture
def shown(read):
    def shown(content, name="a", gaps=()):
        found = []
        sections = read(content, name, lambda _: False, found)
        assert len(found) == len(gaps) and all(map(str.__contains__, found, gaps)), found
        return " ".join(" ".join(f"{s.table_header or ''} {s.text}" for s in sections).split())

    return shown


@pytest.mark.parametrize("kind", rich.RULE_FILES)
def test_rules_have_their_numbers_and_no_hidden_text(shown, kind):
    assert shown(rich.RULE_FILES[kind]()) == f"{rich.NUMBERED} {rich.SEEN}"


@pytest.mark.parametrize(
    ("number", "style", "text"),
    [
        *[(15, "가", "가"), (3, "ㄱ", "ㄷ"), (21, "①", "㉑"), (51, "①", "51"), (28, "a", "bb")],
        *[
            (1994, "I", "MCMXCIV"),
            (112, "일", "백십이"),
            (10, "일영", "일영"),
            (21, "하나", "스물하나"),
        ],
        *[(12, "1st", "12th"), (7, "01", "07"), (10**9, "i", "1000000000"), (4, "unknown", "4")],
    ],
)
def test_numerals(number, style, text):
    assert numeral(number, style) == text


def test_docx_lists_restart_continue_and_skip_what_is_removed(shown):
    again = (
        '<w:num w:numId="2"><w:abstractNumId w:val="0"/>'
        '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="7"/></w:lvlOverride></w:num>'
    )
    item = '<w:pStyle w:val="L0"/><w:numPr><w:numId w:val="{}"/></w:numPr>'.format
    removed = paragraph(f"<w:del>{run('x')}</w:del>", item(1) + "<w:rPr><w:del/></w:rPr>")
    body = paragraph("a", item(1)) + removed + paragraph("b", item(0))
    body += paragraph("c", item(1)) + paragraph("d", item(2)) + paragraph("e", item(2))
    text = shown(docx(body, **rich.word_lists(rich.WORD_LEVELS, again)))
    assert text == "제1조 a b 제2조 c 제7조 d 제8조 e"


def test_docx_styles_hide_text_and_name_headings(read):
    styles = (
        '<w:style w:styleId="h"><w:rPr><w:vanish/></w:rPr></w:style>'
        '<w:style w:styleId="i"><w:basedOn w:val="h"/></w:style>'
        '<w:style w:styleId="1"><w:name w:val="heading 1"/></w:style>'
    )
    note = '<w:r><w:rPr><w:vanish/></w:rPr><w:footnoteReference w:id="1"/></w:r>'
    body = paragraph("규정", '<w:pStyle w:val="1"/>') + paragraph(run("x", '<w:rStyle w:val="i"/>'))
    body += paragraph(
        run("x") + run("보임", '<w:vanish w:val="0"/>') + note, '<w:pStyle w:val="h"/>'
    )
    notes = f'<w:footnote w:id="1">{paragraph("x")}</w:footnote>'
    (section,) = read(docx(body, styles=styles, footnotes=notes), "a")
    assert (section.text, section.headings) == ("규정\n\n보임", ("규정",))


def test_a_docx_is_found_by_its_relationships_with_the_headers_that_print(shown):
    table = f"<w:tbl><w:tr><w:tc>{paragraph('QP-7')}</w:tc></w:tr></w:tbl>"
    margins = '<w:headerReference w:type="default" r:id="r0"/>'
    margins += '<w:footerReference w:type="first" r:id="r1"/>'
    for switch, text in (("", "QP-7 본문"), ("<w:titlePg/>", "QP-7 본문 표지")):
        body = f"{paragraph('본문')}<w:sectPr>{margins}{switch}</w:sectPr>"
        assert shown(docx(body, "x/main2.xml", header=table, footer=paragraph("표지"))) == text


def test_a_non_breaking_hyphen_stays(shown):
    for content in (
        docx(paragraph("<w:r><w:t>3</w:t><w:noBreakHyphen/><w:t>5일</w:t></w:r>")),
        binary.doc(["3\x1e5일"]),
        binary.hwp(["3\x185일"]),
        documents.hwpx(["3<hp:hyphen/>5일"]),
        rich.rtf(r"3\_5일"),
        "<HWPML><BODY><P><TEXT><CHAR>3<HYPEN/>5일</CHAR></TEXT></P></BODY></HWPML>",
        "<html>3&#8209;5일",
    ):
        assert shown(content) == "3-5일"


def test_a_word_keeps_its_phonetic_guide(shown):
    code = r"EQ \* jc2 \o\ad(\s\up 9(가온),佳溫)"
    ruby = f"<w:rt>{run('가온')}</w:rt><w:rubyBase>{run('佳溫')}</w:rubyBase>"
    mark = '<w:r><w:fldChar w:fldCharType="{}"/></w:r>'.format
    parts = "<text:ruby-base>佳溫</text:ruby-base><text:ruby-text>가온</text:ruby-text>"
    for content in (
        docx(paragraph(f"<w:r><w:ruby>{ruby}</w:ruby></w:r>")),
        docx(
            paragraph(f"{mark('begin')}<w:r><w:instrText>{code}</w:instrText></w:r>{mark('end')}")
        ),
        binary.doc([f"\x13{code}\x15"]),
        rich.rtf(r"{\field{\*\fldinst " + code.replace("\\", "\\\\") + r"}{\fldrslt }}"),
        documents.opendocument("text", f"<text:p><text:ruby>{parts}</text:ruby></text:p>"),
        "<html><ruby>佳溫<rp>[</rp><rt>가온</rt><rp>]</rp></ruby>",
    ):
        assert shown(content) == "佳溫(가온)"


def hwp_shape(tag, data):
    shape = binary.hwp_record(76, 2, bytes(8)) + binary.hwp_record(tag, 3, data)
    return binary.hwp_paragraph("") + rich.hwp_control("gso ", shape)


def test_word_art(shown):
    art = '<v:shape style="{}"><v:textpath string="{}"/></v:shape>'.format
    for content in (
        docx(
            paragraph(
                f"<w:r><w:pict>{art('', '대회')}{art('visibility:hidden', 'x')}</w:pict></w:r>"
            )
        ),
        documents.hwpx(
            [rich.hwpx_paragraph('<hp:container><hp:textart text="대회"/></hp:container>')]
        ),
        binary.hwp([hwp_shape(90, bytes(32) + binary.hwp_string("대회"))]),
        rich.rtf(r"{\shp{\*\shpinst{\sp{\sn gtextUNICODE}{\sv 대회}}}}"),
    ):
        assert shown(content) == "대회"


def test_master_pages_and_margins(shown):
    space = 'xmlns:hp="http://www.hancom.co.kr/hwpml/2011/paragraph"'
    page = (
        f"<masterPage {space}>"
        f"<hp:subList>{rich.hwpx_paragraph('<hp:t>대외비</hp:t>')}</hp:subList></masterPage>"
    )
    master = '<s><master-page name="Standard"><footer><p>대외비</p></footer></master-page></s>'
    for content in (
        documents.hwpx(["본문"], {"Contents/masterpage0.xml": page}),
        binary.hwp(["본문", rich.hwp_control("secd", rich.hwp_list("대외비"))]),
        documents.opendocument("text", "<text:p>본문</text:p>", {"styles.xml": master}),
        rich.rtf(r"{\header\trowd\cellx9\intbl 대외비\cell\row}\pard 본문\par"),
        documents.xls(
            "a", [["본문"]], records=[(0x14, b"\0\0\1" + "&C&9대외비&R&P쪽".encode("utf-16-le"))]
        ),
    ):
        assert sorted(shown(content).split()) == ["대외비", "본문"]


def test_an_embedded_worksheet_is_read(read):
    modern, old = documents.xlsx({"단가": rich.PRICES}), documents.xls("단가", rich.PRICES)
    in_word = paragraph('<w:r><w:object><o:OLEObject r:id="r0"/></w:object></w:r>')
    stored = struct.pack("<I", len(old)) + old
    wrapped = (struct.pack("<5I", 0x501, 2, 0, 0, 0) + stored).hex()
    listing = '<package><item id="o" href="BinData/o.ole"/></package>'
    picture = struct.pack("<4H14x", 0x15, 18, 8, 1) + struct.pack("<3HI", 9, 6, 0, 42)
    stream = documents.workbook_stream("a", [], records=[(0x5D, picture)])
    for content in (
        docx(in_word, package=modern),
        docx(f"<w:tbl><w:tr><w:tc>{in_word}</w:tc></w:tr></w:tbl>", oleObject=old),
        docx(in_word, oleObject=documents.compound_file({"Package": modern})),
        rich.slide('<p:graphicFrame><p:oleObj r:id="r0"/></p:graphicFrame>', package=modern),
        binary.hwp([hwp_shape(84, struct.pack("<12xH", 1))], extra={"BinData/BIN0001.OLE": stored}),
        documents.hwpx(
            [rich.hwpx_paragraph('<hp:ole binaryItemIDRef="o"/>')],
            {"Contents/content.hpf": listing, "BinData/o.ole": stored},
        ),
        documents.opendocument("text", '<draw:object-ole href="./O"/>', {"O": old}),
        rich.rtf(r"{\object{\*\objdata " + wrapped + "}}"),
        documents.compound_file(
            {
                "Workbook": stream,
                "MBD0000002A/Workbook": documents.workbook_stream("단가", rich.PRICES),
            }
        ),
    ):
        (section,) = read(content, "a")
        assert section.locator.endswith("embedded object, sheet 단가")
        assert section.text == "완충재 | 820원"


def test_what_is_knowingly_skipped_is_listed(shown):
    body = paragraph(run("본문") + '<w:r><w:object><o:OLEObject r:id="r0"/></w:object></w:r>')
    drawing = documents.compound_file({"VisioDocument": b"x"})
    assert (
        shown(docx(body, oleObject=drawing), gaps=["object was left out (unsupported)"]) == "본문"
    )
    assert shown(docx(body), gaps=["linked, or missing"]) == "본문"
    cells = '<c t="str"><f>A2</f><v>본문</v></c><c t="str"><f>""</f><v/></c>'
    for extra, gaps in (("", []), ("<c><f>1+1</f><v/></c>", ["no saved result"])):
        sheet = f"<worksheet {documents.SHEET}><row>{cells}{extra}</row></worksheet>"
        content = documents.xlsx({"a": []}, extra={"xl/worksheets/sheet0.xml": sheet})
        assert shown(content, gaps=gaps) == "본문"


LABELS = '<dLbls><numFmt formatCode="0.0&quot;점&quot;" sourceLinked="0"/></dLbls>'
PERCENT_AXIS = '<valAx><axId val="1"/><numFmt formatCode="0%" sourceLinked="0"/></valAx>'


@pytest.mark.parametrize(
    ("chart", "rows"),
    [
        (rich.chart([0.35, "8.1999999999999993"]), "북부 | 0.35 남부 | 8.2"),
        (rich.chart([0.35, 0.4], "0%"), "북부 | 35% 남부 | 40%"),
        (rich.chart([3, 4], series=LABELS), "북부 | 3.0점 남부 | 4.0점"),
        (rich.chart([0.355, 0.07], axes=PERCENT_AXIS), "북부 | 35.5% 남부 | 7%"),
        (
            rich.chart([1, 3], kind="pieChart", series='<dLbls><showPercent val="1"/></dLbls>'),
            "북부 | 1 (25%) 남부 | 3 (75%)",
        ),
    ],
    ids=["plain", "cells", "labels", "axis", "pie"],
)
def test_a_chart_reads_as_its_labels_show(shown, chart, rows):
    for content in (
        rich.slide('<p:graphicFrame><a:chart r:id="r0"/></p:graphicFrame>', chart=chart),
        docx(paragraph('<w:r><w:drawing><o:chart r:id="r0"/></w:drawing></w:r>'), chart=chart),
        documents.hwpx(
            [rich.hwpx_paragraph('<hp:chart chartIDRef="Chart/c.xml"/>')], {"Chart/c.xml": chart}
        ),
    ):
        text = shown(content)
        assert text.startswith("반품 추이") and text.endswith(f"Category | 비율 {rows}")


def test_a_workbooks_notes_boxes_and_chart_titles(shown):
    def box(number, text):
        return [
            (0x5D, struct.pack("<4H14x", 0x15, 18, 25, number)),
            (0x1B6, struct.pack("<10xH6x", len(text))),
            *((0x3C, b"\1" + half.encode("utf-16-le")) for half in (text[:1], text[1:])),
            (0x3C, bytes(16)),
        ]

    chart = [(0x809, bytes(16)), (0x100D, b"\0\0\2\1" + "추이".encode("utf-16-le")), (0x0A, b"")]
    records = [*box(1, "선입금"), *box(2, "상자"), *chart, (0x1C, struct.pack("<4H", 1, 27, 0, 1))]
    assert (
        shown(documents.xls("a", [["값"]], records=records)) == "값 Note on AB2: 선입금 상자 추이"
    )
    extra = {
        "xl/worksheets/_rels/sheet0.xml.rels": documents.relationships(("drawing", "../d.xml")),
        "xl/d.xml": '<wsDr><chart id="r0"/></wsDr>',
        "xl/_rels/d.xml.rels": documents.relationships(("chart", "c.xml")),
        "xl/c.xml": rich.chart([1, 2]),
    }
    assert shown(documents.xlsx({"a": [["값"]]}, extra=extra)) == "값 반품 추이"


def test_an_opendocument_sheets_note_and_chart(shown):
    chart = (
        '<d><percentage-style name="N"/><style name="s" data-style-name="N"/><chart>'
        '<series style-name="s"/><table><table-row><table-cell value="0.35"><p>0.35</p>'
        "</table-cell></table-row></table></chart></d>"
    )
    cell = '<annotation><p>확인</p></annotation><frame><object href="./O"/></frame><p>4</p>'
    body = f"<table><table-row><table-cell>{cell}</table-cell></table-row></table>"
    content = documents.opendocument("spreadsheet", body, {"O/content.xml": chart})
    assert shown(content) == "4 Note on A1: 확인 35%"


def text_shape(*lines, flags=""):
    text = "".join(
        f"<a:p><a:pPr>{mark}</a:pPr><a:r><a:t>{line}</a:t></a:r></a:p>" for mark, line in lines
    )
    return f"<p:sp><p:nvSpPr><p:cNvPr {flags}/></p:nvSpPr><p:txBody>{text}</p:txBody></p:sp>"


def test_slides_number_their_lines_and_leave_out_hidden_shapes(shown):
    mark = '<a:buAutoNum type="circleNumDbPlain" startAt="2"/>'
    shapes = text_shape((mark, "출시"), (mark, "점검")) + text_shape(("", "x"), flags='hidden="1"')
    assert shown(rich.slide(shapes)) == "② 출시 ③ 점검"


def test_a_hidden_sheet_or_slide_is_read_and_says_so(read):
    tab = '<workbook><sheet name="a" state="veryHidden" id="r0"/></workbook>'
    style = '<style:style style:name="h"><style:p table:display="false"/></style:style>'
    row = (
        "<table:table-row><table:table-cell><text:p>값</text:p>"
        "</table:table-cell></table:table-row>"
    )
    table = f'<table:table table:name="a" table:style-name="h">{row}</table:table>'
    for content in (
        documents.xlsx({"a": [["값"]]}, extra={"xl/workbook.xml": tab}),
        documents.xls("a", [["값"]], hidden=True),
        documents.opendocument("spreadsheet", table, styles=style),
    ):
        assert [(s.text, s.locator) for s in read(content, "a")] == [("값", "sheet a (hidden)")]
    assert (
        read(rich.slide(text_shape(("", "값")), 'show="0"'), "a")[0].locator == "slide 1 (hidden)"
    )


@pytest.mark.parametrize(
    "page",
    [
        '<div style="DISPLAY: none !important"><div>x</div>x<br>x</div>보임',
        "<p hidden>x<p>보임",
        '<ul><li style="opacity:0">x<li>보임</ul>',
        '<table><tr style="display:none"><td>x</div>x<tr><td>보임</table>',
        (
            '<div style="font-size:0">x<p style="font-size:14px">보임</p>'
            '<p style="font-size:2em">x</div>'
        ),
        '<div style="visibility:hidden">x<b style="visibility:visible">보임</b></div>',
        '<div style="max-height:0;overflow:hidden">x</div><p style="height:0">보임',
        '<i style="position:absolute;left:-9999px">x</i>보임',
        (
            "<p class='a b'>x</p><p class=a id=c>보임</p><style>/* }"
            " */ .a {display:none} #c {display:block}</style>"
        ),
        "<style>div .a, p:hover {display:none}</style><div><p class=a>x</div><p class=a>보임",
        (
            "<style>@media print {p {display:none}}"
            " @media (max-width:600px) {p {display:none}}</style><p>보임"
        ),
        '<body style="display:none"><img hidden>보임',
    ],
)
def test_a_page_shows_what_a_browser_would(shown, page):
    assert shown(page, "a.html") == "보임"
    assert shown(f"From: a@example.com\nContent-Type: text/html\n\n{page}", "a.eml").endswith(
        "com 보임"
    )


def test_a_footnotes_number_stays_apart_from_its_text(shown):
    assert shown('<p><a href="#n">1</a>출처 <a href="/day">3</a>일', "a.html") == "1 출처 3일"


def test_a_pages_lists_are_numbered(shown):
    page = (
        '<ol start=3><li>a<ol style="list-style-type:hangul">'
        "<li><p>b<li>c</ol><li>d<ul><li>e</ul></ol>"
    )
    assert shown(page, "a.html") == "3. a 가. b 나. c 4. d e"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("部品の在庫を確認してください。", "cp932"),
        ("氏名 山田太郎", "cp932"),
        ("部品の在庫を確認してください。", "euc_jp"),
        ("产品名称 数量 仓库 齿轮", "gbk"),
        ("请在星期五之前提交报告。", "gbk"),
        ("請在星期五之前提交報告。", "cp950"),
        ("Отчёт нужно отправить до пятницы", "cp1251"),
        *(
            (text, "cp949")
            for text in (
                "똠양",
                "볼트",
                "大韓民國 憲法",
                "甲은 乙에게 代金을",
                "ㅋㅋ ①",
                "뷁 쀍 햏",
            )
        ),
    ],
)
def test_undeclared_legacy_text(shown, text, encoding):
    assert shown(text.encode(encoding), "a.txt") == text
