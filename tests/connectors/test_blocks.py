"""Layout blocks give the same text on both platforms, whatever their type."""

import random

import pytest

from backscroll.connectors.blocks import BlockReader
from backscroll.connectors.mattermost.render import post_text
from backscroll.connectors.slack.render import Renderer


def plain(text):
    return {"type": "plain_text", "text": text, "emoji": True}


def rich(*elements):
    return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": elements}]}


def words(text):
    return {"type": "text", "text": text}


BUTTON = {"type": "button", "text": plain("Approve"), "value": "approve it", "action_id": "a"}
CARD = {
    "type": "card",
    "block_id": "some card",
    "body": {"type": "mrkdwn", "text": "body"},
    "icon": {"type": "image", "image_url": "https://a.example/i.png", "alt_text": "icon"},
    "subtitle": plain("subtitle"),
    "title": plain("title"),
    "actions": [BUTTON],
}
TABLE = {
    "type": "data_table",
    "caption": "재고",
    "column_settings": [{"align": "left"}],
    "rows": [[{"type": "raw_text", "text": "볼트"}, {"type": "raw_number", "value": 40}]],
}
TASK = {"task_id": "t", "title": "task", "status": "complete", "output": rich(words("done"))}
CHART = {"type": "pie", "segments": [{"label": "서울", "value": 7}]}
COLUMN = {"type": "column", "width": "auto", "items": [words("left"), BUTTON]}
ADAPTIVE_CARD = {
    "type": "AdaptiveCard",
    "$schema": "https://adaptivecards.example/schema.json",
    "version": "1.5",
    "fallbackText": "Update your app",
    "body": [
        {"type": "TextBlock", "text": "Deploy", "weight": "Bolder", "fallback": "drop"},
        {"type": "FactSet", "facts": [{"title": "Env", "value": "prod"}]},
        {"type": "RichTextBlock", "inlines": ["by ", {"type": "TextRun", "text": "CI"}]},
        {"type": "Table", "rows": [{"cells": [{"items": [words("a")]}, {"items": [words("b")]}]}]},
        {"type": "Input.Text", "id": "why", "placeholder": "Say why"},
    ],
    "actions": [{"type": "Action.Submit", "title": "Roll back", "data": {"note": "for the app"}}],
}
CASES = {
    "card": (CARD, ["title", "subtitle", "body"]),
    "container": (
        {"type": "container", "child_blocks": [TABLE], "title": plain("창고"), "width": "wide"},
        ["창고", "재고", "볼트 | 40"],
    ),
    "plan": ({"type": "plan", "tasks": [TASK], "title": "plan"}, ["plan", "task", "done"]),
    "chart": ({"type": "data_visualization", "chart": CHART, "title": "매출"}, ["매출", "서울: 7"]),
    "accessory": ({"type": "section", "text": plain("ask"), "accessory": BUTTON}, ["ask"]),
    "collapsible": (
        {
            "type": "collapsible",
            "content": [{"type": "column_set", "columns": [COLUMN]}],
            "header": [words("more") | {"size": "small"}],
        },
        ["more", "left"],
    ),
    "adaptive card": (ADAPTIVE_CARD, ["Deploy", "Env: prod", "by CI", "a | b"]),
    "not yet invented": (
        {
            "type": "hologram",
            "mood": "calm",
            "panes": [{"front": plain("앞"), "verso": "Q3 is up"}],
        },
        ["앞", "Q3 is up"],
    ),
    "new inline": (rich(words("see "), {"type": "sticker", "label": "roadmap"}), ["see roadmap"]),
    "fallback alone": ({"type": "widget", "fallback": "stand-in"}, ["stand-in"]),
}


@pytest.mark.parametrize("name", CASES)
def test_a_block_gives_what_a_reader_sees(name):
    block, lines = CASES[name]
    slack = Renderer({}.get, {}.get)
    for fields in ({"blocks": [block]}, {"attachments": [{"blocks": [block]}]}):
        assert slack.message({"ts": "1.0"} | fields).text.splitlines() == lines
    for prop in ("mm_blocks", "blocks", "cards"):
        assert post_text({"message": "", "props": {prop: [block]}}).splitlines() == lines


def test_a_post_does_not_say_the_same_in_each_form():
    props = {"mm_blocks": [words("same"), words("more")], "blocks": [plain("more")]}
    assert post_text({"message": "same", "props": props}) == "same\nmore"


def test_any_json_is_read_without_error_and_in_one_order():
    rng = random.Random(1)
    keys = ("type", "text", "rows", "cells", "elements", "value", "title", "fallback", "other")
    leaves = (None, True, 3, "two words", "mrkdwn", "rich_text_section", "raw_number", "link")

    def value(depth):
        match rng.randrange(3) if depth else 0:
            case 0:
                return rng.choice(leaves)
            case 1:
                return [value(depth - 1) for _ in range(2)]
        return {key: value(depth - 1) for key in rng.sample(keys, 4)}

    for _ in range(500):
        block = {key: value(3) for key in rng.sample(keys, 4)}
        lines = BlockReader().lines(block)
        assert all(isinstance(line, str) for line in lines)
        assert lines == BlockReader().lines(dict(reversed(block.items())))


def test_endless_nesting_is_cut_off():
    block = words("deep")
    for _ in range(2000):
        block = {"content": [block]}
    assert BlockReader().lines([words("shallow"), block]) == ["shallow"]
