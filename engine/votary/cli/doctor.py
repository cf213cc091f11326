import time
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

import typer

from votary.cli.options import DEFAULT_PREFIX, Kafka, Prefix, Url
from votary.cli.remote import Target, run, standing
from votary.client.connect import choose_address
from votary.client.http import HttpTransport
from votary.client.transport import RefusedError
from votary.errors import VotaryError
from votary.messages import Calibration, Calibrations
from votary.messages.calibration import BudgetState
from votary.messages.fields import parts_of
from votary.messages.policy import DAY_S
from votary.report.budgets import budget_in_words
from votary.report.document import visible
from votary.settings import Settings

app = typer.Typer(add_completion=False)

# A level (ok, warning or problem), what was found, and how to put it right.
Finding = tuple[str, str, str]

_CALIBRATE = "run `votary calibrate` on recent labelled votes, or answer reviews and audits"
_WARN_BEFORE_STALE_S = 2 * DAY_S
_BUDGET_FINDINGS: dict[BudgetState, tuple[str, str]] = {
    "holding": ("ok", ""),
    "not_certified": ("warning", _CALIBRATE),
    "unchecked": ("warning", "answer audits, in the console or through the API"),
    "tightened": ("warning", "answer audits and reviews, and check what changed in the tasks"),
    "stopped": ("problem", "answer reviews, and check what changed in the tasks or the models"),
}


@app.command()
def doctor(url: Url = None, kafka: Kafka = None, prefix: Prefix = DEFAULT_PREFIX) -> None:
    """Check a deployment, and say how to fix what is wrong. Exits with 1 on a problem."""
    target = Target(*choose_address(url, kafka), prefix)

    async def report() -> bool:
        has_problem = False
        async for level, text, fix in _findings(target):
            print(visible(f"{level:<8} {text}"), flush=True)
            if fix:
                print(visible(f"{'':<8} fix: {fix}"))
            has_problem |= level == "problem"
        return has_problem

    if run(report()):
        raise typer.Exit(1)


async def _findings(target: Target) -> AsyncIterator[Finding]:
    """Stops at the first check that cannot be made, since the later ones rest on it."""
    try:
        if target.kafka:
            from votary.kafka.inspect import findings

            found = await findings(target.kafka, target.prefix, Settings().keyring())
            for finding in found:
                yield finding
            if found[-1].level == "problem" and not found[-1].fix:
                return
        async with target.open() as transport:
            if isinstance(transport, HttpTransport):
                await transport.get("/health", dict[str, Any])
                yield "ok", f"the service answers at {target.url}", ""
                for each in await _readiness(transport):
                    yield each
                yield (key := await _key(transport))
                if key[0] == "problem":
                    return
            for each in _calibrations(await transport.calibrations(), time.time()):
                yield each
    except VotaryError as error:
        yield "problem", str(error), ""


async def _readiness(transport: HttpTransport) -> list[Finding]:
    if problem := await transport.not_ready():
        return [("problem", problem, "see its log; on Kafka, run `votary doctor --kafka ADDRESS`")]
    concerns = (await transport.get("/ready", dict[str, Any])).get("concerns", ())
    return [("ok", "it is ready", ""), *((c["level"], c["text"], c["fix"]) for c in concerns)]


async def _key(transport: HttpTransport) -> Finding:
    try:
        caller = await transport.get("/v1/key", dict[str, str | None])
    except RefusedError as error:
        return "problem", str(error), "set VOTARY_KEY to a key from `votary keys issue`"
    if caller["role"] is None:
        return "ok", "it has no keys, and so serves this machine alone", ""
    return "ok", f"it accepts the key of {caller['name']!r}, with the role {caller['role']}", ""


def _calibrations(domains: Mapping[str, Calibrations], now: float) -> Iterator[Finding]:
    if not domains:
        yield (
            "warning",
            "no domain has a policy or a calibration, so all goes to review",
            _CALIBRATE,
        )
    for name, live in sorted(domains.items()):
        if live.part_of is not None:
            continue  # it is checked with its record, if that still has it
        parts = [part.domain_in(name) for part in parts_of(live.policy.fields)]
        is_audited = live.policy.audit_rate > 0 and live.policy.audits_per_day != 0
        deciders = [domains[each] for each in parts if each in domains] if parts else [live]
        if parts:
            decides = live.threshold is not None and live.threshold < 1
            yield "ok" if decides else "warning", standing(live), ""
        for each in deciders:
            yield from _threshold(each, is_audited)
        if not live.policy.panel:
            yield (
                "warning",
                f"domain {name!r} has no panel, so a task that names none waits out its deadline",
                "list the agents as `panel` in a policy file, and run `votary policy set`",
            )
        if not is_audited:
            yield (
                "warning",
                f"domain {name!r} has no audits, so nothing checks its decisions",
                "set `audit_rate` and `audits_per_day` above 0",
            )
        for each in deciders:
            yield from filter(None, (_model(each, model, now) for model in each.models))


def _threshold(live: Calibrations, is_audited: bool) -> Iterator[Finding]:
    state = standing(live, with_budgets=False)
    if live.threshold is None:
        yield "warning", state, f"{_CALIBRATE}; or raise `max_error`"
    else:
        yield "ok" if live.threshold < 1 else "warning", state, ""
    for budget in live.budgets:
        is_said = budget.state == "unchecked" and (budget.answer or not is_audited)
        if not is_said and (budget.answer or live.threshold is not None):
            level, fix = _BUDGET_FINDINGS[budget.state]
            yield level, budget_in_words(budget), fix


def _model(live: Calibrations, model: Calibration, now: float) -> Finding | None:
    subject = f"the curve of {model.model!r} in domain {live.domain!r}"
    left_s = model.epoch + live.policy.stale_after_s - now
    if model.drifted:
        return "problem", f"{subject} has drifted", f"check what changed in the model; {_CALIBRATE}"
    if left_s <= 0:
        return "problem", f"{subject} went stale {-left_s / DAY_S:.1f} days ago", _CALIBRATE
    if left_s < min(_WARN_BEFORE_STALE_S, live.policy.stale_after_s / 2):
        return "warning", f"{subject} goes stale in {left_s / 3600:.0f} hours", _CALIBRATE
    return None
