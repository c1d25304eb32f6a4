"""`serve`."""

import logging
import signal
import socket
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import uvicorn

from backscroll.errors import BackscrollError
from backscroll.service.http import make_app
from backscroll.service.nightly import Nightly
from backscroll.service.registry import Registry

log = logging.getLogger("backscroll")

SHUTDOWN_SECONDS = 3


def serve(
    config: Path,
    host: str,
    port: int,
    *,
    scheduled: bool,
    on_ready: Callable[[str], None] | None = None,
) -> None:
    """Run until SIGTERM or Ctrl-C."""
    with closing(Registry(config)) as registry, _listen(host, port) as listener:
        server = uvicorn.Server(
            uvicorn.Config(
                make_app(registry),
                log_config=None,
                access_log=False,
                server_header=False,
                ws="none",
                timeout_graceful_shutdown=SHUTDOWN_SECONDS,
            )
        )
        # Uvicorn raises the signal again once it has stopped, which would skip what follows.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(server, "should_exit", True))
        with registry.live.current() as state:
            state.searcher.prepare()
            for name, department in state.settings.departments.items():
                if department.token_env and not state.settings.optional_secret(
                    department.token_env
                ):
                    log.warning("%s is not set, so %s is closed.", department.token_env, name)
            if not state.tokens:
                log.warning("No department has a token, so all calls are refused.")
        nightly = Nightly(registry)
        nightly.start(scheduled=scheduled)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        log.info("Serving on %s", url)
        if on_ready is not None:
            on_ready(url)
        try:
            server.run(sockets=[listener])
        finally:
            nightly.stop()
    log.info("Stopped.")


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=256)
    except OSError as error:
        raise BackscrollError(
            f"Nothing can listen on {host}:{port} ({error.strerror}); change --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener
