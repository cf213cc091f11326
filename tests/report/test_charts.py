from math import inf, nan
from xml.etree import ElementTree

import pytest

from votary.report.charts import (
    Axis,
    Bar,
    Marker,
    Series,
    bar_chart,
    heat_map,
    line_chart,
    reliability_diagram,
)
from votary.report.page import paragraph

TEXT = '"><script>&'


def each_chart(value):
    series = [Series(TEXT, [(0, value), (1, value)], [(0, value, value)]), Series(TEXT, [])]
    return [
        line_chart(TEXT, series, Axis(TEXT), Axis(TEXT), [Marker(TEXT, 1), Marker(TEXT, y=1)]),
        reliability_diagram(TEXT, [(0.5, 1.0, 1), (0.9, 0.0, 0)], TEXT),
        heat_map(TEXT, [TEXT, TEXT * 9], [[value, 2], [-1, value]]),
        bar_chart(TEXT, [Bar(TEXT, value), Bar(TEXT * 9, -1)]),
    ]


@pytest.mark.parametrize("value", [0, 0.5, 1e12, nan, inf])
def test_charts_have_no_script_or_style_and_no_undefined_coordinate(value):
    for chart in each_chart(value):
        root = ElementTree.fromstring(chart)
        assert root.find("figcaption").text == TEXT
        for node in root.iter():
            assert node.tag not in ("script", "style")
            assert "style" not in node.attrib
            assert not any("nan" in each or "inf" in each for each in node.attrib.values())


@pytest.mark.parametrize("screen", ["off-phone", "on-phone"])
def test_a_point_lies_where_the_axes_say(screen):
    dots = Series("dots", [(0, 0), (10, 40), (5, 10)], style="dots")
    root = ElementTree.fromstring(line_chart("", [dots], Axis(), Axis())).find(
        f"svg[@class='{screen}']"
    )
    ticks = {(node.get("class"), node.text): node for node in root.iter("text")}
    first, last, middle = root.iter("circle")

    assert last.get("cx") == ticks["tick middle", "10"].get("x")
    assert float(middle.get("cy")) == pytest.approx(float(ticks["tick end", "10"].get("y")), abs=4)
    assert float(first.get("cy")) > float(middle.get("cy")) > float(last.get("cy"))


def test_an_unknown_value_breaks_the_line():
    line = Series("line", [(0, 1), (1, 2), (2, nan), (3, 1), (4, 2)])
    assert line_chart("", [line], Axis(), Axis(), width=300).count("<path") == 2


def test_a_command_in_a_paragraph_is_set_as_code():
    assert paragraph("Run `a <b>`.") == "<p>Run <code>a &lt;b&gt;</code>.</p>"
