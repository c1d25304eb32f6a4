"""Word recall and precision against LibreOffice's text, for each format, beside markitdown.

The reference is LibreOffice's plain-text export of a document, with the headers, notes and frames
that its flat XML adds; each slide's text and notes; and each sheet's cells as shown, with notes.
A word counts as often as it occurs. LibreOffice reads neither HWP 5 nor HWPX, nor mail.
"""

import argparse
import io
import random
import re
import sys
import tempfile
import unicodedata
import zipfile
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path
from xml.etree.ElementTree import fromstring

import openpyxl
import pptx
from openpyxl.comments import Comment

from backscroll.config import Files
from backscroll.errors import Unreadable
from backscroll.extract import Extractor
from benchmarks import libreoffice
from tests.support import rich_documents as rich
from tests.support.shared import SHARED_DATA

FAMILIES = {
    "fodt": ("docx", "doc", "odt", "rtf", "html"),
    "fodp": ("pptx", "ppt", "odp"),
    "fods": ("xlsx", "xls", "ods"),
}
MARKITDOWN_READS = ("docx", "html", "pptx", "xlsx", "xls")
MIN_RECALL = 0.98
CODES = ["General", "#,##0", "0.0%", '0"."0,"만원"', "0##\\-####\\-####", "yyyy-mm-dd", "0.00"]
# In flat XML, what is no text of the document, and what the plain export lacks.
UNSEEN = {"tracked-changes", "binary-data", "desc", "title", "creator", "date", "object", "number"}
BESIDE_TEXT = {
    "header",
    "footer",
    "header-first",
    "note-body",
    "annotation",
    "frame",
    "custom-shape",
}


def words(text):
    return Counter(re.findall(r"[^\W_]+(?:[.,]\d+)*", unicodedata.normalize("NFC", text).lower()))


def fixed_bytes(document):
    """A saved package without its dates, so that the cache knows it again."""
    saved, fixed = io.BytesIO(), io.BytesIO()
    document.save(saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(fixed, "w") as target:
        for name in source.namelist():
            content = re.sub(rb"\d{4}-[-\d]+T[:\d]+Z", b"2026-01-01T00:00:00Z", source.read(name))
            target.writestr(zipfile.ZipInfo(name), content)
    return fixed.getvalue()


class Writer:
    """Documents of made-up words."""

    def __init__(self, seed):
        self.chance = random.Random(seed)

    def phrase(self, count=6):
        alphabets = ["가나다라마바사자차카하규정비용계약", "abcdeghiklmnoprstu"]
        letters = (self.chance.choice(alphabets) for _ in range(self.chance.randint(1, count)))
        return " ".join("".join(self.chance.choices(each, k=4)) for each in letters)

    def table(self):
        cells = (f"<w:tc>{rich.paragraph(self.phrase(2))}</w:tc>" for _ in range(99))
        rows = "".join(f"<w:tr>{next(cells)}{next(cells)}{next(cells)}</w:tr>" for _ in range(3))
        grid = '<w:gridCol w:w="2500"/>' * 3
        return f"<w:tbl><w:tblGrid>{grid}</w:tblGrid>{rows}</w:tbl>{rich.paragraph(self.phrase())}"

    def docx(self):
        body, notes, depth = "", "", -1
        for number in range(2, 42):
            depth = self.chance.randint(0, min(depth + 1, 2))
            content = rich.run(self.phrase(12) + " ")
            if number % 9 == 0:
                content += f'<w:r><w:footnoteReference w:id="{number}"/></w:r>'
                notes += f'<w:footnote w:id="{number}">{rich.paragraph(self.phrase())}</w:footnote>'
            if number % 7 == 0:
                content += "<w:r><w:t>3</w:t><w:noBreakHyphen/><w:t>5일</w:t></w:r>"
            body += rich.paragraph(content, f'<w:pStyle w:val="L{depth}"/>')
            body += self.table() if number % 15 == 0 else rich.paragraph(self.phrase(20))
        body += '<w:sectPr><w:headerReference w:type="default" r:id="r0"/></w:sectPr>'
        lists = rich.word_lists(rich.WORD_LEVELS)
        return rich.docx(body, header=self.table(), footnotes=notes, **lists)

    def pptx(self):
        deck = pptx.Presentation()
        for _ in range(8):
            slide = deck.slides.add_slide(deck.slide_layouts[1])
            slide.shapes.title.text = self.phrase()
            slide.placeholders[1].text = "\n".join(self.phrase() for _ in range(4))
            slide.notes_slide.notes_text_frame.text = self.phrase(15)
            group = slide.shapes.add_group_shape()
            group.shapes.add_textbox(0, 0, 2_000_000, 400_000).text = self.phrase()
            for cell in slide.shapes.add_table(
                2, 3, 0, 5_000_000, 6_000_000, 900_000
            ).table.iter_cells():
                cell.text = self.phrase(2)
        return fixed_bytes(deck)

    def xlsx(self):
        book = openpyxl.Workbook()
        for sheet in (book.active, book.create_sheet()):
            sheet.append([self.phrase(2) for _ in range(len(CODES) + 1)])
            for row in range(2, 40):
                sheet.cell(row, 1, self.phrase(3))
                for column, code in enumerate(CODES, 2):
                    number = self.chance.randrange(30000, 60000) + self.chance.choice([0, 0.25])
                    sheet.cell(row, column, number).number_format = code
            sheet["B3"].comment = Comment(self.phrase(), "")
        return fixed_bytes(book)


def generated(seed, count):
    """Each family's first format is written here, and LibreOffice saves it in the others.

    An RTF file has its original's reference, as LibreOffice loses 제1조 when it reads it back.
    """
    writer, files = Writer(seed), {}
    for first, *others in FAMILIES.values():
        originals = [(first, getattr(writer, first)()) for _ in range(count)]
        for suffix in others:
            saved = [(suffix, each) for (each,) in libreoffice.convert(originals, suffix)]
            files |= zip(saved, originals if suffix == "rtf" else saved, strict=True)
        files |= zip(originals, originals, strict=True)
    texts = references(list(dict.fromkeys(files.values())))
    return {file: texts[source] for file, source in files.items()}


def shared():
    paths = [*SHARED_DATA.glob("documents/*"), *SHARED_DATA.parent.glob("cases/files/*")]
    suffixes = {f".{suffix}" for family in FAMILIES.values() for suffix in family}
    usable = (p for p in sorted(paths) if p.suffix in suffixes and "password" not in p.name)
    return references([(path.suffix[1:], path.read_bytes()) for path in usable])


def local(element):
    return element.tag.rpartition("}")[2]


def flat_text(element):
    if local(element) in UNSEEN or local(element) in ("page-number", "note-citation"):
        return ""
    if local(element) == "annotation" and "HTML: <" in "".join(element.itertext()):
        return ""  # a page's `meta` tags, which LibreOffice turns into comments
    text = (element.text or "") + "".join(
        flat_text(inner) + (inner.tail or "") for inner in element
    )
    return text if local(element) in ("span", "a") else f" {text} "


def outermost(element, names):
    if local(element) in names:
        return [element]
    return (
        []
        if local(element) in UNSEEN
        else [e for inner in element for e in outermost(inner, names)]
    )


def references(files):
    texts = {}
    for flat, suffixes in FAMILIES.items():
        family = [file for file in files if file[0] in suffixes]
        plain = {"fodt": libreoffice.TEXT, "fods": libreoffice.CSV}.get(flat)
        exports = libreoffice.convert(family, plain) if plain else [[]] * len(family)
        for file, parts, trees in zip(
            family, exports, libreoffice.convert(family, flat), strict=True
        ):
            if not trees:
                print(f"LibreOffice cannot read one {file[0]} file, which is left out.")
                continue
            text = "\n".join(part.decode("utf-8-sig") for part in parts)
            if flat == "fods":
                text = re.sub(r'"((?:[^"]|"")*)"|,', lambda match: f" {match[1] or ''} ", text)
            names = {"fodt": BESIDE_TEXT, "fodp": {"page"}, "fods": {"annotation", "shapes"}}[flat]
            texts[file] = " ".join([text, *map(flat_text, outermost(fromstring(trees[0]), names))])
    return texts


def read_ours(extractor, path):
    try:
        sections = extractor.extract(path, path.name)
    except Unreadable:
        return ""
    return "\n".join(f"{section.table_header or ''}\n{section.text}" for section in sections)


def read_markitdown(converter, path):
    from markitdown import MarkItDownException

    try:
        return converter.convert_local(path).text_content
    except MarkItDownException:
        return ""


def score(files, readers, verbose):
    """For each format and reader: the words in common, the reference's, and the reader's."""
    counts, sizes = defaultdict(Counter), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for (suffix, content), reference in files.items():
            (path := Path(scratch, f"file.{suffix}")).write_bytes(content)
            wanted = words(reference)
            sizes[suffix] += 1
            for name, read in readers.items():
                if name == "ours" or suffix in MARKITDOWN_READS:
                    found = words(read(path))
                    common = (wanted & found).total()
                    counts[suffix, name].update(
                        common=common, wanted=wanted.total(), found=found.total()
                    )
                    if verbose and name == "ours" and wanted != found:
                        print(
                            suffix,
                            "missed",
                            list(wanted - found)[:15],
                            "added",
                            list(found - wanted)[:15],
                        )
    return counts, sizes


def main():
    from markitdown import MarkItDown

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument("--count", type=int, default=5, help="generated files of each format")
    parser.add_argument("--verbose", action="store_true", help="list the words that differ")
    options = parser.parse_args()
    print(libreoffice.version())
    converter, short = MarkItDown(), []
    with closing(Extractor(Files())) as extractor:
        readers = {
            "ours": lambda path: read_ours(extractor, path),
            "markitdown": lambda path: read_markitdown(converter, path),
        }
        sets = {"public": shared(), "generated": generated(options.seed, options.count)}
        scores = {name: score(files, readers, options.verbose) for name, files in sets.items()}
    print("| Format | Files | Words | Recall | Precision | markitdown's recall | Its precision |")
    print("|---|---|---:|---:|---:|---:|---:|")
    for suffix in (suffix for family in FAMILIES.values() for suffix in family):
        for origin, (counts, sizes) in scores.items():
            if not (ours := counts[suffix, "ours"]):
                continue
            peer = counts[suffix, "markitdown"]
            cells = [
                f"{count['common'] / max(count[whole], 1):.3f}" if count else ""
                for count in (ours, peer)
                for whole in ("wanted", "found")
            ]
            row = [suffix.upper(), f"{sizes[suffix]} {origin}", f"{ours['wanted']:,}", *cells]
            print(f"| {' | '.join(row)} |")
        ours, peer = (
            sum((counts[suffix, name] for counts, _ in scores.values()), Counter())
            for name in readers
        )
        if ours["common"] < max(MIN_RECALL * ours["wanted"], peer["common"]):
            short.append(suffix)
    if short:
        sys.exit(f"Overall recall is under {MIN_RECALL} or markitdown's in: {', '.join(short)}.")


if __name__ == "__main__":
    main()
