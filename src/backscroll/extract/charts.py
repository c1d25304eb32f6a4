"""A chart's titles, and its values as its labels show them."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from backscroll.extract import limits
from backscroll.extract.blocks import Block, Paragraph, Table
from backscroll.extract.cells import display
from backscroll.extract.xmlstream import child, children, integer, is_true, local_name

_TITLE_LEVEL = 3


def read(root: Element, job: limits.Job, *, with_data: bool = True) -> list[Block]:
    from dochan.ooxml.charts import chart_caption, chart_title, normalize_chart

    root = normalize_chart(root, [])  # waterfalls and the like, in the form of the older kinds
    blocks: list[Block] = [Paragraph(chart_title(root), _TITLE_LEVEL)]
    plot = child(child(root, "chart"), "plotArea")
    if not with_data:
        titles = (child(axis, "title") for axis in plot)
        return [Paragraph(text) for text in (chart_title(root), *map(_title, titles))]
    blocks.append(Paragraph(chart_caption(root)))
    flag = child(root, "date1904")
    from_1904 = bool(flag.tag) and is_true(flag.get("val", "1"))
    # Series that share their categories share a table. Those of a scatter chart may not.
    tables: dict[tuple[tuple[int, str], ...], list[tuple[str, dict[int, str]]]] = {}
    categories: dict[int, str] = {}
    for number, (group, series) in enumerate(_series(plot), 1):
        name = " ".join(value.text or "" for value in child(series, "tx").iterfind(".//{*}v"))
        name = name or f"Series {number}"
        own = _points(child(series, "cat"), from_1904) or _points(child(series, "xVal"), from_1904)
        categories = own or categories
        if not (values := _values(plot, group, series, from_1904)):
            job.gaps.append("a chart has no saved values")
            continue
        columns = tables.setdefault(tuple(categories.items()), [])
        columns.append((name, values))
        if sizes := _points(child(series, "bubbleSize"), from_1904):
            columns.append((f"{name} (size)", sizes))
    for labels, columns in tables.items():
        names = dict(labels)
        indexes = sorted(set(names).union(*(values for _, values in columns)))
        rows = ([names.get(i, ""), *(values.get(i, "") for _, values in columns)] for i in indexes)
        blocks.append(Table.of([["Category", *(name for name, _ in columns)], *rows]))
    return blocks


def _title(title: Element) -> str:
    return "".join(e.text or "" for e in title.iter() if local_name(e) in ("t", "v"))


def _series(plot: Element) -> Iterator[tuple[Element, Element]]:
    return ((group, series) for group in plot for series in children(group, "ser"))


def _own_format(owner: Element) -> str:
    """The format that a label or an axis sets, unless it follows the cells'."""
    rule = child(owner, "numFmt")
    return "" if is_true(rule.get("sourceLinked")) else rule.get("formatCode", "")


def _values(plot: Element, group: Element, series: Element, from_1904: bool) -> dict[int, str]:
    source = child(series, "val") if child(series, "val").tag else child(series, "yVal")
    labels = child(series if child(series, "dLbls").tag else group, "dLbls")
    if is_true(child(labels, "showPercent").get("val")):
        # The label's format is then the share's, which a pie works out for itself.
        values, amounts = _points(source, from_1904), _amounts(source)
        total, code = sum(map(abs, amounts.values())), _own_format(labels)
        for index, amount in amounts.items() if total else ():
            share = display(repr(abs(amount) / total), code if "%" in code else "0%")
            values[index] += "" if values[index] == share else f" ({share})"
        return values
    if code := _own_format(labels):
        return _points(source, from_1904, code)
    axes = {axis.get("val") for axis in children(group, "axId")}
    on_percent_axis = child(group, "grouping").get("val") != "percentStacked" and any(
        _own_format(axis).endswith("0%") and child(axis, "axId").get("val") in axes
        for axis in children(plot, "valAx")[-1 if child(series, "xVal").tag else 0 :]
    )
    if on_percent_axis and "%" not in (source.findtext(".//{*}formatCode") or ""):
        return {i: display(repr(amount * 100), "") + "%" for i, amount in _amounts(source).items()}
    return _points(source, from_1904)


def _amounts(source: Element) -> dict[int, float]:
    amounts = {}
    for point in source.iterfind(".//{*}pt"):
        try:
            amounts[integer(point.get("idx"))] = float(child(point, "v").text or "")
        except ValueError:
            continue  # `#N/A`
    return amounts


def _points(source: Element, from_1904: bool, code: str = "") -> dict[int, str]:
    """Categories of several levels come innermost first, and an outer one spans those after it."""
    points: dict[int, str] = {}
    for cache in source.iter():
        if not (found := children(cache, "pt")):
            continue
        is_numeric, level = local_name(cache).startswith("num"), {}
        cache_code = child(cache, "formatCode").text or ""
        for point in found:
            text = child(point, "v").text or ""
            if is_numeric:
                shown_as = code or point.get("formatCode") or cache_code
                text = display(text, shown_as, from_1904=from_1904) or display(text, "")
            level[integer(point.get("idx"))] = text
        outer = ""
        for index in sorted(points):
            outer = level.get(index, outer)
            points[index] = f"{outer} {points[index]}".strip()
        points = points or level
    return points
