"""The example's loop, with the smallest of its models. `make llm-panel` runs all three."""

import pytest

from examples.llm_panel import __main__ as command
from examples.llm_panel import set_up
from examples.llm_panel.panel import Result, ask_all, served_agent
from examples.llm_panel.words import OPTIONS, labelled_words
from votary import Engine
from votary.messages import Policy, Review, Task, Verdict, Vote

# Alone, this model is wrong about once in four, and each word costs half a second.
WORDS, MAX_ERROR = 32, 0.5


def judged_again(results):
    """The same votes in a seeded engine: a service's audits and the timing of its fits vary."""
    engine = Engine(Policy(max_error=MAX_ERROR, panel=("smol",), options=OPTIONS), start=1.8e9)
    for result in results:
        task, (cast,) = result.outcome.task, result.outcome.votes
        said = {name: getattr(cast, name) for name in ("agent", "model", "answer", "confidence")}
        again = Result(engine.decide(Task(task=task), [Vote(task=task, **said)]), result.truth)
        if again.needs_person:
            engine.submit(Verdict(task=task, answer=result.truth))
        yield again


async def test_a_real_model_goes_from_no_calibration_to_deciding(llama, service, capsys):
    panel = [served_agent("smol", llama)]
    live = await ask_all(panel, service.url, labelled_words(seed=0)[:WORDS], MAX_ERROR)
    assert isinstance(live[0].outcome, Review)
    assert live[0].outcome.votes[0].status == "unknown"
    assert sum(each.outcome.votes[0].answer == each.truth for each in live) > WORDS / 2

    results = list(judged_again(live))
    statuses = [each.outcome.votes[0].status for each in results]
    assert statuses[0] == "unknown"
    assert "calibrated" in statuses
    assert sum(each.is_decided for each in results) >= 10
    assert command._report(results, MAX_ERROR)
    assert not command._report(results[:1], MAX_ERROR)
    assert "Nothing was decided" in capsys.readouterr().out


def test_without_llama_cpp_or_a_way_to_get_it_the_example_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(set_up.MissingError, match="put its `llama-server` on PATH"):
        set_up.find_llama_server(tmp_path)
