"""Backscroll's plugin for Hermes Agent, written into a profile by `backscroll hermes install`.

It runs inside Hermes, so it imports only the standard library and Hermes itself.
"""

from typing import Any

from . import guards
from .context import current_home
from .orientation import orient
from .tools import Catalogue


def register(ctx: Any) -> None:
    catalogue = Catalogue(ctx, current_home())
    ctx.register_hook("pre_gateway_dispatch", catalogue.refresh)
    ctx.register_hook("pre_gateway_dispatch", guards.screen_message)
    ctx.register_hook("pre_llm_call", orient)
    ctx.register_hook("pre_tool_call", guards.screen_tool)
    ctx.register_hook("transform_llm_output", guards.screen_reply)
