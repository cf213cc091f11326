import msgspec
import pytest

from tests.support.chat_server import completion
from votary.messages import Task
from votary_agents import Abstain
from votary_agents.llm.completions import Completion, read_answer, read_stated_confidence

LETTERS = {"A": "refund", "B": "other"}


def read(content, labels=LETTERS, numeric=False, **reply):
    choice = msgspec.convert(completion(content, **reply), Completion).choices[0]
    return read_answer(choice, labels, Task(task="t", kind="number" if numeric else None)).answer


@pytest.mark.parametrize(
    "content",
    [
        "B",
        " b.\n",
        "**B**",
        "(B)",
        "B. other",
        "B) Other.",
        "**Answer:** B",
        "The answer is B.",
        "Answer:\nB",
        "A refund is not wanted.\nB",
        "B\nA refund is not wanted.",
        "<think>A? The answer is A. No.</think>\n\nB",
        "Surely A.</think>B",
        "Answer: A\nWait, no.\nFinal answer: B",
        "Answer: B, Confidence: 0.9",
        "other",
    ],
)
def test_an_answer_is_found_however_it_is_dressed(content):
    assert read(content) == "other"


@pytest.mark.parametrize(
    "content",
    [
        "",
        None,
        "A refund is not wanted",
        "A. refund\nB. other",
        "A or B",
        "C",
        "A. other",
        "A refund",
    ],
)
def test_text_with_no_single_answer_is_never_guessed_at(content):
    with pytest.raises(Abstain, match=r"^unparseable"):
        read(content)


def test_a_letter_beats_an_option_that_looks_like_one():
    assert read("A", {"A": "B", "B": "A"}) == "B"


@pytest.mark.parametrize(
    ("content", "reply", "reason"),
    [
        (None, {"refusal": "I cannot help."}, "refusal: I cannot help."),
        ("A", {"finish_reason": "content_filter"}, "filtered"),
        ("Let me weigh\nA", {"finish_reason": "length"}, "truncated"),
        (None, {"finish_reason": "length"}, "truncated"),
        ("<think>It may be\nA", {}, "truncated"),
    ],
)
def test_each_way_to_fail_has_its_own_reason(content, reply, reason):
    with pytest.raises(Abstain, match=f"^{reason}"):
        read(content, **reply)


def test_a_reply_cut_short_counts_only_if_it_is_one_whole_label():
    assert read("A", finish_reason="length") == "refund"
    for content, labels in [("12", {}), ("1", {"1": 1, "10": 10}), ("no", {"nothing": "nothing"})]:
        with pytest.raises(Abstain, match=r"^truncated"):
            read(content, labels, finish_reason="length")


def test_options_that_differ_only_in_punctuation_stay_apart():
    assert read(".5", {"5": 5, ".5": 0.5}) == 0.5
    assert read("C++", {"C": "C", "C++": "C++"}) == "C++"


def test_an_open_answer_keeps_its_own_punctuation():
    assert read("**Answer:** f(x).", {}) == "f(x)"
    assert read("-.5", {}, numeric=True) == "-.5"
    with pytest.raises(Abstain, match=r"^unparseable"):
        read("about 12", {}, numeric=True)


@pytest.mark.parametrize("stated", ["0.85", "85%", "85 %", "**.85**", "0.85."])
def test_a_stated_confidence_is_a_fraction_or_a_percentage(stated):
    assert read_stated_confidence(f"Answer: A\nConfidence: {stated}") == 0.85


@pytest.mark.parametrize("stated", ["high", "85", "-0.2", "1/10", "0,85", "1e-3", "120%"])
def test_any_other_stated_confidence_is_not_guessed_at(stated):
    with pytest.raises(Abstain, match=r"^unparseable"):
        read_stated_confidence(f"Answer: A\nConfidence: {stated}")


def test_a_remark_about_the_answer_is_not_taken_for_it():
    assert read("Answer: Paris\nThe answer is well known.", {}) == "Paris"
