import math

import msgspec
import pytest

from tests.support.chat_server import completion, token
from votary_agents import Abstain
from votary_agents.llm.completions import Completion, ServerError, Token, read_answer
from votary_agents.llm.logprobs import option_chances, weigh

LETTERS = {"A": "refund", "B": "other"}


def weighed(content, tokens, labels=LETTERS):
    choice = msgspec.convert(completion(content, tokens), Completion).choices[0]
    return weigh(choice, read_answer(choice, labels), labels)


def test_an_options_spellings_add_up():
    listed = msgspec.convert(token("B", ("B", 0.9), ("A", 0.01), (" A", 0.001)), Token)
    assert option_chances(listed.top_logprobs, LETTERS)["A"] == pytest.approx(0.011)


def test_the_confidence_is_the_likeliest_options_share_of_all_options():
    tokens = [token("A", ("A", 0.3), ("B", 0.25), (" B", 0.2), ("The", 0.2))]
    assert weighed("A", tokens) == ("other", pytest.approx(0.6))


def test_an_option_that_is_not_listed_is_small_and_not_zero():
    _, confidence = weighed("A", [token("A", ("A", 0.98), ("The", 0.001))])
    assert 0.999 < confidence < 1
    assert weighed("A", [token("A", ("A", 1.0))])[1] < 1


def test_no_option_among_the_alternatives_is_an_abstention():
    with pytest.raises(Abstain, match="no option is among"):
        weighed("A", [token("A", ("The", 0.6), ("Sorry", 0.3))])


def test_the_sentinel_is_not_a_measurement():
    tokens = [token("A", ("The", 0.6), ("A", 0.3))]
    tokens[0]["top_logprobs"][1]["logprob"] = -9999.0
    with pytest.raises(Abstain, match="no option is among"):
        weighed("A", tokens)


@pytest.mark.parametrize("content", ["<think>A</think>\nA", "A"])
def test_the_final_answers_token_is_used_whether_or_not_the_text_shows_the_thinking(content):
    tokens = [
        *(token("<think>"), token("A", ("A", 0.99), ("B", 0.01)), token("</think>"), token("\n")),
        *(token("A", ("A", 0.6), ("B", 0.4)), token("<|END_ANSWER|>")),
    ]
    assert weighed(content, tokens) == ("refund", pytest.approx(0.6))


def test_a_letter_in_plain_reasoning_is_passed_over():
    tokens = [token("A", ("A", 0.99)), token(" café.\n"), token("Answer"), token(":")]
    tokens.append(token(" A", (" A", 0.7), (" B", 0.3)))
    assert weighed("A café.\nAnswer: A", tokens) == ("refund", pytest.approx(0.7))


def test_options_written_out_are_told_apart_by_their_first_token():
    labels = {each: each for each in ("negative", "neutral")}
    tokens = [
        token("neg", ("neg", 0.5), (" Neg", 0.1), ("ne", 0.2), ("neutral", 0.2)),
        token("ative"),
    ]
    assert weighed("negative", tokens, labels) == ("negative", pytest.approx(0.75))
    with pytest.raises(Abstain, match="does not tell the options apart"):
        weighed("negative", [token("ne"), token("gative")], labels)


def test_an_open_answers_confidence_covers_all_its_tokens_and_no_others():
    tokens = [token("Answer:", ("Answer:", 0.1)), token(" 4", (" 4", 0.5)), token("2", ("2", 0.8))]
    tokens.append(token(".", (".", 0.1)))
    assert weighed("Answer: 42.", tokens, {}) == ("42", pytest.approx(0.4))


@pytest.mark.parametrize("logprob", [12.5, math.nan, math.inf, -math.inf])
def test_logits_and_non_finite_values_are_refused(logprob):
    tokens = [token("A", ("A", 0.9), ("B", 0.1))]
    tokens[0]["top_logprobs"][1]["logprob"] = logprob
    with pytest.raises(ServerError, match="not a log-probability"):
        weighed("A", tokens)


def test_the_start_of_a_word_is_not_taken_for_another_options_letter():
    with pytest.raises(Abstain, match="does not tell the options apart"):
        weighed("billing", [token("b"), token("illing")], {"A": "billing", "B": "other"})


def test_a_logprob_that_was_rounded_past_zero_is_certainty():
    assert weighed("7", [token("7", ("7", 1.000001))], {}) == ("7", 1)


@pytest.mark.parametrize("mark", ["▁", "Ġ"])
@pytest.mark.parametrize("has_bytes", [True, False])
def test_a_tokenizers_space_mark_is_a_space(mark, has_bytes):
    tokens = [token(f"{mark}Answer"), token(":")]
    tokens.append(token(f"{mark}B", (f"{mark}B", 0.5), ("B", 0.1), (f"{mark}A", 0.2)))
    for each in tokens:
        each["bytes"] = each["bytes"] if has_bytes else None
    assert weighed("Answer: B", tokens) == ("other", pytest.approx(0.75))


def test_the_token_inside_a_box_is_the_answers():
    tokens = [token("\\boxed"), token("{B", ("{B", 0.7), ("{A", 0.3)), token("}")]
    assert weighed("\\boxed{B}", tokens) == ("other", pytest.approx(0.7))
