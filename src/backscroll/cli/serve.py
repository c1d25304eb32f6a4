"""`serve` and `mcp`."""

from contextlib import closing
from typing import Annotated

import typer

from backscroll.cli.common import ConfigOption, DepartmentOption, config_file, example, settings

app = typer.Typer()

DEFAULT_PORT = 8750

Host = Annotated[str, typer.Option(help="The address to listen on; 0.0.0.0 inside a container.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")]


@app.command(epilog=example("serve --host 0.0.0.0"))
def serve(
    host: Host = "127.0.0.1",
    port: Port = DEFAULT_PORT,
    schedule: Annotated[
        bool,
        typer.Option(help="Follow changes live, and sync on `schedule`. Off leaves it to cron."),
    ] = True,
    config: ConfigOption = None,
) -> None:
    """Serve the tools and the console, and keep the index up to date."""
    from backscroll.service import server

    server.serve(config_file(), host, port, scheduled=schedule)


@app.command(epilog=example("mcp -d dev"))
def mcp(department: DepartmentOption, config: ConfigOption = None) -> None:
    """Serve one department's tools over MCP, on standard input and output."""
    from backscroll.service.mcp import serve_stdio
    from backscroll.service.registry import Registry

    settings().department(department)
    with closing(Registry(config_file())) as registry:
        serve_stdio(registry, department)
