from hypothesis import given
from hypothesis import strategies as st

from tests.support.builders import vote, weights
from votary.cli.senders import _sender_of, _turns
from votary.messages import Task, Verdict, Vote

LIVE = weights()
TASKS = st.sampled_from("123")
MESSAGES = st.one_of(
    st.builds(lambda task, agent: vote(LIVE, task, agent, 1), TASKS, st.sampled_from("ab")),
    st.builds(lambda task: Task(task=task), TASKS),
    st.builds(lambda task: Verdict(task=task, answer=1), TASKS),
    st.builds(lambda version: weights(version=version), st.integers(1, 9)),
)


@given(st.lists(MESSAGES, max_size=25))
def test_grouping_by_sender_swaps_only_the_tasks_and_votes_of_different_tasks(messages):
    turns = list(_turns(messages))
    place = {id(each): n for n, each in enumerate(m for _, batch in turns for m in batch)}

    assert len(place) == len(messages)
    assert all(_sender_of(each) == sender for sender, batch in turns for each in batch)
    for number, earlier in enumerate(messages):
        for later in messages[number + 1 :]:
            if place[id(later)] < place[id(earlier)]:
                assert {type(earlier), type(later)} <= {Task, Vote}
                assert earlier.task != later.task


def test_a_regular_file_takes_one_batch_for_each_sender():
    messages = [vote(LIVE, str(task), agent, 1) for task in range(100) for agent in "abc"]
    assert len(list(_turns(messages))) == 3
