"""Headings, paragraphs and tables, in reading order, to sections."""

from backscroll.extract import limits
from backscroll.extract.tables import Grid
from backscroll.records import Section

MAX_HEADING_CHARS = 200  # longer text in a heading's style is a paragraph
MAX_LEVEL = 10


class Outline:
    """A heading also opens its section's text, so the sections alone hold the whole document."""

    def __init__(self, locator: str | None = None) -> None:
        self._locator = locator
        self._sections: list[Section] = []
        self._headings: list[tuple[int, str]] = []
        self._paragraphs: list[str] = []
        self._has_body = False

    def heading(self, level: int, text: str) -> None:
        title = " ".join(text.split())
        if not title or len(title) > MAX_HEADING_CHARS:
            self.paragraph(text)
            return
        level = min(level, MAX_LEVEL)
        # A heading with nothing under it but subheadings stays with the first of them.
        if self._has_body or (self._headings and self._headings[-1][0] >= level):
            self._flush()
        self._headings = [*(above for above in self._headings if above[0] < level), (level, title)]
        self._paragraphs.append(title)

    def paragraph(self, text: str) -> None:
        if text := text.rstrip().lstrip("\n"):
            self._paragraphs.append(text)
            self._has_body = True

    def table(self, grid: Grid) -> None:
        for section in grid.sections(self._locator, self._path()):
            if section.table_header is None:
                self.paragraph(section.text)
            else:
                self._flush()
                self._sections.append(section._replace(headings=self._path()))

    def insert(self, sections: list[Section]) -> None:
        """The sections of a file that is embedded here."""
        for section in sections:
            if section.locator is None and section.table_header is None:
                self.paragraph(section.text)
                continue
            self._flush()
            locator = ", ".join(filter(None, [self._locator, section.locator])) or None
            headings = self._path() + section.headings
            self._sections.append(section._replace(locator=locator, headings=headings))

    def sections(self) -> list[Section]:
        self._flush()
        return self._sections

    def _path(self) -> tuple[str, ...]:
        return tuple(title for _, title in self._headings)

    def _flush(self) -> None:
        if self._paragraphs:
            text = "\n\n".join(self._paragraphs)
            self._sections.append(Section(text, self._locator, self._path()))
        self._paragraphs, self._has_body = [], False
        if len(self._sections) > limits.MAX_SECTIONS:
            raise limits.too_many_sections()
