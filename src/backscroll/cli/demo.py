"""`demo`."""

from typing import Annotated

import typer

from backscroll.cli.common import example
from backscroll.cli.serve import Host, Port

app = typer.Typer()


@app.command(epilog=example("demo", "demo --serve"))
def demo(
    serve: Annotated[
        bool, typer.Option("--serve", help="Open the console on the sample, until Ctrl-C.")
    ] = False,
    host: Host = "127.0.0.1",
    port: Port = 0,
) -> None:
    """Index a bundled sample and answer questions about it. It needs no key or set-up."""
    from backscroll.cli.printing import print_hits
    from backscroll.demo import ask, indexed_sample

    with indexed_sample() as sample:
        print(
            f"Indexed {sample.messages} messages and {sample.documents} documents of Onsae "
            "Robotics, a fictional company.\nIts links lead nowhere. With no embedding key, "
            "search is by keyword.\n"
        )
        if serve:
            from backscroll.service import server

            def announce(url: str) -> None:
                print(f"Open {url}/ and sign in with a department's token:")
                for department, token in sample.tokens.items():
                    print(f"  {department:<6} {token}")
                print("Ctrl-C stops it and removes the sample's index.", flush=True)

            server.serve(sample.settings.file, host, port, scheduled=False, on_ready=announce)
            return
        for question, result in ask(sample):
            print(f'# {question.point}\n$ backscroll search "{question.query}"', end=" ")
            print(f"-d {question.department}")
            if result["hits"]:
                print_hits(result | {"next_cursor": None}, question.query)
            else:
                print("Nothing was found.\n")
    print("Next: `backscroll demo --serve` for the console, `backscroll init` for your own server.")
