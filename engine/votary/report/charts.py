"""Inline SVG charts. Classes in `chart_css()` style them, so a strict content security policy,
which forbids scripts and style attributes, leaves them whole. All text is escaped."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import groupby
from math import isfinite, sqrt
from typing import Literal

from markupsafe import Markup

from votary.report.plot import (
    CHARACTER_PX,
    PHONE_PX,
    Axis,
    Drawing,
    Format,
    Scale,
    element,
    figure,
    frame,
    join,
    label,
    number,
    percent,
    tooltip,
)

__all__ = [
    "Axis",
    "Bar",
    "Marker",
    "Series",
    "bar_chart",
    "chart_css",
    "heat_map",
    "line_chart",
    "number",
    "percent",
    "reliability_diagram",
]

_COLOURS = 8
_SHADES = 9
_LABEL_CHARACTERS = 28
_PHONE_LABEL_CHARACTERS = 22


@dataclass(frozen=True)
class Series:
    """`points` are (x, y), where a NaN breaks the line. `band` is (x, low, high)."""

    name: str
    points: Sequence[tuple[float, float]]
    band: Sequence[tuple[float, float, float]] = ()
    style: Literal["line", "dashed", "dots"] = "line"
    colour: int | None = None


@dataclass(frozen=True)
class Marker:
    """A vertical rule at `x`, a horizontal one at `y`, or a point if it has both."""

    label: str
    x: float | None = None
    y: float | None = None


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    colour: int = 0


def chart_css() -> str:
    return files(__package__).joinpath("charts.css").read_text(encoding="utf-8")


def line_chart(
    title: str,
    series: Sequence[Series],
    x: Axis,
    y: Axis,
    markers: Sequence[Marker] = (),
    *,
    width: int = 880,
    height: int = 320,
) -> Markup:
    points = [point for each in series for point in each.points]
    points += [(at, edge) for each in series for at, *edges in each.band for edge in edges]
    xs = [point[0] for point in points] + [m.x for m in markers if m.x is not None]
    ys = [point[1] for point in points] + [m.y for m in markers if m.y is not None]
    colours = [
        f"colour-{(i if s.colour is None else s.colour) % _COLOURS}" for i, s in enumerate(series)
    ]
    coloured = list(zip(series, colours, strict=True))

    def draw(width: int, height: int) -> Drawing:
        across, up = Scale(x, xs, 64 if y.label else 44, width - 22), Scale(y, ys, height - 44, 12)
        parts = [frame(across, up)]
        for each, colour in reversed(coloured):  # the first on top
            parts.append(element("g", join(_draw_series(each, across, up)), colour))
        parts += [_draw_marker(marker, row, across, up) for row, marker in enumerate(markers)]
        return Drawing(width, height, join(parts))

    key = join(element("span", each.name, f"{colour} {each.style}") for each, colour in coloured)
    on_phone = draw(PHONE_PX, min(height, 260)) if width > PHONE_PX else None
    return figure(title, draw(width, height), key if len(series) > 1 else "", on_phone)


def reliability_diagram(
    title: str, bins: Sequence[tuple[float, float, int]], note: str = "", *, size: int = 272
) -> Markup:
    """Each bin is (mean stated confidence, share right, votes). Whiskers are 90% intervals."""
    across = Scale(Axis("stated confidence", 0, 1, percent), (), 56, size - 18)
    up = Scale(Axis("right", 0, 1, percent), (), size - 64, 10)
    bins = [each for each in bins if each[2]]
    marks = [element("path", css="line thin", d=_path([(b[0], b[1]) for b in bins], across, up))]
    for stated, right, count in bins:
        low, high = _wilson_interval(right, count)
        x, tip = across(stated), f"states {stated:.1%}, right {right:.1%} ({count:,} votes)"
        marks.append(element("line", css="whisker", x1=x, x2=x, y1=up(low), y2=up(high)))
        marks.append(element("circle", tooltip(tip), "dot", cx=x, cy=up(right), r=3.5))
    diagonal = element("path", css="rule", d=_path([(0, 0), (1, 1)], across, up))
    drawing = join([frame(across, up), diagonal, element("g", join(marks), "colour-0")])
    return figure(title, Drawing(size, size - 20, drawing), note)


def heat_map(
    title: str,
    names: Sequence[str],
    values: Sequence[Sequence[float]],
    *,
    high: float = 1.0,
    format: Format = "{:.2f}".format,
) -> Markup:
    """A square table of `names` against themselves, shaded from 0 to `high`. NaN is left blank."""
    margin = 14 + CHARACTER_PX * min(_LABEL_CHARACTERS, max(map(len, names), default=0))
    cell = min(52, (800 - margin) // max(1, len(names)))
    top, parts = 0.72 * margin + 12, []
    for row, name in enumerate(names):
        middle = (row + 0.5) * cell
        parts.append(label(name, margin - 8, top + middle + 4, "end", _LABEL_CHARACTERS))
        parts.append(label(name, margin + middle, top - 6, "", _LABEL_CHARACTERS, turn=-45))
        for column, value in enumerate(values[row]):
            x, y = round(margin + column * cell, 1), round(top + row * cell, 1)
            known = isfinite(value)
            shade = min(_SHADES - 1, max(0, int(_SHADES * value / high))) if known else "none"
            tip = tooltip(f"{name} and {names[column]}: {format(value)}") if known else ""
            box = element("rect", tip, x=x, y=y, width=cell - 2, height=cell - 2, rx=3)
            fits = known and cell >= 32
            text = (
                label(format(value), x + cell / 2 - 1, y + cell / 2 + 3, "middle") if fits else ""
            )
            parts.append(element("g", join([box, text]), f"shade-{shade}"))
    side = cell * len(names)
    return figure(title, Drawing(round(side + 1.7 * margin), round(top + side), join(parts)))


def bar_chart(
    title: str, bars: Sequence[Bar], format: Format = number, *, width: int = 880
) -> Markup:
    """Horizontal bars from zero, each with its value."""
    longest = max((len(bar.label) for bar in bars), default=0)
    values = [0.0, *(bar.value for bar in bars if isfinite(bar.value))]

    def draw(width: int, characters: int) -> Drawing:
        margin = 14 + CHARACTER_PX * min(characters, longest)
        across = Scale(Axis("", min(values), max(values)), (), margin, width - 64)
        parts = []
        for row, bar in enumerate(bars):
            y, known = 4 + 26 * row, isfinite(bar.value)
            left, right = sorted((across(0), across(bar.value if known else 0)))
            length = round(max(1, right - left), 1)
            css = f"bar colour-{bar.colour % _COLOURS}"
            parts.append(label(bar.label, margin - 8, y + 13, "end", characters))
            parts.append(element("rect", css=css, x=left, y=y, width=length, height=18, rx=3))
            parts.append(label(format(bar.value) if known else "–", right + 6, y + 13, "tick"))
        return Drawing(width, 26 * len(bars) + 4, join(parts))

    on_phone = draw(PHONE_PX, _PHONE_LABEL_CHARACTERS) if width > PHONE_PX else None
    return figure(title, draw(width, _LABEL_CHARACTERS), on_phone=on_phone)


def _draw_series(series: Series, across: Scale, up: Scale) -> Iterator[Markup]:
    if band := [each for each in series.band if all(map(isfinite, each))]:
        outline = [(x, high) for x, _, high in band] + [(x, low) for x, low, _ in band[::-1]]
        yield element("path", css="band", d=_path(outline, across, up) + "Z")
    for is_known, group in groupby(series.points, key=lambda point: isfinite(sum(point))):
        run = list(group) if is_known else []
        if series.style == "dots" or len(run) == 1:
            for x, y in run:
                yield element("circle", tooltip(series.name), "dot", cx=across(x), cy=up(y), r=3.5)
        elif run:
            path = _path(run, across, up)
            yield element("path", tooltip(series.name), f"line {series.style}", d=path)


def _draw_marker(marker: Marker, row: int, across: Scale, up: Scale) -> Markup:
    x = across.start if marker.x is None else across(marker.x)
    y = up.end if marker.y is None else up(marker.y)
    if marker.x is None:
        shape = element("line", css="rule", x1=x, x2=across.end, y1=y, y2=y)
        text_y = y - 6 if y > up.end + 12 else y + 14
    elif marker.y is None:
        shape = element("line", css="rule", x1=x, x2=x, y1=up.start, y2=y)
        text_y = y + 12 + 15 * (row % 4)  # staggered, as events come close together
    else:
        shape = element("circle", css="point", cx=x, cy=y, r=5)
        text_y = y + 19 if y < up.start - 24 else y - 10
    fits_right = x + 6 + CHARACTER_PX * len(marker.label) < across.end
    text_x, css = (x + 6, "marker") if fits_right else (x - 6, "marker end")
    if not fits_right:
        text_x = max(text_x, CHARACTER_PX * len(marker.label))
    return join([shape, label(marker.label, text_x, text_y, css)])


def _path(points: Sequence[tuple[float, float]], across: Scale, up: Scale) -> str:
    pixels = [pixel for pixel, _ in groupby(f"{across(x):g} {up(y):g}" for x, y in points)]
    return "M" + "L".join(pixels) if pixels else ""


def _wilson_interval(share: float, count: int, z: float = 1.645) -> tuple[float, float]:
    middle = share + z * z / (2 * count)
    spread = z * sqrt(share * (1 - share) / count + (z / (2 * count)) ** 2)
    return (middle - spread) / (1 + z * z / count), (middle + spread) / (1 + z * z / count)
