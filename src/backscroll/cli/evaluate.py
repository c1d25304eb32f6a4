"""`eval`."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from backscroll.cli.common import (
    ConfigOption,
    JsonOption,
    OnlyDepartmentOption,
    example,
    print_json,
    settings,
    tell,
)

app = typer.Typer()

MISSES_SHOWN = 20
_MEASURES = {
    "found": "Found",
    "first": "First",
    "mrr": "MRR",
    "ndcg": "nDCG",
    "recall": "Recall",
    "abstained": "Abstained",
}


@app.command("eval", epilog=example("eval questions.csv -d dev", "eval sets/scifact"))
def evaluate(
    path: Annotated[
        Path,
        typer.Argument(
            help="A table with the columns `question` and `expected`, or a folder in BEIR's "
            "layout. Without -d, that folder's corpus is embedded into a temporary index."
        ),
    ],
    department: OnlyDepartmentOption = None,
    mode: Annotated[
        Literal["hybrid", "keyword", "vector"] | None, typer.Option(help="Only this mode.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=100, help="The hits that count.")] = 10,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Score search against questions whose answers you know, and list the misses."""
    from tempfile import TemporaryDirectory

    from backscroll.cli.progress import showing_progress
    from backscroll.errors import UsageError
    from backscroll.evaluation import beir, scoring, scratch
    from backscroll.evaluation.questions import read_questions
    from backscroll.retrieval.searcher import Searcher
    from backscroll.scope.access import Caller

    questions = beir.read_labelled(path) if path.is_dir() else read_questions(path)
    if department is None and not path.is_dir():
        raise UsageError("These questions need a department to ask; add -d and its name.")
    loaded, items = settings(), None
    modes = ["keyword", "vector", "hybrid"] if loaded.embedding else ["keyword"]
    if mode and mode not in modes:
        raise UsageError(f"--mode {mode} needs a model; add an [embedding] table.")
    with ExitStack() as stack:
        progress = stack.enter_context(showing_progress())
        if department is None:
            folder = Path(stack.enter_context(TemporaryDirectory()))
            like = loaded.model_copy(update={"embedding": None}) if mode == "keyword" else loaded
            corpus = beir.read_corpus(path)
            loaded, items = scratch.index_corpus(corpus, folder, like=like, progress=progress)
            department = scratch.DEPARTMENT
        loaded.department(department)
        searcher = stack.enter_context(closing(Searcher(loaded)))
        caller = Caller(department, operator=True)
        items = items or scoring.find_items(searcher, caller, questions)
        modes = [mode] if mode else modes
        result = scoring.evaluate(
            searcher, caller, questions, items, modes=modes, limit=limit, progress=progress
        )
    (print_json if as_json else _print)(result)


def _print(result: dict[str, Any]) -> None:
    from backscroll.cli.printing import print_table

    modes = result["modes"]
    print(f"Questions: {result['questions']:,}, each with up to {result['limit']} hits")
    print_table(
        ("Mode", *_MEASURES.values()),
        [
            (mode, *("-" if marks[name] is None else f"{marks[name]:.3f}" for name in _MEASURES))
            for mode, marks in modes.items()
        ],
    )
    for mode, marks in modes.items():
        if misses := marks["misses"]:
            more = f"; --json lists all {len(misses):,}" if len(misses) > MISSES_SHOWN else ""
            print(f"\nMissed by {mode}{more}")
            print_table(
                ("Id", "Question", "Expected", "First hit"),
                [
                    (
                        miss["id"],
                        miss["question"][:60],
                        " | ".join(miss["expected"])[:60] or "no answer",
                        miss["first_hit"] or "none",
                    )
                    for miss in misses[:MISSES_SHOWN]
                ],
            )
    for warning in result["warnings"]:
        tell(f"Warning: {warning}")
