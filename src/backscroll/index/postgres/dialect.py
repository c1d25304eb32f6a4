"""The shared SQL, which is SQLite's, as PostgreSQL takes it. Quoted text is left alone."""

import re
from functools import lru_cache

_QUOTED = re.compile(r"'(?:[^']|'')*'")
_PARAMETER = re.compile(r"\?(\d*)")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        # Hints for SQLite's planner.
        (r" (?:NOT INDEXED|INDEXED BY \w+)", ""),
        (r"\bCROSS JOIN\b", "JOIN"),
        (r"(?<= )\+(?=[a-z])", ""),
        # The planner takes a span for a ninth of all time, and would sooner read the whole source.
        (
            r"\bspan JOIN (\w+) (\w+) ON (.+?) WHERE\b",
            r"span, LATERAL (SELECT * FROM \1 \2 WHERE \3 OFFSET 0) \2 WHERE",
        ),
        # Lists, which are arrays here. For the exception, see `is_listed`.
        (r"\bIN \(SELECT value FROM json_each\((\$\d+)\)\)(?!\) IS TRUE)", r"= ANY(\1)"),
        (r"\bjson_each\((\$\d+)\) span\b", r"json_each_text(CAST(\1 AS json)) span"),  # an object
        (r"\bjson_each\((\$\d+)\)", r"unnest(CAST(\1 AS text[])) AS listed(value)"),
        (r"\bjson_each\((\w+)\)", r"json_array_elements_text(CAST(\1 AS json))"),
        # Other names.
        (r"\bjson_group_array\(([^()]*)\)", r"CAST(json_agg(\1) AS text)"),  # null for no rows
        (r"\binstr\(", "strpos("),
        (r"\bmessage_counts\b", "messages"),  # which has an index by author here
        (r"\bLIKE\b", "ILIKE"),
        (r"\boffset\b", '"offset"'),
    )
]


@lru_cache(maxsize=256)
def translate(sql: str) -> str:
    quoted = iter(_QUOTED.findall(sql))
    highest = 0

    def numbered(match: re.Match[str]) -> str:
        nonlocal highest
        number = int(match[1] or highest + 1)
        highest = max(highest, number)
        return f"${number}"

    bare = _PARAMETER.sub(numbered, _QUOTED.sub("'", sql))
    for pattern, replacement in _REWRITES:
        bare = pattern.sub(replacement, bare)
    return re.sub("'", lambda _: next(quoted), bare)
