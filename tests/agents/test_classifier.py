import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from votary.errors import InputError
from votary.messages import Task
from votary_agents import classifier_agent
from votary_agents.voter import Voter


async def test_a_text_pipeline_votes_for_its_likeliest_class():
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB())
    pipeline.fit(["money back", "hello there"], ["refund", "other"])
    vote = await Voter(classifier_agent("a", pipeline)).vote(Task(task="t", question="my money"))
    assert (vote.answer, vote.confidence) == ("refund", pytest.approx(2 / 3))


async def test_features_make_the_row_and_numpy_classes_become_plain_answers():
    model = MultinomialNB().fit([[5, 0], [0, 5]], [7, 9])
    made = classifier_agent("a", model, features=lambda task: [0, len(task.question)])
    vote = await Voter(made).vote(Task(task="t", question="abc", options=(7, 9)))
    assert (vote.answer, type(vote.answer)) == (9, int)


def test_a_classifier_that_is_not_fitted_is_refused_at_once():
    with pytest.raises(InputError, match="MultinomialNB has no `classes_`"):
        classifier_agent("a", MultinomialNB())
