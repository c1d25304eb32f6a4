"""Backscroll's plugin for Hermes Agent, written into a profile by `backscroll hermes install`.

It runs inside Hermes, so it imports only the standard library and Hermes itself.
"""

from functools import partial
from typing import Any

from . import askers, guards
from .context import current_home
from .orientation import orient
from .presence import announce
from .recall import recall_hits
from .tools import Catalogue


def register(ctx: Any) -> None:
    home = current_home()
    catalogue = Catalogue(ctx, home)
    # The guards go first, so that they hold whatever goes wrong with the tools.
    ctx.register_hook("pre_gateway_dispatch", guards.screen_message)
    ctx.register_hook("pre_tool_call", guards.screen_tool)
    ctx.register_hook("pre_tool_call", partial(guards.screen_cron_tool, catalogue.offered))
    ctx.register_hook("pre_tool_call", guards.screen_direct_tool)
    ctx.register_hook("transform_llm_output", guards.screen_reply)
    ctx.register_hook("pre_gateway_dispatch", askers.note_message)
    ctx.register_hook("pre_llm_call", askers.note_turn)
    ctx.register_hook("pre_gateway_dispatch", catalogue.refresh)
    ctx.register_hook("pre_llm_call", orient)
    ctx.register_hook("pre_llm_call", recall_hits)
    catalogue.load()
    announce(home)
