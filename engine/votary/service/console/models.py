"""The models page: whom to trust, and how far."""

from collections import defaultdict
from statistics import fmean
from typing import Literal, NamedTuple

from litestar import get
from litestar.di import NamedDependency
from markupsafe import Markup

from votary.ledger import Ledger
from votary.messages import Calibration, Curve, RecalibrationRequest
from votary.messages.answers import same_answer
from votary.report.charts import Axis, Series, line_chart, percent
from votary.service.console.pages import Html, Page

_MODELS_SHOWN = 60
_AUDITS_READ = 400
_MOST_DOTS = 5
_LEAST_VOTES_PER_DOT = 15
_GREY, _ORANGE = 7, 1

_Scored = tuple[float, bool]  # a vote's stated confidence, and whether it was right


class ModelStanding(NamedTuple):
    calibration: Calibration
    state: Literal["calibrated", "stale", "drifted"]
    weight: float
    request: RecalibrationRequest | None


def standings(page: Page, domain: str) -> list[ModelStanding]:
    """Those that need attention come first, and then the heaviest."""
    if (weights := page.deployment.steward.learner.weights(domain)) is None:
        return []
    fitted = weights.fits[0].models if weights.fits else {}
    requests = {request.model: request for request in page.ledger.requests(domain)}
    stale_before = page.now - weights.policy.stale_after_s
    rows = [
        ModelStanding(
            each,
            "drifted" if each.drifted else "stale" if each.epoch <= stale_before else "calibrated",
            fitted[each.model].influence if each.model in fitted and not each.drifted else 0.0,
            requests.get(each.model),
        )
        for each in weights.calibrations
    ]
    return sorted(rows, key=lambda row: (row.state == "calibrated", -row.weight))


@get("/models")
async def models(page: NamedDependency[Page]) -> Html:
    if (domain := page.chosen_domain()) is None:
        return page.render("welcome.html")
    rows, audits = standings(page, domain), _audited_votes(page.ledger, domain)
    return page.render(
        "models.html",
        domain=domain,
        models=[
            (row, _diagram(row.calibration.curve, audits[row.calibration.model]))
            for row in rows[:_MODELS_SHOWN]
        ],
        more=max(0, len(rows) - _MODELS_SHOWN),
        policy=page.deployment.steward.learner.policy(domain),
    )


def _audited_votes(ledger: Ledger, domain: str) -> defaultdict[str, list[_Scored]]:
    """From audits alone, as reviews are the hard cases and would make every model look bad."""
    scored = defaultdict(list)
    for outcome, truth in ledger.records.latest_audits(domain, _AUDITS_READ):
        for vote in outcome.votes:
            if vote.answer is not None and vote.confidence is not None:
                scored[vote.model].append((vote.confidence, same_answer(vote.answer, truth)))
    return scored


def _diagram(curve: Curve, votes: list[_Scored]) -> Markup:
    ends = zip((0.0, *curve.edges), (*curve.edges, 1.0), curve.bins, strict=True)
    corners = [(x, chance) for start, end, chance in ends for x in (start, end)]
    series = [
        Series("audits", _dots(votes), style="dots", colour=_ORANGE),
        Series(
            "curve",
            [(x, chance.value) for x, chance in corners],
            band=[(x, chance.low, chance.high) for x, chance in corners],
            colour=0,
        ),
        Series("honest", [(0, 0), (1, 1)], style="dashed", colour=_GREY),
    ]
    return line_chart(
        "Reliability",
        [each for each in series if each.points],
        Axis("stated confidence", 0, 1, percent),
        Axis("right", 0, 1, percent),
        width=320,
        height=230,
    )


def _dots(votes: list[_Scored]) -> list[tuple[float, float]]:
    """Bins of equal mass. Sorting by the whole pair would put a tie's wrong votes together."""
    ordered = sorted(votes, key=lambda vote: vote[0])
    count = min(_MOST_DOTS, len(ordered) // _LEAST_VOTES_PER_DOT)
    bins = (ordered[i * len(votes) // count : (i + 1) * len(votes) // count] for i in range(count))
    return [(fmean(s for s, _ in each), fmean(right for _, right in each)) for each in bins]


ROUTES = (models,)
