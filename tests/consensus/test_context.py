import pytest
from msgspec.structs import replace

from tests.support.builders import vote, weights
from tests.support.folding import Log
from votary.messages import FinalAnswer, Task, encode

VERSION = replace(weights(), audit_rate=1.0)
CONTEXT = {"metadata": {"customer": 7, "vip": True}, "images": ("https://example.com/a.png",)}


def run(**context):
    votes = (vote(VERSION, "t", agent, "x") for agent in "abc")
    return Log(VERSION).send(Task(task="t", **context), *votes)


def test_context_reaches_the_agents_the_outcome_and_the_audit_and_changes_nothing_else():
    outputs = run(**CONTEXT)
    assert [{name: getattr(each, name) for name in CONTEXT} for each in outputs] == [CONTEXT] * 3
    assert [replace(each, metadata=None, images=()) for each in outputs] == run()


def test_messages_without_context_do_not_mention_it():
    written = list(map(encode, run(metadata={})))
    assert not any(b"metadata" in each or b"images" in each for each in written)
    assert all(b'"v":1' in each for each in written[1:])
    answer = FinalAnswer(task="t", domain="d", answer="x", source="engine", revision=1, at=1.0)
    assert encode(answer) == (
        b'{"type":"answer","v":1,"task":"t","domain":"d","answer":"x","source":"engine",'
        b'"revision":1,"at":1.0,"claims":[]}'
    )


def test_other_images_are_another_question_and_other_metadata_is_a_retry():
    log = Log(VERSION, Task(task="t", **CONTEXT))
    assert log.send(Task(task="t", images=CONTEXT["images"], metadata={"try": 2})) == []
    [reject] = log.send(Task(task="t", images=("https://example.com/b.png",)))
    assert reject.cause == "conflicting"


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("metadata", {"a": {"b": 1}}),
        ("metadata", {"a": float("nan")}),
        ("metadata", {"a": "x" * 513}),
        ("metadata", dict.fromkeys(map(str, range(17)), 1)),
        ("images", ("javascript:alert(1)",)),
        ("images", ("scans/1.png",)),
        ("images", ("https://example.com/a.png",) * 17),
    ],
)
def test_context_past_its_limits_is_refused_by_name(field, value):
    [reject] = Log(VERSION).send(Task(task="t", **{field: value}))
    assert reject.cause == "malformed"
    assert f"$.{field}" in reject.detail
