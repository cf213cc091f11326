"""The shell of a self-contained HTML report. Plain strings are escaped; `Markup` is kept."""

import re
from collections.abc import Collection, Iterable, Sequence
from importlib.resources import files

from markupsafe import Markup

from votary.report.charts import chart_css
from votary.report.plot import element, join

_CODE = re.compile("`([^`]+)`")

_DOCUMENT = Markup("""\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title} · Votary</title>
<style>{css}</style>
</head>
<body>{main}</body>
</html>
""")
_MAIN = Markup("""\
<main>
<header><p class="brand">Votary</p><h1>{title}</h1><p>{subtitle}</p></header>
{body}
</main>""")
# The class is doubled to outweigh a notebook's own rules for tables and headings, which `revert`
# undoes. The other two classes tell MathJax that a dollar sign here is only a dollar sign.
_FRAGMENT = Markup("""\
<div class="votary tex2jax_ignore mathjax_ignore"><style>.votary.votary {{
:where(:not(svg, svg *)), :where(tbody) tr:nth-child(n) {{ all: revert; }}
{css}
main {{ padding: 16px; }}
}}</style>{main}</div>""")
_WHOLE_PAGE = re.compile(r":root\b|^body\b", re.MULTILINE)


def page(title: str, subtitle: str, *parts: str) -> bytes:
    main = _MAIN.format(title=title, subtitle=subtitle, body=join(parts))
    html = _DOCUMENT.format(title=title, css=Markup(_css()), main=main)
    return html.encode(errors="replace")  # a file's name may not be valid Unicode


def fragment(title: str, subtitle: str, *parts: str) -> str:
    """The same page for a notebook's cell, with styles that reach nothing outside it."""
    main = _MAIN.format(title=title, subtitle=subtitle, body=join(parts))
    return str(_FRAGMENT.format(css=Markup(_WHOLE_PAGE.sub("&", _css())), main=main))


def _css() -> str:
    return files(__package__).joinpath("page.css").read_text(encoding="utf-8") + chart_css()


def section(heading: str, *parts: str) -> Markup:
    return element("section", join([element("h2", heading), *parts]))


def folded(heading: str, sections: Iterable[str]) -> Markup:
    return element("details", join([element("summary", heading), *sections]))


def paragraph(text: str) -> Markup:
    """Text between backticks is a command or a setting."""
    pieces = enumerate(_CODE.split(text))
    return element("p", join(element("code", each) if at % 2 else each for at, each in pieces))


def tiles(figures: Iterable[tuple[str, str]]) -> Markup:
    """Headline figures, each as (value, what it is)."""
    each = (join([element("dt", caption), element("dd", value)]) for value, caption in figures)
    return element("dl", join(element("div", tile) for tile in each), "tiles")


def grid(charts: Iterable[str]) -> Markup:
    """Small charts side by side."""
    return element("div", join(charts), "small-charts")


def table(
    header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: Collection[int] = (0,)
) -> Markup:
    """Columns hold figures, set to the right, except for `text_columns`."""

    def row(tag: str, cells: Sequence[str]) -> Markup:
        styled = ((cell, "" if at in text_columns else "figure") for at, cell in enumerate(cells))
        return element("tr", join(element(tag, cell, css) for cell, css in styled))

    head = element("thead", row("th", header))
    body = element("tbody", join(row("td", cells) for cells in rows))
    return element("div", element("table", head + body), "scrolls", tabindex=0)
