"""The service's tools with its listener running, in this process."""

import re
from contextlib import closing, contextmanager

from backscroll.scope.access import Caller
from backscroll.service.registry import Registry
from tests.support.deployment import wait_for

PATIENCE_SECONDS = 40


def world_toml(world, connection="", rest="", timeout_seconds=20):
    table = re.sub(
        r"timeout_seconds = \S+", f"timeout_seconds = {timeout_seconds}", world.connection
    )
    return f'{table}{connection}\n[departments.dev]\nsources = ["{world.source}"]\n{rest}'


def soon(condition, what="the index to follow"):
    return wait_for(condition, what, PATIENCE_SECONDS)


@contextmanager
def listening(site, *, live=1):
    """Yield the registry once that many sources are live."""
    with closing(Registry(site.config)) as registry:
        registry.listener.start()
        try:
            soon(lambda: len(registry.listener.current()) >= live, "sources to go live")
            yield registry
        finally:
            registry.listener.stop()


def ask(registry, tool, department="dev", channel=None, **arguments):
    return registry.call(Caller(department, channel=channel), tool, arguments)
