"""The overview: is it deciding, is the target held, and what should the operator do?"""

from collections import Counter
from math import nan
from typing import get_args

from litestar import get
from litestar.di import NamedDependency
from markupsafe import Markup
from msgspec import Struct

from votary.learning.domain import LABELS_AFTER_ALARM
from votary.ledger.tallies import SAVED, SPEND, Window, start_of
from votary.report.budgets import budget_in_words, limit_in_words
from votary.report.charts import Axis, Marker, Series, line_chart, percent
from votary.service.console.advice import advice, listed
from votary.service.console.health import conditions
from votary.service.console.models import ModelStanding, standings
from votary.service.console.pages import Html, Page
from votary.service.console.target import accuracy_of

_PERIODS = 48
_MODELS_SHOWN = 20
_DOMAINS_SHOWN = 24
_TIME_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60))


class _Query(Struct):
    window: Window = "day"


@get("/")
async def overview(page: NamedDependency[Page]) -> Html:
    ledger, window = page.ledger, page.query(_Query).window
    if (domain := page.chosen_domain()) is None:
        return page.welcome()
    since = start_of(window, page.now)
    first = ledger.tallies.first_at(domain, since)
    period_s = 60 * max(1, round((page.now - (first or since)) / _PERIODS / 60))
    periods = ledger.tallies.by_period(domain, since, period_s)
    counts = sum(periods.values(), Counter[str]())
    decisions, reviews = counts.pop("decision", 0), counts.pop("review", 0)
    spend, saved = counts.pop(SPEND, 0), counts.pop(SAVED, 0)
    learner, everywhere = page.deployment.steward.learner, conditions(page)
    condition = next(each for each in everywhere if each.domain == domain)
    accuracy, models = accuracy_of(page, domain, since), standings(page, domain)
    alarms = ledger.alarms.of(domain)
    alarm_times = [each.at for each in alarms if each.is_suspension]
    return page.render(
        "overview.html",
        domain=domain,
        conditions=everywhere[:_DOMAINS_SHOWN],
        condition=condition,
        advice=advice(page, condition, accuracy),
        window=window,
        windows=get_args(Window),
        decisions=decisions,
        reviews=reviews,
        reasons=counts.most_common(),
        accuracy=accuracy,
        spend=spend,
        saved=saved,
        budgets=[(b, limit_in_words(b), budget_in_words(b)) for b in learner.budgets(domain)],
        policy=learner.policy(domain),
        live=ledger.calibrations(domain),
        labels=learner.fair_labels(domain),
        labels_to_refit=LABELS_AFTER_ALARM,
        depth=ledger.queue.depth(domain),
        models=_telling(models),
        model_count=len(models),
        alarms=[(each, listed(list(each.models))) for each in reversed(alarms)],
        chart=_automation_chart(periods, period_s, page.now, alarm_times) if periods else None,
    )


def _telling(models: list[ModelStanding]) -> list[ModelStanding]:
    """The first of a long list, and then those that are wrong most often."""
    first, rest = models[: _MODELS_SHOWN - 5], models[_MODELS_SHOWN - 5 :]
    worst = sorted(rest, key=lambda row: row.calibration.profile.error_rate)[-5:]
    return first + [row for row in rest if row in worst]


def _automation_chart(
    periods: dict[int, Counter[str]], period_s: int, now: float, alarm_times: list[float]
) -> Markup:
    first = min(periods)
    unit, unit_s = next((u for u in _TIME_UNITS if now - first >= 3 * u[1]), _TIME_UNITS[-1])
    points = []
    for start in range(first, max(periods) + 1, period_s):
        counts = periods.get(start)
        decided = counts["decision"] / (counts["decision"] + counts["review"]) if counts else nan
        points.append(((min(start + period_s, now) - now) / unit_s, decided))
    left = min(points[0][0], -5)
    alarms = [x for at in alarm_times if (x := (at - now) / unit_s) >= left]
    return line_chart(
        "Share decided automatically",
        [Series("decided", points)],
        Axis(f"{unit} ago", left, 0, lambda x: f"{-x:g}" if x else "now"),
        Axis("", 0, 1, percent),
        [Marker("alarm", x=x) for x in alarms],
        width=640,
        height=220,
    )


ROUTES = (overview,)
