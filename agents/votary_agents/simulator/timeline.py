"""A scenario's changes, resolved into phases in which every setting is fixed."""

from dataclasses import dataclass
from math import ceil
from typing import Any, TypeVar

import msgspec
from pydantic import BaseModel

from votary.errors import InputError
from votary.files.policy import policy_from
from votary.messages import Policy
from votary.messages.policy import DAY_S
from votary_agents.simulator.scenario import Change, Model, Network, Reviewers, Scenario, Truth

_TableT = TypeVar("_TableT", bound=BaseModel)
# The models' roles and the scenario's options decide these.
_DERIVED = ("panel", "trial", "reviewer", "options", "kind")


@dataclass(frozen=True)
class Phase:
    """What holds from `start_s`, counted from the start of the run."""

    start_s: int
    models: dict[str, Model]
    reviewers: Reviewers
    network: Network
    truth: Truth
    policy: Policy


def seconds_of(day: float) -> int:
    return ceil(round(day * DAY_S, 3))


def phases_of(
    scenario: Scenario, place: str, policy: Policy | None = None, max_error: float | None = None
) -> list[Phase]:
    """`policy` replaces the scenario's own, and `max_error` overrides both and every change."""
    _check_changes(scenario, place)
    base = scenario.policy if policy is None else _settings_of(policy, scenario)
    days = {0.0} | {change.day for change in scenario.changes}
    days |= {change.until_day for change in scenario.changes if change.until_day is not None}
    phases = []
    for day in sorted(day for day in days if day < scenario.days):
        models, reviewers, network = dict(scenario.models), scenario.reviewers, scenario.network
        truth, settings = scenario.truth, dict(base)
        for change in sorted(scenario.changes, key=lambda change: change.day):
            if change.day <= day and (change.until_day is None or day < change.until_day):
                for name, model in change.models.items():
                    models[name] = _changed(models[name], model)
                reviewers = _changed(reviewers, change.reviewers)
                network = _changed(network, change.network)
                truth = _changed(truth, change.truth)
                settings |= change.policy
        if max_error is not None:
            settings["max_error"] = max_error
        where = f"{place}, from day {day:g}" if day else place
        _check_models(models, where)
        derived = {
            "panel": _agents(models, "panel"),
            "trial": _agents(models, "trial"),
            "reviewer": next(iter(_agents(models, "reviewer")), None),
            "options": scenario.options,
        }
        chosen = policy_from(derived | settings, f"{where}, [policy]")
        phases.append(Phase(seconds_of(day), models, reviewers, network, truth, chosen))
    return phases


def describe(change: Change) -> str:
    """The change's note, or else its settings."""
    tables: dict[str, dict[str, Any]] = {
        name: model.model_dump(exclude_unset=True) for name, model in change.models.items()
    }
    tables["reviewers"] = change.reviewers.model_dump(exclude_unset=True)
    tables["network"] = change.network.model_dump(exclude_unset=True)
    tables["truth"] = change.truth.model_dump(exclude_unset=True)
    tables["policy"] = change.policy
    return change.note or ", ".join(
        f"{name}.{key} = {value}" for name, table in tables.items() for key, value in table.items()
    )


def _changed(table: _TableT, change: _TableT) -> _TableT:
    return table.model_copy(update=change.model_dump(exclude_unset=True))


def _agents(models: dict[str, Model], role: str) -> list[str]:
    return [
        agent for name, each in models.items() if each.role == role for agent in each.agents(name)
    ]


def _settings_of(policy: Policy, scenario: Scenario) -> dict[str, Any]:
    """A policy file may name its own panel, but only from the scenario's agents."""
    agents = [agent for name, model in scenario.models.items() for agent in model.agents(name)]
    named = (*policy.panel, *policy.trial, *filter(None, [policy.reviewer]))
    for stranger in (each for each in named if each not in agents):
        raise InputError(
            f"--policy names the agent {stranger!r}, but the scenario has {', '.join(agents)}"
        )
    settings = msgspec.structs.asdict(policy)
    kept = ("panel", "trial", "reviewer") if policy.panel else ()
    return {key: value for key, value in settings.items() if key not in _DERIVED or key in kept}


def _check_changes(scenario: Scenario, place: str) -> None:
    _check_policy(scenario.policy, place, "policy")
    for number, change in enumerate(scenario.changes, start=1):
        key = f"changes[{number}]"
        _check_policy(change.policy, place, f"{key}.policy")
        if change.day >= scenario.days:
            raise InputError(
                f"{place}: `{key}.day` is past the end, for `days` is {scenario.days:g}"
            )
        if change.until_day is not None and change.until_day <= change.day:
            raise InputError(f"{place}: `{key}.until_day` must be later than `day`")
        for name in sorted(change.models.keys() - scenario.models.keys()):
            raise InputError(
                f"{place}: `{key}.models.{name}` is not one of the models:"
                f" {', '.join(scenario.models)}"
            )


def _check_policy(settings: dict[str, Any], place: str, key: str) -> None:
    for name in (each for each in _DERIVED if each in settings):
        raise InputError(
            f"{place}: `{key}.{name}` cannot be set here; it follows from each model's `role`"
            " and from `options`"
        )


def _check_models(models: dict[str, Model], place: str) -> None:
    agents = [agent for name, model in models.items() for agent in model.agents(name)]
    for agent in (each for each in agents if agents.count(each) > 1):
        raise InputError(f"{place}: `models.{agent}` has the name of another model's copy")
    if not _agents(models, "panel"):
        raise InputError(f'{place}: no model has `role = "panel"`')
    if len(_agents(models, "reviewer")) > 1:
        raise InputError(f'{place}: only one agent may have `role = "reviewer"`')
    for name, model in models.items():
        if model.accuracy + model.hallucination_rate > 1:
            raise InputError(
                f"{place}: `models.{name}.accuracy` and `hallucination_rate` add up to more than 1"
            )
