"""What must hold after any faults. Each invariant yields its violations."""

from collections.abc import Callable, Iterator
from itertools import zip_longest

from benchmarks.chaos.evidence import Evidence


def one_outcome_per_task(evidence: Evidence) -> Iterator[str]:
    outcomes = evidence.published.outcomes
    for task in sorted(evidence.sent.tasks | outcomes.keys()):
        if task not in evidence.sent.tasks:
            yield f"{task} has an outcome and was never sent"
        elif outcomes[task] != 1:
            yield f"{task} has {outcomes[task]} outcomes"


def every_vote_counted_or_rejected(evidence: Evidence) -> Iterator[str]:
    published = evidence.published
    for serial in sorted(evidence.sent.votes - published.counted - published.rejected):
        yield f"vote {serial} is in no outcome and no reject"


def live_output_equals_replay(evidence: Evidence) -> Iterator[str]:
    """Byte for byte and in order, on each partition of every topic that the fold writes."""
    live, replayed = evidence.published.streams, evidence.replayed
    for place in sorted(live.keys() | replayed.keys()):
        pairs = zip_longest(live.get(place, ()), replayed.get(place, ()), fillvalue=("nothing",))
        for index, (seen, expected) in enumerate(pairs):
            if seen != expected:
                yield (
                    f"{place[0]} partition {place[1]} first differs at record {index}: "
                    f"live has {seen[0]}, the replay has {expected[0]}"
                )
                break


def ledger_holds_everything_once(evidence: Evidence) -> Iterator[str]:
    if (learned := evidence.learned) is None:
        return
    sent, closed = evidence.sent, evidence.published.outcomes
    for task in sorted(learned.outcomes.keys() | closed.keys()):
        if learned.outcomes[task] != (task in closed):
            yield f"the ledger has {learned.outcomes[task]} outcomes of {task}"
    for task in sorted(learned.verdicts.keys() | sent.verdicts | sent.acknowledged.keys()):
        sure = (task in sent.verdicts) + sent.acknowledged[task]
        if not sure <= learned.verdicts[task] <= sure + sent.doubtful[task]:
            yield f"the ledger has {learned.verdicts[task]} verdicts of {task}, not {sure}"
    yield from learned.discrepancies


def every_decision_is_answered(evidence: Evidence) -> Iterator[str]:
    if evidence.learned is not None:
        for task in sorted(evidence.published.decided - evidence.learned.answered):
            yield f"{task} has nothing on `answers`"


def other_replicas_keep_answering(evidence: Evidence) -> Iterator[str]:
    yield from evidence.served.unanswered


def the_feed_resumes_with_no_gap(evidence: Evidence) -> Iterator[str]:
    yield from evidence.served.gaps


def processes_end_only_when_told(evidence: Evidence) -> Iterator[str]:
    """None gives up, and each obeys SIGTERM in bounded time."""
    yield from evidence.bad_exits


def work_resumes_after_faults(evidence: Evidence) -> Iterator[str]:
    """By itself: a later fault could cure a stall, and so hide it from the other invariants."""
    yield from evidence.stalls


INVARIANTS: tuple[Callable[[Evidence], Iterator[str]], ...] = (
    one_outcome_per_task,
    every_vote_counted_or_rejected,
    live_output_equals_replay,
    ledger_holds_everything_once,
    every_decision_is_answered,
    other_replicas_keep_answering,
    the_feed_resumes_with_no_gap,
    processes_end_only_when_told,
    work_resumes_after_faults,
)


def violations(evidence: Evidence) -> dict[str, list[str]]:
    return {invariant.__name__: list(invariant(evidence)) for invariant in INVARIANTS}
