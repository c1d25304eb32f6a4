"""`erp call` and `erp resume`."""

import json
from contextlib import closing
from typing import Annotated

import typer

from backscroll.cli.common import (
    ConfigOption,
    DepartmentOption,
    JsonOption,
    example,
    print_json,
    settings,
    tell,
)
from backscroll.errors import UsageError

_EXAMPLE = example("erp call find_customer -d sales name=한빛")
app = typer.Typer(help="Try the live ERP tools.", epilog=_EXAMPLE, no_args_is_help=True)


@app.command(epilog=_EXAMPLE)
def call(
    tool: Annotated[str, typer.Argument(help="A tool declared in the configuration.")],
    department: DepartmentOption,
    pairs: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="Its arguments.")
    ] = None,
    asker: Annotated[str | None, typer.Option(help="The asker's id, if the tool uses it.")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Call a live tool as a department's bot would."""
    from backscroll.cli.printing import print_table
    from backscroll.erp import LiveTools
    from backscroll.retrieval.arguments import check_arguments

    loaded = settings()
    loaded.department(department)
    if any("=" not in pair for pair in pairs or ()):
        raise UsageError("An argument has no `=`; write each as NAME=VALUE.")
    given = dict(pair.split("=", 1) for pair in pairs or ())
    with closing(LiveTools(loaded)) as erp:
        tools = {one.name: one for one in erp.for_department(department)}
        if tool not in tools:
            raise UsageError(
                f"{department} has no tool `{tool}`; it has {', '.join(tools) or 'none'}."
            )
        result = tools[tool].call(check_arguments(tools[tool].arguments, given), asker=asker)
    if as_json:
        print_json(result)
        return
    rows = result.pop("rows")
    if rows:
        print_table(list(rows[0]), [[str(row.get(name)) for name in rows[0]] for row in rows])
    tell(f"{len(rows)} rows: {json.dumps(result, ensure_ascii=False)}")


@app.command(epilog=example("erp resume ecount"))
def resume(
    connection: Annotated[str, typer.Argument(help="A connection declared in the configuration.")],
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Allow one more log-in after failed ones have stopped a connection."""
    from backscroll.erp import LiveTools

    with closing(LiveTools(settings())) as erp:
        resumed = erp.resume(connection)
    if as_json:
        print_json({"resumed": resumed})
    elif resumed:
        print(f"{connection} may log in again; `backscroll doctor` tries it.")
    else:
        print(f"{connection} has no failed log-in, so there is nothing to resume.")
