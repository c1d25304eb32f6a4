import io
import random
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from backscroll.errors import UsageError
from backscroll.hermes.yaml_text import ABSENT, assign, lookup, parse, rewrite

FILE = Path("config.yaml")


def edited(text, keys, value):
    return rewrite(text, assign(parse(text, FILE), tuple(keys.split(".")), value), FILE)


@pytest.mark.parametrize(
    ("before", "keys", "value", "after"),
    [
        ("", "a.b", "off", 'a:\n  b: "off"\n'),
        ("# 메모", "a", 1, "# 메모\na: 1\n"),
        ('a: "x"\n', "a", ".", "a: .\n"),
        ("{}\n", "a", 1, "a: 1\n"),
        ("a:\n    b: 1  # why\n", "a.b", 2, "a:\n    b: 2  # why\n"),
        ("a: # x\n    # y\n    b: 1\n", "a.c", [], "a: # x\n    c: []\n    # y\n    b: 1\n"),
        ("a:  # empty\nb: off\n", "a.c", True, "a: {c: true}  # empty\nb: off\n"),
        ("a:\n- x # 1\n# 2\nb: 1\n", "a", ["x", "z"], "a:\n- x # 1\n- z\n# 2\nb: 1\n"),
        ("a:\n  - x # 1\n  - w\n", "a", ["w"], "a:\n  # 1\n  - w\n"),
        ("a:\n  - x\n\n# 2\nb: 1\n", "a", [], "a: []\n\n# 2\nb: 1\n"),
        ("a:\n  b: |\n    text\n\n# 2\nc: 1\n", "a", ABSENT, "\n# 2\nc: 1\n"),
        ("a: &all [x]\nb: *all\n", "b", ["z"], "a: &all [x]\nb: [z]\n"),
        ("\ufeffa: 1\r\n", "b", 2, "\ufeffa: 1\r\nb: 2\r\n"),
    ],
)
def test_only_the_changed_value_is_touched(before, keys, value, after):
    assert edited(before, keys, value) == after


def test_a_change_that_would_spread_through_an_anchor_is_refused():
    with pytest.raises(UsageError, match=r"`a\.b`.*anchor"):
        edited("a: &shared\n  b: 1\nc: *shared\n", "a.b", 2)


@pytest.mark.parametrize("text", ["key: [fake-secret", "key: 1\nkey: fake-secret", "- fake-secret"])
def test_a_broken_file_is_never_quoted(text):
    with pytest.raises(UsageError) as raised:
        parse(text, FILE)
    assert "fake-secret" not in str(raised.value)


def test_random_edits_keep_every_comment_and_other_value():
    rng = random.Random(1)

    def value(depth):
        if depth and rng.random() < 0.7:
            return {key: value(depth - 1) for key in rng.sample("abc", rng.randrange(4))}
        return rng.choice([None, True, 3, "글", [], rng.sample("pqrs", 3)])

    for _ in range(150):
        writer, stream = YAML(typ="safe", pure=True), io.StringIO()
        writer.default_flow_style = rng.choice([False, None])
        writer.indent(mapping=rng.choice([2, 4]), sequence=4, offset=rng.choice([0, 2]))
        writer.dump({key: value(2) for key in "abc"}, stream)
        lines = stream.getvalue().splitlines()
        if lines[0].startswith("{"):
            continue
        text = "".join(f"# above {n}.\n{line} # beside {n}.\n" for n, line in enumerate(lines))
        wanted = parse(text, FILE)
        for _ in range(3):
            keys = tuple(rng.choices("abcd", k=rng.randrange(1, 4)))
            if all(isinstance(lookup(wanted, keys[:n]), dict | None) for n in range(len(keys))):
                wanted = assign(wanted, keys, rng.choice([ABSENT, value(1)]))
        result = rewrite(text, wanted, FILE)
        assert parse(result, FILE) == wanted
        assert result.count("# above") == result.count("# beside") == len(lines)
