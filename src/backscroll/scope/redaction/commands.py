"""Passwords in the options of well-known commands, in headers, in SQL and in XML."""

import re

from backscroll.scope.redaction.spans import Span

_HINTS = ("authoriz", "mysql", "curl ", "fied ", "jdbc", "redis-cli", "docker login")
_HINTS_WITH_A_LABEL = ("sshpass", "password '", "password>", "secret>")
_IN_COMMAND = re.compile(
    r"""(?i:authorization)["']?\ ?[:=,]\ {0,4}["']?
        (?i:basic|bearer|token)\ (?=[\w.~+/-]{0,80}[0-9A-Z=])(?![A-Z_]{1,40}\b)([\w.~+/=-]{6,}+)
    | mysql\w{0,8}\ [^\n]{0,120}?(?<=\ )-p(?!\[redacted)([!-~]{3,}+)
    | curl\ [^\n]{0,200}?(?<=\ )(?:-u|--user)\ ["']?[\w.@-]{1,64}:(?!\$)([^\s"']++)
    | jdbc:oracle:\w{1,8}:\w{1,64}/([^\s@]{1,128}+)@
    | (?:redis-cli|docker\ login)\ [^\n]{0,120}?(?<=\ )-[ap]\ (?!["']?\$|\d{2,5}\b)([!-~]++)
    | sshpass\ -p\ ?([!-~]++)
    | (?i:identified\ (?:with\ \w{1,40}\ )?by|(?:with|encrypted)\ password)\ '([^'\n]{1,256}+)'
    | <[\w:.-]{0,30}(?i:password|secret)>([^<\n]{1,256}+)</""",
    re.VERBOSE | re.ASCII,
)


def find_in_commands(text: str, lower: str, *, has_label: bool) -> list[Span]:
    for hint in _HINTS + _HINTS_WITH_A_LABEL if has_label else _HINTS:
        if hint in lower:
            return [match.span(match.lastindex or 0) for match in _IN_COMMAND.finditer(text)]
    return []
