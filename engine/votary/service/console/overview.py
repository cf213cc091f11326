"""The overview: how much is automated, at what error, and what waits for people."""

from collections import Counter
from math import nan
from typing import Literal

from litestar import get
from litestar.di import NamedDependency
from markupsafe import Markup
from msgspec import Struct
from scipy.special import betaincinv

from votary.ledger.tallies import AuditedError
from votary.messages import Interval
from votary.report.charts import Axis, Series, line_chart, percent
from votary.service.console.models import standings
from votary.service.console.pages import Html, Page

_Window = Literal["hour", "day", "week", "month"]
_WINDOWS_S: dict[_Window, int] = {"hour": 3600, "day": 86400, "week": 604_800, "month": 2_592_000}
_PERIODS = 48
_MODELS_SHOWN = 8
_TIME_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60))


class _Query(Struct):
    window: _Window = "day"


@get("/")
async def overview(page: NamedDependency[Page]) -> Html:
    ledger, window = page.ledger, page.query(_Query).window
    if (domain := page.chosen_domain()) is None:
        return page.render("welcome.html")
    since = page.now - _WINDOWS_S[window]
    first = ledger.tallies.first_at(domain, since)
    period_s = 60 * max(1, round((page.now - (first or since)) / _PERIODS / 60))
    periods = ledger.tallies.by_period(domain, since, period_s)
    counts = sum(periods.values(), Counter[str]())
    decisions, reviews = counts.pop("decision", 0), counts.pop("review", 0)
    audited = ledger.tallies.audited_error(domain, since)
    learner = page.deployment.steward.learner
    weights = learner.weights(domain)
    return page.render(
        "overview.html",
        domain=domain,
        window=window,
        windows=list(_WINDOWS_S),
        decisions=decisions,
        reviews=reviews,
        reasons=counts.most_common(),
        audited=audited,
        error=error_interval(audited),
        policy=learner.policy(domain),
        live=ledger.calibrations(domain),
        suspended=weights is not None and weights.suspended,
        depth=ledger.queue.depth(domain),
        requests=ledger.requests(domain),
        models=standings(page, domain)[:_MODELS_SHOWN],
        chart=_automation_chart(periods, period_s, page.now) if periods else None,
    )


def error_interval(audited: AuditedError) -> Interval | None:
    """A 90% Clopper-Pearson interval on the effective sample size (Korn and Graubard, 1998)."""
    if (rate := audited.rate) is None:
        return None
    wrong, right = rate * audited.effective_size, (1 - rate) * audited.effective_size
    low = float(betaincinv(wrong, right + 1, 0.05)) if audited.wrong else 0.0
    high = float(betaincinv(wrong + 1, right, 0.95)) if audited.wrong < audited.audited else 1.0
    return Interval(rate, low, high)


def _automation_chart(periods: dict[int, Counter[str]], period_s: int, now: float) -> Markup:
    first = min(periods)
    unit, unit_s = next((u for u in _TIME_UNITS if now - first >= 3 * u[1]), _TIME_UNITS[-1])
    points = []
    for start in range(first, max(periods) + 1, period_s):
        counts = periods.get(start)
        decided = counts["decision"] / (counts["decision"] + counts["review"]) if counts else nan
        points.append(((min(start + period_s, now) - now) / unit_s, decided))
    return line_chart(
        "Share decided automatically",
        [Series("decided", points)],
        Axis(f"{unit} ago", min(points[0][0], -5), 0, lambda x: f"{-x:g}" if x else "now"),
        Axis("", 0, 1, percent),
        width=640,
        height=220,
    )


ROUTES = (overview,)
