"""JSON with one field spoilt, in every way that JSON allows."""

import copy

ABSENT = object()
BAD_VALUES = (
    *(ABSENT, None, True, -1, 2**70, 1e999, float("nan"), 1.5),
    *("", "\ud83d", "a\0b", "a\nb", "x" * 2000, "9" * 30),
    *([], [None], ["\ud83d"], [[7]], {}, {"\ud83d": {"id": 7}}),
)


def places(value, path=()):
    """The path of the value itself, and of everything within it."""
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def spoilt(record, path, bad):
    """A copy of the record with `bad` at `path`."""
    holder = {"record": copy.deepcopy(record)}
    *above, last = ("record", *path)
    parent = holder
    for key in above:
        parent = parent[key]
    if bad is ABSENT:
        del parent[last]
    else:
        parent[last] = bad
    return holder.get("record")


def mutants(make, rng):
    """`make(number)` with each field spoilt by each bad value, and often a second field too."""
    paths = list(places(make(0)))
    for number, (path, bad) in enumerate((p, b) for p in paths for b in BAD_VALUES):
        record = spoilt(make(number), path, bad)
        if rng.random() < 0.3:
            record = spoilt(
                record,
                rng.choice(list(places(record))),
                rng.choice(BAD_VALUES),
            )
        yield record
