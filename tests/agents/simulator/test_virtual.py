import pytest

from tests.support.simulation import script_of, simulated
from votary.messages import Verdict, decode, encode
from votary_agents.simulator.scoreboard import total
from votary_agents.simulator.virtual import play_virtually

PANEL = """
tasks = 300
history = 300
days = 1
models.a = {accuracy = 0.9}
models.b = {accuracy = 0.85}
models.c = {accuracy = 0.85}
"""


def log_of(script, **options):
    entries = []
    play_virtually(script, record=entries.append, **options)
    return entries


def test_the_batch_size_changes_no_byte():
    text = PANEL + "network = {repeat_rate = 0.1, reorder_rate = 0.2}\nreviewers.delay_s = 5"
    # Ten tasks a second, so that batches are large, and refits fall inside them.
    script = script_of(text, days=60 / 86400, tasks=600, history=60)
    logs = [encode(log_of(script, batch_size=size)) for size in (1, 7, 1000)]
    assert logs[0] == logs[1] == logs[2]
    assert logs[0].count(b'"type":"weights"') > 2


def test_repeats_and_reordering_change_no_vote_that_counts():
    def votes(text):
        return {o.task: [(v.agent, v.answer) for v in o.votes] for o in simulated(text)[1]}

    assert votes(PANEL + "network = {repeat_rate = 0.5, reorder_rate = 0.5}") == votes(PANEL)


@pytest.mark.parametrize("setting", ["offline = true", "latency_s = 200_000"])
def test_cases_close_at_their_deadline_without_a_model_that_is_down(setting):
    board, outcomes = simulated(PANEL + f"[[changes]]\nday = 0.5\nmodels.c.{setting}")
    assert [each.missing for each in outcomes] == [()] * 150 + [("c",)] * 150
    assert {each.closed_at - each.asked_at for each in outcomes[150:]} == {30}
    assert bool(board.rejects["late"]) == ("latency" in setting)


def test_an_agent_that_cites_no_curve_is_never_trusted():
    board, outcomes = simulated(PANEL + "models.d.cites_calibration = false", tasks=40)
    assert total(board.windows).decided == 0
    assert all("unknown" in each.reasons for each in outcomes)


def test_a_second_opinion_comes_from_another_reviewer():
    text = PANEL + "policy = {second_opinion = true, audit_rate = 1}\nreviewers.mistake_rate = 0.2"
    messages = [decode(entry.value) for entry in log_of(script_of(text, tasks=100))]
    verdicts = [(each.task, each.reviewer) for each in messages if isinstance(each, Verdict)]
    assert len(set(verdicts)) == len(verdicts)
    assert {reviewer for _, reviewer in verdicts} >= {"reviewer-1", "reviewer-2"}
