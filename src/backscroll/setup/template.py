"""The commented TOML that `init` writes."""

import json
import re
from collections.abc import Collection, Mapping

# Whole words where a shorter one would take ordinary files too: `인사` is also a greeting.
RECOMMENDED_EXCLUDE = (
    ("*급여*", "*연봉*", "*임금*", "*상여*", "*퇴직금*", "*원천징수*", "*연말정산*", "*4대보험*"),
    ("*인사평가*", "*인사기록*", "*인사카드*", "*근로계약*", "*징계*", "*이력서*"),
    ("*주민등록*", "*가족관계*", "*신분증*", "*통장사본*"),
    ("*payroll*", "*payslip*", "*salary*", "*salaries*", "*personnel*", "*résumé*"),
    ("*resume.*", "*performance?review*", "*employment?contract*", "*passport*"),
)
# Each ends at the suffix, since `연말정산 안내_홍길동.pdf` is one person's.
RECOMMENDED_EXCEPTIONS = (
    ("*급여일안내.*", "*급여일?안내.*", "*급여*지급일?안내.*"),
    ("*연말정산안내.*", "*연말정산?안내.*", "*연말정산?안내문.*"),
    ("*연말정산가이드.*", "*연말정산?가이드.*", "*payroll?calendar.*", "*payroll?guide.*"),
)

_HEAD = """\
# Backscroll's configuration. Secrets go in the .env beside it, never here.
# Check a change with `backscroll doctor`. `backscroll serve` takes it up without a restart.

data_dir = "data"  # on a local disk or a Docker named volume
timezone = {timezone}
schedule = "30 3 * * *"  # when `serve` syncs; "*/5 * * * *" is every five minutes
# notify_url_env = "NOTIFY_URL"  # holds an incoming webhook's URL, which is told of a failed sync

# The user names of your chat bots. Their answers are stored, but do not rank in a search.
bots = []

# Files that no department indexes, by name or path. `backscroll sync --dry-run` names them.
exclude = [
{exclude}
]
# Guides for all staff, which that list would take too.
exclude_except = [
{exceptions}
]
"""
_NO_EMBEDDING = """
# Search is by keyword. To search by meaning too, uncomment these lines and put the key in .env.
# All indexed text is then sent to that provider.
# [embedding]
# model = "text-embedding-3-small"
# api_key_env = "OPENAI_API_KEY"
"""
_RESTRICTED = (
    "# Private channels, searched only for questions asked inside them or, under person access, in",
    "# a member's direct message. Under department access, open one to the whole department by",
    "# moving it to `sources` and naming it in `share_private` too.",
)
_COMMENTS = {
    "site_url": "for links, as `url` is an internal address",
    "access": '"person": each asker gets only what they could read themselves; or "department"',
    "reads": "other departments whose sources this one may search too",
}


def literal(value: object) -> str:
    """Text and lists of text are written alike in JSON and TOML."""
    return json.dumps(value, ensure_ascii=False)


def head(timezone: str, *, embeds: bool) -> str:
    exclude, exceptions = (
        "\n".join(f"    {', '.join(map(literal, row))}," for row in rows)
        for rows in (RECOMMENDED_EXCLUDE, RECOMMENDED_EXCEPTIONS)
    )
    text = _HEAD.format(timezone=literal(timezone), exclude=exclude, exceptions=exceptions)
    return text if embeds else text + _NO_EMBEDDING


def table(
    path: tuple[str, ...],
    values: Mapping[str, object],
    comment: str,
    *,
    titles: Mapping[str, str] | None = None,
    private: Collection[str] = (),
) -> str:
    """`titles` are the table's `sources`, each with the name that people know it by.

    Those in `private` go under `restricted`.
    """
    keys = (key if re.fullmatch(r"[\w-]+", key, re.ASCII) else literal(key) for key in path)
    lines = ["", _comment(comment), f"[{'.'.join(keys)}]"]
    for key, value in values.items():
        if value is not None:
            lines.append(f"{key} = {literal(value)}  {_comment(_COMMENTS.get(key, ''))}")
    if titles is not None:
        entries = {
            entry: f"    {literal(entry)},  {_comment(title)}" for entry, title in titles.items()
        }
        shared = [line for entry, line in entries.items() if entry not in private]
        closed = [line for entry, line in entries.items() if entry in private]
        lines += ["sources = [", *shared, "]"] if shared else ["sources = []"]
        if closed:
            lines += [*_RESTRICTED, "restricted = [", *closed, "]"]
    return "".join(f"{line.rstrip()}\n" for line in lines)


def one_line(text: str) -> str:
    """Make text fit for a comment, whatever a channel is called."""
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())


def _comment(text: str) -> str:
    return f"# {line}" if (line := one_line(text)) else ""
