"""Kills at the moments that the generated histories found to matter."""

import shutil

import pytest

from backscroll.errors import StorageError
from backscroll.index.sqlite.store import SqliteStore
from tests.histories.killing import run_until
from tests.support.contents import problems


@pytest.mark.parametrize("moved_away", [False, True])
def test_a_kill_while_a_file_is_made_is_not_taken_for_its_loss(deploy, moved_away):
    site = deploy('[departments.dev]\nsources = ["folder:notes"]\n')
    (site.root / "notes").mkdir()
    left_empty = set()
    for moment in range(0, 200, 9):
        if moved_away:
            site.sync()
        for path in site.data.glob("[ad]*" if moved_away else "*"):
            path.unlink()
        run_until(moment, site.sync)
        left_empty |= {one.name for one in site.data.glob("[ad]*") if one.stat().st_size <= 4096}
        assert site.sync().ok and not problems(site), moment
    assert {"audit.sqlite", "dev.db"} <= left_empty


def test_a_copy_from_before_a_killed_runs_removal_is_refused(deploy, monkeypatch):
    site = deploy('[departments.dev]\nsources = ["folder:notes"]\n')
    (site.root / "notes").mkdir()
    for name in ("alpaca", "badger"):
        (site.root / "notes" / f"{name}.txt").write_text(name)
    site.sync()
    shutil.copy(site.data / "dev.db", site.root)
    (site.root / "notes" / "alpaca.txt").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(SqliteStore, "seal", lambda *_: None)  # as if killed just before it
        site.sync()
    assert site.sync().ok
    shutil.copy(site.root / "dev.db", site.data)
    with pytest.raises(StorageError, match="restore"):
        site.search("alpaca", "dev")
