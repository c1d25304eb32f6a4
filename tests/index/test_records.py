from contextlib import closing

from backscroll.index.files import FileRow
from backscroll.index.filters import Filters
from backscroll.index.messages import END, START, MessageRow
from backscroll.index.sqlite.department import SqliteIndex
from backscroll.lookup.file_types import file_type_named


def test_finding_a_moments_messages_reads_no_others(tmp_path):
    """An import does it for every message, so a scan would make the import quadratic."""
    with closing(SqliteIndex(tmp_path / "dev.db", "write")) as index, index.transaction():
        for number in range(1000):
            index.messages.put(1, MessageRow(f"m{number}", number // 2, 1, None, 0, 0, None, 0, ""))
        steps = []
        index.database.connection.set_progress_handler(lambda: bool(steps.append(1)), 1)
        assert [row.id for row in index.messages.at(1, 250)] == ["m500", "m501"]
        assert len(steps) < 1000


def test_a_google_sheet_has_no_suffix_and_is_known_by_its_link(tmp_path):
    with closing(SqliteIndex(tmp_path / "dev.db", "write")) as index, index.transaction():
        for name in ("spreadsheets", "document"):
            url = f"https://docs.google.com/{name}/d/1/edit"
            index.files.put(FileRow(None, 1, name, "", name, "예산", None, 5, None, url))
        sheets = Filters(kind="document", file_type=file_type_named("엑셀"))
        found = index.period(1, sheets, START, END, 10, back=False)
        assert [file.id for file in found] == ["spreadsheets"]
