"""The texts in Backscroll's source, found by parsing it. `{}` stands for each value put in."""

import ast
import re
from pathlib import Path

import backscroll

SOURCE = Path(backscroll.__file__).parent

# Text for a model or a file, word lists, and the commands that speak English only.
ENGLISH_MODULES = (
    *("chunking/", "demo/", "hermes/plugin/", "messages/", "scope/redaction/"),
    *("cli/demo.py", "cli/interview.py", "setup/template.py", "retrieval/guidance.py"),
    *("retrieval/language.py", "lookup/hangul.py", "lookup/loanwords.py"),
    "service/metrics.py",
)
_NOT_SHOWN = re.compile(r"log\.\w+|re\.\w+|example|typer\.(Option|Argument|Typer)|Field")
_PROSE = re.compile(r"[A-Za-z}`][,;:]? [a-z]{2,}|[A-Za-z]{2} [{`]")
_SQL = re.compile(
    r"\b(SELECT|INSERT|UPDATE|DELETE|CREATE|ALTER|DROP|PRAGMA|WHERE|AND|SET|BY|JOIN|IN|CAST|CASE"
    r"|COPY|VACUUM|ANALYZE|DECLARE|FETCH|CLOSE|LISTEN|NOTIFY|SHOW|FROM|LIMIT)\b|= \?"
)
_SENTENCE = re.compile(r"; .*[a-z`]\.$")  # a cause and a remedy, which may quote SQL


def texts_in(node):
    """Yield each string's shape and node, except docstrings, help, patterns and log lines."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    if isinstance(node, ast.keyword) and node.arg in ("help", "description"):
        return
    children = ast.iter_child_nodes(node)
    if isinstance(node, ast.Call) and _NOT_SHOWN.fullmatch(_called(node.func)):
        return
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value, node
    elif isinstance(node, ast.JoinedStr):
        parts = node.values
        yield "".join(p.value if isinstance(p, ast.Constant) else "{}" for p in parts), node
        children = [p.value for p in parts if isinstance(p, ast.FormattedValue)]
    for child in children:
        yield from texts_in(child)


def _called(function):
    if isinstance(function, ast.Attribute):
        return f"{_called(function.value)}.{function.attr}"
    return getattr(function, "id", "")


def source_texts():
    """Yield the module, shape and node of every string."""
    for file in sorted(SOURCE.rglob("*.py")):
        module = file.relative_to(SOURCE).as_posix()
        if not module.startswith(ENGLISH_MODULES):
            for shape, node in texts_in(ast.parse(file.read_bytes())):
                yield module, shape, node


def is_prose(shape):
    is_sql = _SQL.search(shape) and not _SENTENCE.search(shape)
    return bool(_PROSE.search(shape)) and not is_sql and "\n" not in shape
