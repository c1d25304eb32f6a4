"""Indexing the sample, and the questions that are put to it."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from backscroll.config import Settings, load_settings
from backscroll.demo.export import write_export
from backscroll.errors import BackscrollError
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from backscroll.sync.importing import import_export
from backscroll.sync.status import status
from backscroll.sync.syncing import sync

_BUNDLED = Path(__file__).with_name("sample")
_DOCUMENTS_DATED = datetime.fromisoformat("2026-07-09T10:30+09:00")


class Question(NamedTuple):
    department: str
    query: str
    point: str


QUESTIONS = (
    Question("sales", "가람물류 견적 할인", "A whole thread, though no bot was mentioned in it"),
    Question("dev", "Why did we roll back v2.3.1?", "`roll` finds `Rolled`"),
    Question("dev", "출장 숙박비 한도", "The handbook, which every department reads"),
    Question("dev", "스테이징 비밀번호", "A password is removed before anything is stored"),
    Question("dev", "가람물류 견적 할인", "The first question again: dev cannot read sales"),
)


class Sample(NamedTuple):
    settings: Settings
    messages: int
    documents: int

    @property
    def tokens(self) -> dict[str, str]:
        departments = self.settings.departments.items()
        return {
            name: self.settings.secret(one.token_env) for name, one in departments if one.token_env
        }


@contextmanager
def indexed_sample() -> Iterator[Sample]:
    """The sample and its index, in a folder that is removed afterwards."""
    with TemporaryDirectory(prefix="backscroll-demo-") as temporary:
        settings = _lay_out(Path(temporary))
        export = settings.path("slack-export.zip")
        write_export((_BUNDLED / "chat.txt").read_text("utf-8"), settings.zone, export)
        imported, synced = import_export(settings, export), sync(settings)
        for _, (source, _, reason) in imported.problems + synced.problems:
            raise BackscrollError(f"The sample's {source} could not be read: {reason}")
        departments = status(settings)["departments"].values()
        yield Sample(settings, imported.stored, sum(one["documents"] for one in departments))


def ask(sample: Sample) -> Iterator[tuple[Question, dict[str, Any]]]:
    with closing(Searcher(sample.settings)) as searcher:
        for question in QUESTIONS:
            arguments = SearchArguments(query=question.query, limit=1, mode="keyword")
            yield question, searcher.search(Caller(question.department), arguments)


def _lay_out(folder: Path) -> Settings:
    # File by file, as an installed package may be read-only and its copy must not be.
    for file in filter(Path.is_file, _BUNDLED.rglob("*")):
        copy = folder / file.relative_to(_BUNDLED)
        copy.parent.mkdir(exist_ok=True)
        shutil.copyfile(file, copy)
        os.utime(copy, (_DOCUMENTS_DATED.timestamp(),) * 2)
    config = folder / "backscroll.toml"
    variables = filter(None, (one.token_env for one in load_settings(config).departments.values()))
    lines = [f"{variable}={secrets.token_hex(12)}\n" for variable in variables]
    (folder / ".env").write_text("".join(lines), "utf-8")
    return load_settings(config)
