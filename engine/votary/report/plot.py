"""The frame that charts share: axes, ticks and the step from data to pixels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import ceil, floor, isfinite, log10
from typing import NamedTuple

from markupsafe import Markup

Format = Callable[[float], str]

CHARACTER_PX = 6.6
PHONE_PX = 340


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def percent(value: float) -> str:
    return f"{round(100 * value, 2):g}%"


@dataclass(frozen=True)
class Axis:
    """An end that is None follows the data."""

    label: str = ""
    low: float | None = None
    high: float | None = None
    format: Format = number


class Drawing(NamedTuple):
    width: float
    height: float
    content: Markup


class Scale:
    """An axis fitted to its values, running from the pixel `start` to the pixel `end`."""

    def __init__(self, axis: Axis, values: Iterable[float], start: float, end: float) -> None:
        finite = [value for value in values if isfinite(value)] or [0.0]
        low = min(finite) if axis.low is None else axis.low
        high = max(finite) if axis.high is None else axis.high
        high = high if high > low else low + 1
        step = _round_step((high - low) / min(6, max(2, abs(end - start) // 45)))
        self.low = floor(low / step + 1e-9) * step if axis.low is None else low
        self.high = ceil(high / step - 1e-9) * step if axis.high is None else high
        steps = range(ceil(self.low / step - 1e-9), floor(self.high / step + 1e-9) + 1)
        self.ticks = [(index * step, axis.format(index * step)) for index in steps]
        self.label, self.start, self.end = axis.label, start, end

    def __call__(self, value: float) -> float:
        share = min(1.0, max(0.0, (value - self.low) / (self.high - self.low)))
        return round(self.start + share * (self.end - self.start), 1)


def element(tag: str, content: str = "", css: str = "", **attributes: object) -> Markup:
    """An element whose content and attributes are escaped, unless they are `Markup`."""
    named = {"class": css, **attributes} if css else attributes
    listed = join(Markup(' {}="{}"').format(n.replace("_", "-"), v) for n, v in named.items())
    return Markup("<{0}{1}>{2}</{0}>").format(tag, listed, content)


def join(parts: Iterable[str]) -> Markup:
    return Markup().join(parts)


def tooltip(text: str) -> Markup:
    return element("title", text)


def label(text: str, x: float, y: float, css: str = "", limit: int = 80, turn: int = 0) -> Markup:
    """Text that is too long loses its middle, as models' names differ at their ends."""
    content = text
    if len(text) > limit:
        content = join([text[: limit // 2], "…", text[-(limit // 2 - 1) :], tooltip(text)])
    x, y = round(x, 1), round(y, 1)
    turned = {"transform": f"rotate({turn} {x} {y})"} if turn else {}
    return element("text", content, css, x=x, y=y, **turned)


def frame(x: Scale, y: Scale) -> Markup:
    parts = []
    for value, text in y.ticks:
        parts.append(element("line", css="grid", x1=x.start, x2=x.end, y1=y(value), y2=y(value)))
        parts.append(label(text, x.start - 8, y(value) + 4, "tick end"))
    parts.append(element("line", css="axis", x1=x.start, x2=x.end, y1=y.start, y2=y.start))
    parts += [label(text, x(value), y.start + 17, "tick middle") for value, text in x.ticks]
    parts.append(label(x.label, (x.start + x.end) / 2, y.start + 36, "tick middle"))
    parts.append(label(y.label, 12, (y.start + y.end) / 2, "tick middle", turn=-90))
    return join(parts)


def figure(title: str, drawing: Drawing, key: str = "", on_phone: Drawing | None = None) -> Markup:
    """A wide chart would shrink past reading on a phone, so it is drawn again or else scrolls."""

    def svg(each: Drawing, css: str = "") -> Markup:
        width, height = f"{each.width:g}", f"{each.height:g}"
        size = {"viewBox": f"0 0 {width} {height}", "width": width, "height": height}
        return element("svg", each.content, css, **size, role="img", aria_label=title)

    if on_phone is not None:
        picture = svg(drawing, "off-phone") + svg(on_phone, "on-phone")
    elif drawing.width > PHONE_PX:
        picture = element("div", svg(drawing), "scrolls", tabindex=0)
    else:
        picture = svg(drawing)
    parts = [element("figcaption", title), element("div", key, "key") if key else "", picture]
    return element("figure", join(parts), "chart")


def _round_step(rough: float) -> float:
    power = 10.0 ** floor(log10(rough))
    return next(power * each for each in (1, 2, 5, 10) if power * each >= rough * 0.999)
