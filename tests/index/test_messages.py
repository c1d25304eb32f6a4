from contextlib import closing

from backscroll.index.department import Index
from backscroll.index.messages import MessageRow


def test_finding_a_moments_messages_reads_no_others(tmp_path):
    """An import does it for every message, so a scan would make the import quadratic."""
    with closing(Index(tmp_path / "dev.db", "write")) as index, index.transaction():
        for number in range(1000):
            index.messages.put(1, MessageRow(f"m{number}", number // 2, 1, None, 0, 0, None, 0, ""))
        steps = []
        index.database.connection.set_progress_handler(lambda: bool(steps.append(1)), 1)
        assert [row.id for row in index.messages.at(1, 250)] == ["m500", "m501"]
        assert len(steps) < 1000
