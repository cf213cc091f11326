"""A run's summary, for the terminal and for the HTML report."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import groupby

from votary.consensus.statements import REASONS_IN_WORDS
from votary.messages.outcomes import Reason
from votary.report.answers import answers_section
from votary.report.budgets import balance_in_words, budget_in_words, limit_in_words
from votary.report.document import Document, Grid, Part, Section, counted, share
from votary.report.spending import agreement_in_words, spend_in_words
from votary_agents.simulator import charts
from votary_agents.simulator.scenario import Change
from votary_agents.simulator.scoreboard import (
    METHODS,
    BudgetMove,
    Notice,
    Scoreboard,
    mean_weight,
    total,
)
from votary_agents.simulator.timeline import describe

_STRETCHES = 5


def summarise(name: str, board: Scoreboard) -> Document:
    scenario, ours = board.script.scenario, total(board.windows)
    policy = board.script.phases[-1].policy
    size = (
        f"{counted(scenario.tasks, 'task')} over {scenario.days:g} simulated days, after"
        f" {scenario.history:,} labelled ones; seed {board.script.seed}."
    )
    tiles = [
        (share(ours.automation), "decided automatically"),
        (share(ours.error), f"wrong; the target is {share(policy.max_error)}"),
        (f"{ours.checks:,}", "checks by people"),
        (f"{ours.cost(scenario.wrong_cost) / ours.tasks:.2f}", "cost a task, in reviews"),
    ]
    overview = [text for text in (scenario.description, size) if text]
    sections = [
        Section("Result", [*overview, *_comparison(board)]),
        Section("What happened", list(_story(board))),
        *answers_section(board.confusion, policy, "Every task is counted, by its true answer."),
        Section("Over time", [_stretches(board), *charts.over_time(board)]),
        Section("Models", [_models(board), partial(charts.weights, board)]),
        Section("Why people were asked", list(_reasons(board)), page_only=True),
    ]
    subtitle = "Simulated models and reviewers, against the real engine."
    return Document(name, subtitle, tiles, sections)


def _comparison(board: Scoreboard) -> Iterator[Part]:
    price = board.script.scenario.wrong_cost
    rows = []
    for method in METHODS:
        score = total(board.windows, method)
        figures = (share(score.automation), f"{score.wrong:,}", share(score.error))
        rows.append((method, *figures, f"{score.checks:,}", f"{score.cost(price):,.0f}"))
    yield Grid(("Method", "Decided", "Wrong", "Error", "Human checks", "Cost"), rows)
    ours, target = total(board.windows), board.script.phases[-1].policy.max_error
    if not ours.decided:
        verdict = "Votary decided nothing"
    elif any(phase.policy.max_error != target for phase in board.script.phases):
        verdict = "Votary's target changed during the run, so see its error over time"
    else:
        side = "over" if ours.error > target else "within"
        verdict = f"Votary's error was {side} its target of {share(target)}"
    yield f"{verdict}. A check by a person costs 1, and a wrong decision {price:g}."
    policy = board.script.phases[-1].policy
    if policy.reviewer is not None:
        yield f"{agreement_in_words(policy.reviewer)} The figures here are by the true answers."
    if board.totals.spend:
        yield " ".join(spend_in_words(board.totals, policy))
    if board.calibrations and (rounds := board.calibrations.rounds):
        yield f"At the end it asked {'; then '.join(map(', '.join, rounds))}."
    for record in board.confusion.records(board.script.phases[-1].policy):
        if record.is_over:
            yield f"It was over a limit for the answer {record.answer!r}, as shown below."
    if board.complaints:
        yield f"Wrong decisions drew {counted(board.complaints, 'complaint')}, which cost nothing."
    last = board.calibrations
    if last is not None and last.threshold is None and last.labels_needed:
        yield f"At the end it needed about {counted(last.labels_needed, 'more label')} to decide."


def _story(board: Scoreboard) -> Iterator[Part]:
    changes = sorted(board.script.scenario.changes, key=lambda change: change.day)
    lines = [(change.day, "scenario", describe(change)) for change in changes]
    lines += [
        (change.until_day, "scenario", f"Over: {describe(change)}")
        for change in changes
        if change.until_day is not None and change.until_day < board.script.scenario.days
    ]
    first_alarms: dict[Notice, Change] = {}
    for change in changes:
        if alarm := first_alarm(board, change):
            first_alarms[alarm] = change
    # Models that share a fate at one moment share a line.
    for _, group in groupby(board.events, key=lambda event: event._replace(model="")):
        events = list(group)
        text = _in_words(events[0]._replace(model=", ".join(each.model for each in events)))
        for event in [each for each in events if each in first_alarms][:1]:
            text += _delay(board, first_alarms[event].day, event.day)
        lines.append((events[0].day, "Votary", text))
    lines += [(day, "Votary", text) for day, text in budget_story(board.budget_moves)]
    lines.sort(key=lambda line: line[0])
    if lines:
        rows = [(f"{day:.2f}", who, text) for day, who, text in lines]
        yield Grid(("Day", "Who", "What"), rows, (1, 2))
    else:
        yield "Nothing changed, and Votary raised no alarm."
    for budget in board.calibrations.budgets if board.calibrations else ():
        if budget.state != "not_certified" or budget.answer is not None:
            yield f"At the end: {budget_in_words(budget)}"


def budget_story(moves: list[BudgetMove]) -> Iterator[tuple[float, str]]:
    """A spell of stops and starts is told by its first and its last."""
    for limit in dict.fromkeys(limit_in_words(move.budget) for move in moves):
        own = (move for move in moves if limit_in_words(move.budget) == limit)
        for is_spell, group in groupby(own, key=lambda move: move.kind in ("stopped", "resumed")):
            first, *later = group
            text = _move_in_words(first)
            if is_spell and len(later) > 2:
                stops = counted(sum(move.kind == "stopped" for move in later), "more time")
                text += f" Decisions resume and stop {stops} by day {later[-1].day:.2f}."
                later = later[-1:]
            yield first.day, text
            yield from ((move.day, _move_in_words(move)) for move in later)


def _move_in_words(move: BudgetMove) -> str:
    budget = move.budget
    withheld = f"{budget.withheld:.0%} more of the tasks go to review"
    effect = {
        "tightened": f"tightens, and {withheld}",
        "stopped": "stops decisions",
        "resumed": f"lets decisions resume, though {withheld}",
        "eased": "eases, and withholds next to nothing",
    }[move.kind]
    return f"The budget for {limit_in_words(budget)} {effect}. It is {balance_in_words(budget)}."


def first_alarm(board: Scoreboard, change: Change) -> Notice | None:
    """The first alarm after a change to models that is about one of them, or about them all."""
    for event in board.events:
        if event.day >= change.day and (change.models or change.truth.fooled_rate):
            if event.kind in ("drifted", "unknown") and event.model in change.models:
                return event
            if event.kind == "suspended" and not any(
                other.day == event.day and other.kind == "drifted" for other in board.events
            ):
                return event
    return None


def _delay(board: Scoreboard, changed_day: float, noticed_day: float) -> str:
    scenario = board.script.scenario
    tasks = (noticed_day - changed_day) * scenario.tasks / scenario.days
    if tasks < 1:
        return " Noticed at once."
    wrong = board.wrong_before(noticed_day) - board.wrong_before(changed_day)
    return f" Noticed {counted(tasks, 'task')} and {counted(wrong, 'wrong decision')} later."


def _in_words(event: Notice) -> str:
    if event.kind == "certified":
        return f"Certifies a threshold {event.detail}, and decides."
    if event.kind == "suspended":
        return "Stops deciding until a threshold is certified again."
    if event.kind == "calibrated":
        return f"New curve for {event.model}, from {event.detail}."
    return f"{event.kind.capitalize()}: {event.model} ({event.detail.rstrip('.')})."


def _stretches(board: Scoreboard) -> Grid:
    count = min(_STRETCHES, len(board.windows))
    edges = [round(index * len(board.windows) / count) for index in range(count + 1)]
    rows = []
    for index in range(count):
        windows = board.windows[edges[index] : edges[index + 1]]
        ours = total(windows)
        errors = (share(total(windows, method).error) for method in METHODS)
        days = f"{windows[0].start_day:.1f} to {windows[-1].end_day:.1f}"
        rows.append((days, share(ours.automation), f"{ours.checks:,}", *errors))
    header = ("Days", "Decided", "Human checks", "Error", "Majority's", "Stated confidence's")
    return Grid(header, rows)


def _models(board: Scoreboard) -> Grid:
    part = max(1, len(board.windows) // _STRETCHES)
    first, last = board.script.phases[0].models, board.script.phases[-1].models
    rows = []
    for name in first:
        stretches = (board.windows[:part], board.windows[-part:])
        weights = [f"{mean_weight(each, name):.2f}".replace("nan", "–") for each in stretches]
        rows.append((name, share(first[name].accuracy), share(last[name].accuracy), *weights))
    return Grid(("Model", "Accuracy at first", "At the end", "Weight at first", "At the end"), rows)


def _reasons(board: Scoreboard) -> Iterator[Part]:
    reasons: Counter[Reason] = sum((window.reasons for window in board.windows), Counter())
    rows = [(reason, REASONS_IN_WORDS[reason], f"{n:,}") for reason, n in reasons.most_common()]
    if rows:
        yield Grid(("Reason", "Meaning", "Reviews"), rows, (0, 1))
    ours = total(board.windows)
    extra = ours.checks - (ours.tasks - ours.decided)
    yield f"Audits of decisions and second opinions took {counted(extra, 'more check')}."
    if board.rejects:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in board.rejects.most_common())
        yield f"Messages rejected: {causes}."
