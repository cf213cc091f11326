"""What the operator should do, the most urgent first."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from votary.consensus.gate import NO_CONFIDENCE
from votary.messages import Budget, Outcome
from votary.messages.weights import Weights
from votary.report.answers import warning_about
from votary.report.budgets import budget_in_words, limit_in_words
from votary.report.document import counted
from votary.service.console.health import Condition, Tone, stale_models, strangers
from votary.service.console.pages import Page
from votary.service.console.rendering import duration
from votary.service.console.target import Accuracy

_NAMES_SHOWN = 5
_ORDER: tuple[Tone, ...] = ("bad", "warn", "info", "good")


class Advice(NamedTuple):
    tone: Tone
    title: str
    text: str
    action: str = "Answer reviews"
    path: str = "/review"
    query: Mapping[str, str] = MappingProxyType({})
    parts: str = ""


def advice(page: Page, domain: str, measured: Sequence[tuple[Condition, Accuracy]]) -> list[Advice]:
    """`measured` is the domain itself, or else each of its parts. What they share is said once."""
    alike: dict[tuple[str, str], tuple[Advice, list[str]]] = {}
    for condition, accuracy in measured:
        for each in _advice_on(page, condition, accuracy):
            key = each.title, each.text + each.query.get("wrong_in", "")
            alike.setdefault(key, (each, []))[1].append(condition.domain.removeprefix(f"{domain}."))
    is_record = bool(page.domains.get(domain))
    found = [each._replace(parts=listed(names) * is_record) for each, names in alike.values()]
    depth = page.ledger.queue.depth(page.record_of(domain) or domain)
    if depth.oldest_at is not None and all(each.path != "/review" for each in found):
        age = f"The oldest has waited {duration(page.now - depth.oldest_at)}."
        found.append(Advice("info", f"{counted(depth.total, 'case')} for people", age))
    return sorted(found, key=lambda each: _ORDER.index(each.tone))


def _advice_on(page: Page, condition: Condition, accuracy: Accuracy) -> Iterator[Advice]:
    domain, learner = condition.domain, page.deployment.steward.learner
    wrong = {"wrong_in": domain} if page.record_of(domain) else {"state": "overturned"}
    yield from _certificate(condition)
    yield from _target(accuracy, learner.budgets(domain), condition, wrong)
    if (weights := learner.weights(domain)) is not None and weights.calibrations:
        yield from _curves(page, weights, condition)
        # Taking every record apart for each of its fields is slow, and seldom finds anything.
        whole = page.latest_outcomes(page.record_of(domain) or domain)
        statuses = (vote.status for outcome in whole for vote in outcome.votes)
        if condition.obstacle or not {"unknown", "drifted"}.isdisjoint(statuses):
            yield from _voters(weights, list(page.latest_outcomes(domain)), condition)


def _certificate(condition: Condition) -> Iterator[Advice]:
    if condition.state == "Learning":
        yield Advice(
            "warn",
            "It needs labels before it can decide",
            "Every task goes to people until then. Answer reviews without a look at the votes, or"
            " send labelled history with votary calibrate.",
        )
    elif condition.state in ("Suspended", "Recovering"):
        alarm, cause = condition.alarm, "An alarm has stopped decisions"
        if alarm is not None and alarm.audits:
            cause = "Audits found too many wrong decisions"
        elif alarm is not None:
            cause = f"{listed(list(alarm.models))} drifted"
        yield Advice(
            condition.tone,
            cause,
            "Answering reviews is the cure. Every task goes to people until blind verdicts on tasks"
            " since the alarm certify a threshold again, and the queue offers those first.",
        )


def _target(
    accuracy: Accuracy, budgets: Sequence[Budget], condition: Condition, wrong: Mapping[str, str]
) -> Iterator[Advice]:
    for each in budgets:
        limit, text = limit_in_words(each), budget_in_words(each)
        if each.state == "stopped":
            yield Advice("bad", f"The budget has stopped decisions under {limit}", text)
        elif each.state == "tightened":
            yield Advice("warn", "The budget has raised the threshold", text, "Answer audits")
        elif each.state == "not_certified" and each.answer and condition.state != "Learning":
            yield Advice("warn", "A limit needs more labels", text)
        elif each.state == "unchecked" and not each.answer and condition.state == "Deciding":
            yield Advice("warn", "Nothing checks the decisions", text, "Answer audits")
    if accuracy.is_over and condition.state == "Deciding":
        text = "Look for what the wrong decisions have in common."
        title = "The audited error is over the target"
        yield Advice("bad", title, text, "See them", "/tasks", wrong)
    for record in [each for each in accuracy.answers if each.is_neglected][:_NAMES_SHOWN]:
        text = warning_about(record).removeprefix("Warning: ")
        yield Advice("warn", "An answer needs a limit of its own", text, action="")


def _curves(page: Page, weights: Weights, condition: Condition) -> Iterator[Advice]:
    requests = page.ledger.requests(weights.domain)
    stale = stale_models(weights, page.now)
    voiced = weights.fits[0].models if weights.fits else {}
    groups = {
        "Drifted, and given no weight": [
            each.model for each in weights.calibrations if each.drifted and not weights.suspended
        ],
        "Calibration out of date": sorted(stale.intersection(voiced)),
        "Calibration about to go out of date": [
            each.model for each in requests if each.reason == "expiring" and each.model not in stale
        ],
    }
    for title, models in groups.items():
        if models:
            needed = max((r.labels_needed for r in requests if r.model in models), default=0)
            labels = f"About {counted(needed, 'fresh label')}" if needed else "Fresh labels"
            yield Advice(
                "bad" if condition.obstacle == "stale" and stale.issuperset(models) else "warn",
                f"{title}: {listed(models)}",
                f"{labels} will renew it. Answer reviews, or send recent history with votary"
                " calibrate.",
            )


def _voters(weights: Weights, latest: Sequence[Outcome], condition: Condition) -> Iterator[Advice]:
    tone: Tone = "bad" if condition.state == "Not deciding" else "warn"
    registered = {each.model for each in weights.calibrations}
    unknown = strangers(latest)
    if new := [each for each in unknown if each.model not in registered]:
        voting = {vote.model for vote in latest[0].votes}
        gone = [] if latest[0].unasked else sorted(set(weights.regulars or registered) - voting)
        renamed = f" If it is {listed(gone)} under a new name, give it the old one." if gone else ""
        yield Advice(
            tone,
            f"No calibration for {listed([each.model for each in new])}",
            f"It voted on {new[0].tasks} of the latest {counted(len(latest), 'task')}.{renamed} A"
            " new model gets its curve from answered reviews, and holds nothing up on trial.",
        )
    known = [each for each in unknown if each.model in registered and condition.state != "Learning"]
    if unsure := [each.model for each in known if each.reason == NO_CONFIDENCE]:
        yield Advice(
            tone,
            f"Votes from {listed(unsure)} state no confidence",
            "The labelled votes did, and the error target rests on that. Send one with each vote.",
            "See the tasks",
            "/tasks",
            {"reason": "unknown"},
        )
    if lax := [each for each in known if each.reason != NO_CONFIDENCE]:
        yield Advice(
            tone,
            f"Votes from {listed([each.model for each in lax])} cite no live curve",
            f"The latest was set aside because {lax[0].reason}. Its agent must stamp each vote with"
            " the curve that Votary announces.",
            "See the tasks",
            "/tasks",
            {"reason": "unknown"},
        )
    if condition.obstacle not in (None, "budget", "stale", "unknown"):
        missing = Counter(agent for outcome in latest for agent in outcome.missing)
        silent = [agent for agent, _ in missing.most_common() if agent in latest[0].missing]
        yield Advice(
            "bad",
            f"No votes from {listed(silent)}" if silent else "The latest tasks all went to people",
            f"They were not decided because {condition.obstacle_in_words}.",
            "See the tasks",
            "/tasks",
            {"reason": str(condition.obstacle)},
        )


def listed(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
