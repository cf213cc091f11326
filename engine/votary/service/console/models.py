"""The models page: whom to trust, and how far."""

from collections import defaultdict
from statistics import fmean
from typing import Literal, NamedTuple

from litestar import get
from litestar.di import NamedDependency
from markupsafe import Markup

from votary.ledger import Ledger
from votary.ledger.settlement import same_answer
from votary.messages import Calibration, Curve, RecalibrationRequest
from votary.report.charts import Axis, Series, line_chart, percent
from votary.service.console.pages import Html, Page

_MODELS_SHOWN = 60
_AUDITS_READ = 400
_MOST_DOTS = 5
_LEAST_VOTES_PER_DOT = 15
_GREY, _ORANGE = 7, 1

_Scored = tuple[float, bool]  # a vote's stated confidence, and whether it was right


class _Model(NamedTuple):
    calibration: Calibration
    state: Literal["calibrated", "stale", "drifted"]
    weight: float | None
    request: RecalibrationRequest | None
    diagram: Markup


@get("/models")
async def models(page: NamedDependency[Page]) -> Html:
    if (domain := page.chosen_domain()) is None:
        return page.render("welcome.html")
    learner = page.deployment.steward.learner
    policy, weights = learner.policy(domain), learner.weights(domain)
    fitted = weights.fits[0].models if weights and weights.fits else {}
    weight_of = {name: each.influence for name, each in fitted.items()}
    requests = {request.model: request for request in page.ledger.requests(domain)}
    ranked = sorted(
        weights.calibrations if weights else (),
        key=lambda each: (each.model not in requests, -weight_of.get(each.model, 0.0), each.model),
    )
    audits = _audited_votes(page.ledger, domain)
    rows = []
    for each in ranked[:_MODELS_SHOWN]:
        is_stale = page.now - each.epoch >= policy.stale_after_s
        rows.append(
            _Model(
                each,
                "drifted" if each.drifted else "stale" if is_stale else "calibrated",
                0.0 if each.drifted else weight_of.get(each.model),
                requests.get(each.model),
                _diagram(each.curve, audits[each.model]),
            )
        )
    return page.render(
        "models.html", domain=domain, models=rows, more=len(ranked) - len(rows), policy=policy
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
