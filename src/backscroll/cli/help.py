"""How the commands' help is shown."""

from typing import Any

from typer.core import TyperGroup


class PlainFlagsGroup(TyperGroup):
    """Shows no `<bool>` after a flag, which would read as if it took a value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        commands: list[Any] = [self]
        for command in commands:
            commands.extend(getattr(command, "commands", {}).values())
            for parameter in command.get_params(ctx):
                if getattr(parameter, "is_flag", False):
                    parameter.metavar = ""
        return super().parse_args(ctx, args)
