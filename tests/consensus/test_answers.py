import pytest
from aiokafka.partitioner import DefaultPartitioner
from hypothesis import given
from hypothesis import strategies as st

from votary.consensus.partitioning import partition_for
from votary.messages.answers import normalise


@pytest.mark.parametrize(
    "spellings",
    [
        (1, "1", "1.0", 1.0, " +1. ", "1e0", "１"),
        (True, "True", "TRUE"),
        (0, "-0.0", 0.0),
        (-0.5, "-.50", "−0.5"),
        (1e21, "1000000000000000000000"),
        ("Café  au\tlait", "cafe\u0301 AU\u00a0lait"),
        ("Straße", "STRASSE"),
    ],
)
def test_spellings_of_one_answer_agree(spellings):
    assert len({normalise(each) for each in spellings}) == 1


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (1, True),
        ("NA", ""),
        ("None", ""),
        ("10²", "102"),
        ("100", "1"),
        ("1,000", "1"),
        ("12345678901234567890123456789012345", "12345678901234567890123456789012346"),
    ],
)
def test_different_answers_stay_apart(first, second):
    assert normalise(first) != normalise(second)


@given(st.text() | st.integers() | st.floats(allow_nan=False, allow_infinity=False))
def test_a_key_is_its_own_key(answer):
    assert normalise(normalise(answer)) == normalise(answer)


@given(st.text(min_size=1), st.integers(1, 64))
def test_tasks_belong_where_kafkas_partitioner_puts_them(task, partitions):
    every = list(range(partitions))
    assert partition_for(task, partitions) == DefaultPartitioner()(task.encode(), every, every)
