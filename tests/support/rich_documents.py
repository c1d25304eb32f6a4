"""One fictional set of rules, with numbering, hidden text and a worksheet, in many formats."""

import struct

from tests.support import binary_documents as binary
from tests.support import documents
from tests.support.documents import LINKS, OFFICE, SLIDES, WORD, package, relationships

RULES = [
    (0, "목적"),
    (1, "정규직"),
    (1, "계약직"),
    (2, "수습"),
    (2, "파견"),
    (0, "대여"),
    (1, "비품"),
]
NUMBERED = "제1조 목적 가. 정규직 나. 계약직 ① 수습 ② 파견 제2조 대여 가. 비품"
SEEN, UNSEEN = "단가는 구천 원", "하한선"
PRICES = [["품목", "단가"], ["완충재", (820, '0"원"')]]
WORD_SPACES = (
    f'{WORD} xmlns:r="{LINKS}" xmlns:v="urn:schemas-microsoft-com:vml" '
    'xmlns:o="urn:schemas-microsoft-com:office:office"'
)


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(content, properties=""):
    content = content if content.startswith("<") else run(content)
    return f"<w:p><w:pPr>{properties}</w:pPr>{content}</w:p>"


def docx(body, main="word/document.xml", **parts):
    """Parts are named by their kind of relationship, whose ids are r0, r1 and so on."""
    folder, _, name = main.rpartition("/")
    roots = {"header": "hdr", "footer": "ftr"}
    members = {
        main: f"<w:document {WORD_SPACES}><w:body>{body}</w:body></w:document>",
        "_rels/.rels": relationships(("officeDocument", f"/{main}")),
        f"{folder}/_rels/{name}.rels": relationships(*((kind, f"{kind}.xml") for kind in parts)),
    }
    types = {main: "document.main"}
    for kind, content in parts.items():
        root = roots.get(kind, kind)
        if isinstance(content, str):
            content = f"<w:{root} {WORD_SPACES}>{content}</w:{root}>"
            types[f"{folder}/{kind}.xml"] = kind
        members[f"{folder}/{kind}.xml"] = content
    media = "application/vnd.openxmlformats-"
    members["[Content_Types].xml"] = (
        f'<Types xmlns="{OFFICE}/package/2006/content-types">'
        f'<Default Extension="rels" ContentType="{media}package.relationships+xml"/>'
        + "".join(
            f'<Override PartName="/{part}" '
            f'ContentType="{media}officedocument.wordprocessingml.{kind}+xml"/>'
            for part, kind in types.items()
        )
        + "</Types>"
    )
    return package(members)


def word_lists(levels, extra=""):
    """List 1 has these levels, each (template, format) and tied to the style `L0`, `L1`, ..."""
    rules = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="1"/><w:numFmt w:val="{style}"/>'
        f'<w:pStyle w:val="L{depth}"/><w:lvlText w:val="{template}"/></w:lvl>'
        for depth, (template, style) in enumerate(levels)
    )
    styles = "".join(
        f'<w:style w:type="paragraph" w:styleId="L{depth}"><w:name w:val="L{depth}"/><w:pPr>'
        f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="1"/></w:numPr></w:pPr></w:style>'
        for depth in range(len(levels))
    )
    numbering = (
        f'<w:abstractNum w:abstractNumId="0">{rules}</w:abstractNum>'
        f'<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>{extra}'
    )
    return {"styles": styles, "numbering": numbering}


WORD_LEVELS = [("제%1조", "decimal"), ("%2.", "ganada"), ("%3", "decimalEnclosedCircle")]
HANGUL_LEVELS = [("제^1조", "DIGIT", 0), ("^2.", "HANGUL_SYLLABLE", 8), ("^3", "CIRCLED_DIGIT", 1)]


def rules_docx():
    body = "".join(paragraph(text, f'<w:pStyle w:val="L{depth}"/>') for depth, text in RULES)
    body += paragraph(
        f'<w:bookmarkStart w:name="{UNSEEN}"/>{run(SEEN)}{run(UNSEEN, "<w:vanish/>")}'
    )
    return docx(body, **word_lists(WORD_LEVELS))


def rules_doc():
    levels = [("제\0조", 0), ("\1.", 24), ("\2", 18)]
    return binary.doc([*RULES, SEEN + UNSEEN], levels=levels, hidden=UNSEEN)


def hwp_control(name, *inner):
    return binary.hwp_record(71, 1, name[::-1].encode() + bytes(40)) + b"".join(inner)


def hwp_list(text):
    return binary.hwp_record(72, 2, struct.pack("<I4x", 1)) + binary.hwp_paragraph(text, level=2)


def rules_hwp():
    numbered = [binary.hwp_paragraph(text, shape=depth + 1) for depth, text in RULES]
    name = binary.hwp_record(87, 2, bytes(10) + binary.hwp_string(UNSEEN))
    body = [*numbered, SEEN, hwp_control("bokm", name), hwp_control("tcmt", hwp_list(UNSEEN))]
    levels = [(template, style) for template, _, style in HANGUL_LEVELS]
    return binary.hwp(body, levels=levels, compressed=False)  # so that damage reaches its records


def hwpx_paragraph(content, shape=9):
    return f'<hp:p paraPrIDRef="{shape}"><hp:run>{content}</hp:run></hp:p>'


def rules_hwpx():
    heads = "".join(
        f'<paraHead level="{depth + 1}" numFormat="{style}" start="1">{template}</paraHead>'
        for depth, (template, style, _) in enumerate(HANGUL_LEVELS)
    )
    shapes = "".join(
        f'<paraPr id="{n}"><heading type="OUTLINE" idRef="0" level="{n}"/></paraPr>'
        for n in range(3)
    )
    header = f'<head><numbering id="1">{heads}</numbering>{shapes}</head>'
    unseen = (
        f'<hp:ctrl><hp:bookmark name="{UNSEEN}"/></hp:ctrl><hp:ctrl><hp:hiddenComment><hp:subList>'
        f"{hwpx_paragraph(f'<hp:t>{UNSEEN}</hp:t>')}</hp:subList></hp:hiddenComment></hp:ctrl>"
    )
    body = [hwpx_paragraph(f"<hp:t>{text}</hp:t>", depth) for depth, text in RULES]
    body.append(hwpx_paragraph(f"<hp:t>{SEEN}</hp:t>{unseen}"))
    return documents.hwpx(body, {"Contents/header.xml": header})


def rules_hwpml():
    heads = "".join(
        f'<PARAHEAD Level="{depth + 1}" NumFormat="{style.title().replace("_", "")}">'
        f"{template}</PARAHEAD>"
        for depth, (template, style, _) in enumerate(HANGUL_LEVELS)
    )
    shapes = "".join(
        f'<PARASHAPE Id="{n}" HeadingType="Number" Heading="1" Level="{n}"/>' for n in range(3)
    )
    line = '<P ParaShape="{}"><TEXT><CHAR>{}</CHAR></TEXT></P>'.format
    body = "".join(line(*rule) for rule in [*RULES, (9, SEEN)])
    body += f"<HIDDENCOMMENT>{line(9, UNSEEN)}</HIDDENCOMMENT>"
    return (
        f'<HWPML><NUMBERING Id="1">{heads}</NUMBERING>{shapes}<BODY>{body}</BODY></HWPML>'.encode()
    )


def rules_odt():
    forms = [("제", "1", "조"), ("", "가, 나, 다, ...", "."), ("", "①, ②, ③, ...", "")]
    styles = '<text:list-style style:name="L">' + "".join(
        f'<text:list-level-style-number text:level="{level}" style:num-prefix="{before}" '
        f'style:num-format="{form}" style:num-suffix="{after}"/>'
        for level, (before, form, after) in enumerate(forms, 1)
    )
    styles += (
        '</text:list-style><style:style style:name="H">'
        '<style:text-properties text:display="none"/></style:style>'
    )
    body, open_depth, end = "", -1, "</text:list-item></text:list>"
    for depth, text in RULES:
        closing = end * (open_depth - depth) + "</text:list-item>"
        body += '<text:list text:style-name="L">' if depth > open_depth else closing
        body, open_depth = f"{body}<text:list-item><text:p>{text}</text:p>", depth
    body += end * (open_depth + 1)
    body += f'<text:p>{SEEN}<text:span text:style-name="H">{UNSEEN}</text:span></text:p>'
    body += f'<text:section text:display="none"><text:p>{UNSEEN}</text:p></text:section>'
    return documents.opendocument("text", body, styles=styles)


def rtf(body):
    """Korean is written as escaped CP949, as Korean Windows does."""
    text = "".join(
        c if c.isascii() else "".join(f"\\'{b:x}" for b in c.encode("cp949")) for c in body
    )
    return (
        r"{\rtf1\ansi\ansicpg949\deff0{\fonttbl{\f0\fcharset129 Batang;}}" + text + "}"
    ).encode()


def rules_rtf():
    words = NUMBERED.split()
    items = zip(words[::2], words[1::2], strict=True)
    body = "".join(rf"{{\listtext {label}\tab}}\pard\ls1 {text}\par" for label, text in items)
    return rtf(rf"{body}\pard {SEEN}{{\v {UNSEEN}}}\v {UNSEEN}\v0{{\deleted {UNSEEN}}}\par")


RULE_FILES = {
    "docx": rules_docx,
    "doc": rules_doc,
    "hwp": rules_hwp,
    "hwpx": rules_hwpx,
    "hml": rules_hwpml,
    "odt": rules_odt,
    "rtf": rules_rtf,
}


def chart(values, code="General", *, kind="barChart", series="", axes=""):
    def points(items):
        return "".join(f'<pt idx="{at}"><v>{item}</v></pt>' for at, item in enumerate(items))

    title = (
        f'<title><tx><rich><p xmlns="{OFFICE}/drawingml/2006/main">'
        "<r><t>반품 추이</t></r></p></rich></tx></title>"
    )
    return (
        f'<chartSpace xmlns="{OFFICE}/drawingml/2006/chart"><chart>{title}<plotArea><{kind}><ser>'
        f"<tx><v>비율</v></tx>{series}<cat><strLit>{points(['북부', '남부'])}</strLit></cat>"
        f"<val><numLit><formatCode>{code}</formatCode>{points(values)}</numLit></val></ser>"
        f'<axId val="1"/></{kind}>{axes}</plotArea></chart></chartSpace>'
    ).encode()


def slide(shapes, attributes="", **parts):
    """A PPTX of one slide, whose parts are named as those of `docx`."""
    members = {
        "ppt/slides/slide0.xml": f"<p:sld {SLIDES} {attributes}><p:cSld><p:spTree>{shapes}"
        "</p:spTree></p:cSld></p:sld>",
        "ppt/slides/_rels/slide0.xml.rels": relationships(
            *((kind, f"../{kind}") for kind in parts)
        ),
    }
    return documents.pptx([("", "", "")], members | {f"ppt/{k}": v for k, v in parts.items()})
