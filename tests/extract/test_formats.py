import unicodedata
from email.message import EmailMessage

import pytest

from backscroll.errors import Unreadable
from backscroll.records import Section
from tests.support import binary_documents, documents

TABLE = [["등급", "한도"], ["사원", "50,000"]]
NOTE = "휴가는 사흘 전에, 팀장에게 신청한다.\n똠양꿍ㆍ쌀국수는 식대로 처리한다."


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "cp949", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_text_in_any_encoding(read, encoding):
    assert read(NOTE.replace("\n", "\r\n").encode(encoding), "메모.txt") == [Section(NOTE)]


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (unicodedata.normalize("NFD", NOTE).encode(), NOTE),
        (NOTE.encode()[:-2], NOTE[:-2] + "\ufffd"),
        (NOTE.encode("cp949")[:-2], NOTE[:-2] + "\ufffd"),
        ("Don’t pay Ärger €5".encode("cp1252"), "Don’t pay Ärger €5"),
        (b"\x1b[1;31mERROR\x1b[0m 5", "ERROR 5"),
        (b"log\x00\x00\x00", "log"),
        (b"a, b\nc, d\ne, f", "a, b\nc, d\ne, f"),
    ],
)
def test_imperfect_text(read, content, text):
    assert read(content, "a.txt") == [Section(text)]


def test_an_end_of_file_mark_is_no_row(read):
    assert read(b"a,b\r\nc,d\r\n\x1a", "a.csv") == [Section("c | d", None, (), "a | b")]


def test_code_is_not_taken_for_markdown_or_a_table(read):
    code = "# comment\n\nprint(1,2)\nprint(3,4)\nprint(5,6)"
    assert read(code, "a.py") == [Section(code)]


def test_markdown(read):
    text = (
        "# **규정**\n## 출장\norder\\_id 참고 `a\\_b`\n\n```sh\n# no heading\n\nls\n```\n"
        "| 등급 | 한도 |\n|:--|--:|\n| 사원 | 50,000 |\n\n휴가\n---\n"
        "[image1]: <data:image/png;base64,AAAA+/==>\n"
    )
    travel = "규정\n\n출장\n\norder_id 참고 `a\\_b`\n\n```sh\n# no heading\n\nls\n```"
    assert read(text, "규정.md") == [
        Section(travel, None, ("규정", "출장")),
        Section("사원 | 50,000", None, ("규정", "출장"), "등급 | 한도"),
        Section("휴가\n\n[image1]: <>", None, ("규정", "휴가")),
    ]


HTML_TABLE = "<table><tr><th>등급<th>한도<tr><td>사원<td><b>50</b>,000</table>"
HTML = f"<h1>규정</h1><h2>출장</h2><p>교통비는\n실비다.<script>x<1</script>{HTML_TABLE}"
ODT = (
    "<text:tracked-changes><text:p>지운 글</text:p></text:tracked-changes>"
    '<text:h text:outline-level="1">규정</text:h><text:h text:outline-level="2">출장</text:h>'
    "<text:p>교통비는<text:s/><text:span>실비다.</text:span></text:p><table:table>"
    + "".join(
        "<table:table-row>"
        + "".join(f"<table:table-cell><text:p>{cell}</text:p></table:table-cell>" for cell in row)
        + "</table:table-row>"
        for row in TABLE
    )
    + "</table:table>"
)


@pytest.mark.parametrize(
    "content",
    [
        documents.docx([(1, "규정"), (2, "출장"), "교통비는 실비다.", TABLE]),
        documents.opendocument("text", ODT),
        f'<html><meta charset="euc-kr">{HTML}'.encode("cp949"),
        f'<html><meta charset="euc-kr">{HTML}'.encode(),
        f"<!-- saved --><table><tr><td>{HTML}</td></tr></table>".encode(),
    ],
    ids=["docx", "odt", "html", "stale charset", "layout table"],
)
def test_headings_paragraphs_and_tables(read, content):
    assert read(content, "misnamed.pdf") == [
        Section("규정\n\n출장\n\n교통비는 실비다.", None, ("규정", "출장")),
        Section("사원 | 50,000", None, ("규정", "출장"), "등급 | 한도"),
    ]


def test_hwpx_takes_a_banner_for_a_heading_and_a_box_for_prose(read):
    content = documents.hwpx([[["Ⅰ", "개요"]], "\uf06c교통비는 실비다.", [["상자 안의 글"]], TABLE])
    assert read(content, "a.hwp") == [
        Section("Ⅰ 개요\n\n 교통비는 실비다.\n\n상자 안의 글", None, ("Ⅰ 개요",)),
        Section("사원 | 50,000", None, ("Ⅰ 개요",), "등급 | 한도"),
    ]


def test_binary_hwp_and_doc(read):
    lines = NOTE.split("\n")
    for content in (binary_documents.hwp(lines), binary_documents.doc(lines, superseded="지운 글")):
        assert read(content, "misnamed.txt") == [Section("\n\n".join(lines))]


@pytest.mark.parametrize("build", [binary_documents.hwp, binary_documents.doc])
def test_binary_hwp_and_doc_that_are_locked_or_cut_short(read, build):
    with pytest.raises(Unreadable, match="encrypted"):
        read(build([NOTE], password=True), "a")
    with pytest.raises(Unreadable, match="damaged"):
        read(build([NOTE])[:1200], "a")


def test_binary_ppt_gives_only_its_last_save(read):
    content = binary_documents.ppt(
        [("초안", "지운 글")], [("계획", "3월 출시"), ("예산", "2억 원")]
    )
    assert [(" ".join(s.text.split()), s.locator) for s in read(content, "a")] == [
        ("계획 3월 출시", "slide 1"),
        ("예산 2억 원", "slide 2"),
    ]


def test_hangul_xml(read):
    body = "<BODY><P><TEXT><CHAR>제1조 목적</CHAR></TEXT></P></BODY><TAIL>AAAA</TAIL>"
    assert read(f'<?xml version="1.0"?><HWPML>{body}</HWPML>', "a.hwp") == [Section("제1조 목적")]


def test_slides_with_notes(read):
    slides = [("계획", "3월 출시", "아직 비공개"), ("예산", "2억 원", "승인 대기")]
    pages = "".join(
        f'<draw:page><draw:frame presentation:class="title"><text:p>{title}</text:p></draw:frame>'
        f"<draw:frame><text:p>{body}</text:p></draw:frame>"
        f"<presentation:notes><text:p>{notes}</text:p></presentation:notes></draw:page>"
        for title, body, notes in slides
    )
    for content in (documents.pptx(slides), documents.opendocument("presentation", pages)):
        assert [(" ".join(s.text.split()), s.locator, s.headings) for s in read(content, "a")] == [
            ("계획 3월 출시 Notes: 아직 비공개", "slide 1", ("계획",)),
            ("예산 2억 원 Notes: 승인 대기", "slide 2", ("예산",)),
        ]


def test_pdf_pages_and_hyphenated_wraps(read):
    first = ["The con-", "tract is long-", "term, part AB-", "1200."]
    assert read(documents.pdf([first, [], ["A long lease term."]]), "a.bin") == [
        Section("The contract is long-term, part AB-1200.", "page 1"),
        Section("A long lease term.", "page 3"),
    ]


def test_pdf_form_values(read):
    field = b"/Annots[<</Subtype/Widget/FT/Tx/Rect[0 0 9 9]/V<FEFFAC00B78C>>>"
    field += b"<</Subtype/Text/F 2/Rect[0 0 9 9]/Contents(hidden)>>]"
    assert read(documents.pdf([["Name"]], page_entries=field), "a.pdf")[0].text == "Name\n\n가람"


def mail(**attachments):
    message = EmailMessage()
    message["From"], message["Subject"] = "가람 <garam@example.com>", "견적 회신"
    message.set_content("HTML로 보세요.")
    message.add_alternative("<p>단가를 보냅니다.</p>", subtype="html")
    for name, content in attachments.items():
        if isinstance(content, EmailMessage):
            message.add_attachment(content)
        else:
            message.add_attachment(content, "application", "octet-stream", filename=name)
    return message


def test_mail_with_attachments(read):
    attachments = {
        "단가.xlsx": documents.xlsx({"단가": TABLE}),
        "깨진.pdf": b"%PDF-1.4 and no more",
        "forwarded": mail(**{"메모.txt": NOTE.encode("cp949")}),
    }
    sections = read(mail(**attachments).as_bytes(), "no suffix")
    assert [(section.locator, section.text) for section in sections[:4] + sections[-1:]] == [
        (None, "From: 가람 <garam@example.com>\nSubject: 견적 회신"),
        (None, "단가를 보냅니다."),
        ("attachment 단가.xlsx, sheet 단가", "사원 | 50,000"),
        ("attachment 깨진.pdf", "Attachment 깨진.pdf was not read: damaged."),
        ("attachment message.eml, attachment 메모.txt", NOTE),
    ]


def test_an_excluded_attachment_leaves_no_trace(read):
    message = mail(**{"급여.txt": b"salary", "공지.txt": b"notice"})
    sections = repr(read(message.as_bytes(), "a.eml", lambda name: "급여" in name))
    assert "notice" in sections
    assert "salary" not in sections
    assert "급여" not in sections


@pytest.mark.parametrize("newline", [b"\r\n", b"\r"])
def test_mail_with_any_line_ending(read, newline):
    content = mail().as_bytes()
    assert read(content.replace(b"\n", newline), "a") == read(content, "a")


def test_mail_from_an_old_korean_mailer(read):
    content = (
        "From: 가람 <garam@example.com>\r\nSubject: =?ks_c_5601-1987?B?jGO+5w==?=\r\n"
        'Content-Type: multipart/mixed; boundary="b"\r\n\r\n'
        "--b\r\nContent-Type: text/plain; charset=euc-kr\r\n\r\n똠양꿍 주문\r\n"
        '--b\r\nContent-Disposition: attachment; filename="메뉴.txt"\r\n\r\n쌀국수\r\n--b--\r\n'
    )
    assert [(s.locator, s.text) for s in read(content.encode("cp949"), "a.eml")] == [
        (None, "From: 가람 <garam@example.com>\nSubject: 똠양"),
        (None, "똠양꿍 주문"),
        ("attachment 메뉴.txt", "쌀국수"),
    ]
