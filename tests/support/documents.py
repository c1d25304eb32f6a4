"""Small writers of real file formats, for tests and benchmarks. All their content is fictional."""

import io
import struct
import zipfile
import zlib
from contextlib import closing
from xml.sax.saxutils import escape, quoteattr

OFFICE = "http://schemas.openxmlformats.org"
LINKS = f"{OFFICE}/officeDocument/2006/relationships"
SHEET = f'xmlns="{OFFICE}/spreadsheetml/2006/main" xmlns:r="{LINKS}"'
WORD = f'xmlns:w="{OFFICE}/wordprocessingml/2006/main"'
SLIDES = (
    f'xmlns:p="{OFFICE}/presentationml/2006/main" xmlns:a="{OFFICE}/drawingml/2006/main" '
    f'xmlns:r="{LINKS}"'
)


def package(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def relationships(*links):
    """Each link is (kind, target), and their ids are r0, r1 and so on."""
    entries = "".join(
        f'<Relationship Id="r{index}" Type="{LINKS}/{kind}" Target="{target}"/>'
        for index, (kind, target) in enumerate(links)
    )
    return f'<Relationships xmlns="{OFFICE}/package/2006/relationships">{entries}</Relationships>'


def xlsx(sheets, *, merged=(), from_1904=False, extra=None):
    """A cell is text, a number, None, or (number, format code or built-in format number)."""
    strings, formats, members = {}, {0: 0}, {}

    def cell(place, value):
        value, code = value if isinstance(value, tuple) else (value, 0)
        kind = f' s="{formats.setdefault(code, len(formats))}"' if code else ""
        if isinstance(value, str):
            kind, value = f'{kind} t="s"', strings.setdefault(value, len(strings))
        return f'<c r="{place}"{kind}><v>{value}</v></c>'

    def row(number, values):
        filled = ((chr(65 + at), value) for at, value in enumerate(values) if value is not None)
        return f'<row r="{number}">{"".join(cell(f"{c}{number}", v) for c, v in filled)}</row>'

    merges = "".join(f'<mergeCell ref="{area}"/>' for area in merged)
    for index, rows in enumerate(sheets.values()):
        data = "".join(row(number, values) for number, values in enumerate(rows, 1))
        members[f"xl/worksheets/sheet{index}.xml"] = (
            f"<worksheet {SHEET}><sheetData>{data}</sheetData>"
            + (f"<mergeCells>{merges}</mergeCells>" if merges else "")
            + "</worksheet>"
        )
    links = [("worksheet", name.removeprefix("xl/")) for name in members]
    links += [("styles", "styles.xml"), ("sharedStrings", "/xl/sharedStrings.xml")]
    tabs = "".join(
        f'<sheet name={quoteattr(name)} sheetId="{index + 1}" r:id="r{index}"/>'
        for index, name in enumerate(sheets)
    )
    ids = {code: code if isinstance(code, int) else 164 + at for code, at in formats.items()}
    codes = "".join(
        f'<numFmt numFmtId="{number}" formatCode={quoteattr(code)}/>'
        for code, number in ids.items()
        if isinstance(code, str)
    )
    styles = "".join(f'<xf numFmtId="{number}"/>' for number in ids.values())
    items = "".join(f"<si><t>{escape(text)}</t></si>" for text in strings)
    members |= {
        "[Content_Types].xml": f'<Types xmlns="{OFFICE}/package/2006/content-types"/>',
        "_rels/.rels": relationships(("officeDocument", "xl/workbook.xml")),
        "xl/workbook.xml": f'<workbook {SHEET}><workbookPr date1904="{from_1904:d}"/>'
        f"<sheets>{tabs}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": relationships(*links),
        "xl/styles.xml": f"<styleSheet {SHEET}><numFmts>{codes}</numFmts>"
        f"<cellXfs>{styles}</cellXfs></styleSheet>",
        "xl/sharedStrings.xml": f"<sst {SHEET}>{items}</sst>",
    }
    return package(members | (extra or {}))


def compound_file(streams):
    """An OLE file of up to 64 KB. A `/` in a name makes a storage."""
    end, free = 0xFFFFFFFE, 0xFFFFFFFF
    table, body, entries = [0xFFFFFFFD], bytearray(), []
    mini_table, mini_body = [], bytearray()

    def store(data, *, mini=False):
        chain, sectors, size = (mini_table, mini_body, 64) if mini else (table, body, 512)
        first, count = len(chain), -(-len(data) // size)
        chain.extend([*range(first + 1, first + count), end] if data else [])
        sectors.extend(data.ljust(count * size, b"\0"))
        return first if data else end

    def packed(chain):
        return struct.pack(f"<{len(chain)}I", *chain) + b"\xff" * (-len(chain) * 4 % 512)

    def entry(name, kind, right, child, start, size):
        encoded = f"{name}\0".encode("utf-16-le")
        fields = (encoded, len(encoded), kind, 1, free, right, child, start, size)
        return struct.pack("<64sHBBIII36xIQ", *fields)

    def storage(members):
        """Add its entries, and return the number of the first."""
        following = free
        names = {path.partition("/")[0] for path in members}
        for name in sorted(names, key=lambda name: (len(name), name.upper()), reverse=True):
            if name in members:
                size = len(members[name])
                start = store(members[name], mini=size < 4096)
                entries.append(entry(name, 2, following, free, start, size))
            else:
                inside = (path for path in members if path.startswith(f"{name}/"))
                first = storage({path.partition("/")[2]: members[path] for path in inside})
                entries.append(entry(name, 1, following, first, 0, 0))
            following = len(entries)
        return following

    root = entry("Root Entry", 5, free, storage(streams), store(mini_body), len(mini_body))
    mini = store(packed(mini_table)), len(packed(mini_table)) // 512
    directory = store(b"".join([root, *entries]))
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H10x9I", 0x3E, 3, 0xFFFE, 9, 6, 1, directory, 0, 4096, *mini, end, 0, 0
    )
    return header.ljust(512, b"\xff") + packed(table) + body


def xls(name, rows, **options):
    return compound_file({"Workbook": workbook_stream(name, rows, **options)})


def workbook_stream(name, rows, *, records=(), hidden=False):
    """One BIFF8 sheet. A cell is text or (number, format code or built-in format number)."""

    def record(kind, data=b""):
        return struct.pack("<HH", kind, len(data)) + data

    def text(value, length="H"):
        return struct.pack(f"<{length}B", len(value), 1) + value.encode("utf-16-le")

    def begin(kind):
        return record(0x809, struct.pack("<HH12x", 0x600, kind))

    formats, styles, cells = b"", [0], b""
    for row, values in enumerate(rows):
        for column, value in enumerate(values):
            if isinstance(value, str):
                cells += record(0x204, struct.pack("<3H", row, column, 0) + text(value))
                continue
            number, code = value
            place = struct.pack("<3H", row, column, len(styles))
            if isinstance(number, str):
                cells += record(0x204, place + text(number))
            else:
                cells += record(0x203, place + struct.pack("<d", number))
            styles.append(code if isinstance(code, int) else 164 + len(styles))
            if isinstance(code, str):
                formats += record(0x41E, struct.pack("<H", styles[-1]) + text(code))
    head = begin(5) + formats + b"".join(record(0xE0, struct.pack("<2xH16x", s)) for s in styles)
    tab = bytes([hidden, 0]) + text(name, "B")
    cells += b"".join(record(*each) for each in records)
    head += record(0x85, struct.pack("<I", len(head) + len(tab) + 12) + tab) + record(0x0A)
    return head + begin(0x10) + cells + record(0x0A)


def _table(rows, table, row, cell):
    return table.format("".join(row.format("".join(map(cell.format, cells))) for cells in rows))


def docx(blocks):
    """A block is a paragraph, (level, heading), or a table as a list of rows."""
    run = "<w:r><w:t>{}</w:t></w:r>"

    def xml(block):
        if isinstance(block, list):
            cell = f"<w:tc><w:p>{run}</w:p></w:tc>"
            return _table(block, "<w:tbl>{}</w:tbl>", "<w:tr>{}</w:tr>", cell)
        level, text = block if isinstance(block, tuple) else (0, block)
        style = f'<w:pPr><w:pStyle w:val="Heading{level}"/></w:pPr>' if level else ""
        return f"<w:p>{style}{run.format(text)}</w:p>"

    body = "".join(map(xml, blocks))
    return package(
        {"word/document.xml": f"<w:document {WORD}><w:body>{body}</w:body></w:document>"}
    )


def pptx(slides, extra=None):
    """A slide is (title, body, notes)."""

    def part(tag, **placeholders):
        shapes = "".join(
            f'<p:sp><p:nvSpPr><p:nvPr><p:ph type="{kind}"/></p:nvPr></p:nvSpPr>'
            f"<p:txBody><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody></p:sp>"
            for kind, text in placeholders.items()
        )
        return f"<p:{tag} {SLIDES}><p:cSld><p:spTree>{shapes}</p:spTree></p:cSld></p:{tag}>"

    numbers = range(len(slides))
    ids = "".join(f'<p:sldId id="{256 + n}" r:id="r{n}"/>' for n in numbers)
    members = {
        "ppt/presentation.xml": f"<p:presentation {SLIDES}><p:sldIdLst>{ids}</p:sldIdLst>"
        "</p:presentation>",
        "ppt/_rels/presentation.xml.rels": relationships(
            *(("slide", f"slides/slide{n}.xml") for n in numbers)
        ),
    }
    for n, (title, body, notes) in enumerate(slides):
        members[f"ppt/slides/slide{n}.xml"] = part("sld", title=title, body=body)
        members[f"ppt/notesSlides/notesSlide{n}.xml"] = part("notes", body=notes)
        members[f"ppt/slides/_rels/slide{n}.xml.rels"] = relationships(
            ("notesSlide", f"../notesSlides/notesSlide{n}.xml")
        )
    return package(members | (extra or {}))


def hwpx(blocks, extra=None):
    """A block is a paragraph, a paragraph's XML, or a table as a list of rows."""
    paragraph = "<hp:p><hp:run><hp:t>{}</hp:t></hp:run></hp:p>"

    def xml(block):
        if isinstance(block, str):
            return block if block.startswith("<hp:p") else paragraph.format(block)
        rows = "".join(
            "<hp:tr>"
            + "".join(
                f"<hp:tc><hp:subList>{paragraph.format(text)}</hp:subList>"
                f'<hp:cellAddr colAddr="{column}" rowAddr="{row}"/></hp:tc>'
                for column, text in enumerate(cells)
            )
            + "</hp:tr>"
            for row, cells in enumerate(block)
        )
        size = f'rowCnt="{len(block)}" colCnt="{len(block[0])}"'
        return f"<hp:p><hp:run><hp:tbl {size}>{rows}</hp:tbl></hp:run></hp:p>"

    base = "http://www.hancom.co.kr/hwpml/2011"
    start = f'<hs:sec xmlns:hs="{base}/section" xmlns:hp="{base}/paragraph">'
    section = f"{start}{''.join(map(xml, blocks))}</hs:sec>"
    members = {"mimetype": "application/hwp+zip", "Contents/section0.xml": section}
    return package(members | (extra or {}))


def opendocument(kind, body, extra=None, styles=""):
    """`kind` is text, presentation or spreadsheet, and `body` is its XML."""
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "text", "table", "draw", "presentation", "style")
    )
    content = (
        f"<office:document-content {spaces}><office:automatic-styles>{styles}"
        f"</office:automatic-styles><office:body><office:{kind}>{body}</office:{kind}>"
        "</office:body></office:document-content>"
    )
    members = {"mimetype": f"application/vnd.oasis.opendocument.{kind}", "content.xml": content}
    return package(members | (extra or {}))


def picture(lines):
    """(width, height, grey pixels) of these Latin lines, as a scanner would see them."""
    import pypdfium2

    with closing(pypdfium2.PdfDocument(pdf([lines]))) as document:
        bitmap = document[0].render(scale=3, grayscale=True, crop=(0, 692, 295, 0))
        return bitmap.stride, bitmap.height, bytes(bitmap.buffer)


def png(width, height, pixels):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    rows = b"".join(b"\0" + pixels[at : at + width] for at in range(0, len(pixels), width))
    parts = [b"IHDR" + struct.pack(">IIB4x", width, height, 8), b"IDAT" + zlib.compress(rows)]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [*parts, b"IEND"]))


def pdf(pages, *, trailer=b"", page_entries=b""):
    """A page is a list of Latin lines, among which one `picture` may stand."""
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", b""]

    def add(entries, data=None):
        stream = b"" if data is None else b"stream\n%s\nendstream" % data
        objects.append(b"<<%s/Length %d>>%s" % (entries, len(data or b""), stream))
        return b"%d 0 R" % len(objects)

    font, kids = add(b"/Type/Font/Subtype/Type1/BaseFont/Helvetica"), []
    for lines in pages:
        shown = b"".join(b"(%s)'" % line.encode() for line in lines if isinstance(line, str))
        content, images = b"BT/F 11 Tf 14 TL 40 810 Td %s ET" % shown, b""
        for width, height, pixels in (line for line in lines if isinstance(line, tuple)):
            kind = b"/Subtype/Image/ColorSpace/DeviceGray/BitsPerComponent 8/Filter/FlateDecode"
            size = b"/Width %d/Height %d" % (width, height)
            images = b"/XObject<</I %s>>" % add(kind + size, zlib.compress(pixels))
            content += b" 595 0 0 300 0 400 cm/I Do"
        page = b"/Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]" + page_entries
        resources = b"/Resources<</Font<</F %s>>%s>>" % (font, images)
        kids.append(add(page + resources + b"/Contents " + add(b"", content)))
    objects[1] = b"<</Type/Pages/Count %d/Kids[%s]>>" % (len(kids), b" ".join(kids))
    file, offsets = bytearray(b"%PDF-1.4\n"), []
    for number, content in enumerate(objects, 1):
        offsets.append(b"%010d 00000 n \n" % len(file))
        file += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    count = len(objects) + 1
    index = b"xref\n0 %d\n0000000000 65535 f \n%s" % (count, b"".join(offsets))
    ending = b"trailer<</Size %d/Root 1 0 R%s>>\nstartxref\n%d\n" % (count, trailer, len(file))
    return bytes(file + index + ending + b"%%EOF\n")
