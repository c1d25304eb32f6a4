"""`search`, `read` and `count`."""

from contextlib import closing
from typing import Annotated, Any, Literal

import typer

from backscroll.cli.access import Asker, Channel, caller_for
from backscroll.cli.common import (
    ConfigOption,
    DepartmentOption,
    JsonOption,
    example,
    print_json,
    settings,
)

app = typer.Typer()

Cursor = Annotated[str | None, typer.Option(help="Go on from where a result was cut short.")]
MaxChars = Annotated[int | None, typer.Option(help="The most text to return, up to 50,000.")]
MaxResultChars = Annotated[
    int | None, typer.Option(help="The most JSON to return; the rest follows by the cursor.")
]
Source = Annotated[str | None, typer.Option(help="Only this channel or folder.")]
Author = Annotated[str | None, typer.Option(help="Only what this person wrote.")]
After = Annotated[str | None, typer.Option(help="From this date or time, inclusive.")]
Before = Annotated[str | None, typer.Option(help="Up to this date or time, exclusive.")]
Kind = Annotated[
    Literal["conversation", "document"] | None, typer.Option(help="Only chat, or only files.")
]
Mentions = Annotated[str | None, typer.Option(help="Only messages that mention this person.")]
Pinned = Annotated[bool, typer.Option("--pinned", help="Only pinned messages.")]
Reaction = Annotated[
    str | None, typer.Option(help="Only messages with this reaction: an emoji or its name.")
]
FileType = Annotated[str | None, typer.Option(help="Only files of this type: pdf, excel, 엑셀.")]


@app.command(epilog=example('search "견적 단가" -d sales --after 2026-07-01'))
def search(
    department: DepartmentOption,
    query: Annotated[
        str | None, typer.Argument(help="Key words or a question. Leave it out to list a period.")
    ] = None,
    limit: Annotated[int, typer.Option(help="The most hits, up to 100.")] = 10,
    source: Source = None,
    author: Author = None,
    after: After = None,
    before: Before = None,
    kind: Kind = None,
    mentions: Mentions = None,
    pinned: Pinned = False,
    reaction: Reaction = None,
    file_type: FileType = None,
    sort: Annotated[
        Literal["relevance", "newest"], typer.Option(help="The order of hits.")
    ] = "relevance",
    mode: Annotated[
        Literal["hybrid", "keyword", "vector"], typer.Option(help="Match words, meaning or both.")
    ] = "hybrid",
    cursor: Cursor = None,
    max_chars: MaxChars = None,
    max_result_chars: MaxResultChars = None,
    channel: Channel = None,
    asker: Asker = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Search as a department's bot would."""
    from backscroll.retrieval.arguments import SearchArguments, check_arguments
    from backscroll.retrieval.searcher import Searcher

    given = {
        name: value for name, value in locals().items() if name in SearchArguments.model_fields
    }
    arguments = check_arguments(SearchArguments, given)
    with closing(Searcher(settings())) as searcher:
        caller = caller_for(searcher.settings, department, asker, channel)
        _print(searcher.search(caller, arguments), query, as_json, max_result_chars)


@app.command(epilog=example("read https://chat.example.com/acme/pl/8xk3f9 -d dev"))
def read(
    ref: Annotated[str, typer.Argument(help="A hit's ref, or a permalink.")],
    department: DepartmentOption,
    cursor: Cursor = None,
    max_chars: MaxChars = None,
    max_result_chars: MaxResultChars = None,
    channel: Channel = None,
    asker: Asker = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show the conversation or document around a hit."""
    from backscroll.retrieval.arguments import ReadArguments, check_arguments
    from backscroll.retrieval.searcher import Searcher
    from backscroll.service.fresh_reading import FreshReader

    given = {
        "ref": ref,
        "cursor": cursor,
        "max_chars": max_chars,
        "max_result_chars": max_result_chars,
    }
    arguments = check_arguments(ReadArguments, given)
    with closing(Searcher(settings())) as searcher:
        caller = caller_for(searcher.settings, department, asker, channel)
        result = FreshReader().read(searcher, caller, arguments)
    _print(result, None, as_json, max_result_chars)


@app.command(epilog=example('count "배포 실패" -d dev --by month'))
def count(
    department: DepartmentOption,
    query: Annotated[
        str | None, typer.Argument(help="Words that each must hold. Leave it out to count all.")
    ] = None,
    by: Annotated[
        Literal["author", "source", "day", "week", "month"] | None,
        typer.Option(help="Also count in groups."),
    ] = None,
    limit: Annotated[int, typer.Option(help="The most groups, up to 10,000.")] = 1000,
    source: Source = None,
    author: Author = None,
    after: After = None,
    before: Before = None,
    kind: Kind = None,
    mentions: Mentions = None,
    pinned: Pinned = False,
    reaction: Reaction = None,
    file_type: FileType = None,
    channel: Channel = None,
    asker: Asker = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Count the messages and documents that hold some words."""
    from backscroll.cli.printing import print_count
    from backscroll.retrieval.arguments import CountArguments, check_arguments
    from backscroll.retrieval.searcher import Searcher
    from backscroll.scope.inert import make_result_inert

    given = {name: value for name, value in locals().items() if name in CountArguments.model_fields}
    arguments = check_arguments(CountArguments, given)
    with closing(Searcher(settings())) as searcher:
        caller = caller_for(searcher.settings, department, asker, channel)
        result = make_result_inert(searcher.count(caller, arguments))
    if as_json:
        print_json(result)
    else:
        print_count(result, by)


def _print(result: dict[str, Any], query: str | None, as_json: bool, max_chars: int | None) -> None:
    from backscroll.cli.printing import print_hits
    from backscroll.scope.inert import make_result_inert

    result = make_result_inert(result)
    if as_json:
        print_json(result, max_chars)
    else:
        print_hits(result, query)
