from msgspec.structs import replace

from tests.support.builders import weights
from votary.consensus.fusion import Fusion, form_of
from votary.messages.weights import AnswerSpace

OPTIONS = ("yes", "no")


def ballots(*shares):
    return [(model, "yes", 2.0, share) for model, share in zip("abc", shares, strict=True)]


def test_a_model_that_fades_alone_raises_the_threshold_and_a_whole_panel_lowers_the_score():
    fusion = Fusion(weights())
    fresh, one, every = (
        fusion.tally(ballots(*shares), OPTIONS) for shares in [(1, 1, 1), (1, 1, 0.01), [0.5] * 3]
    )
    assert fresh.threshold == every.threshold < one.threshold
    assert every.confidence.value < fresh.confidence.value


def test_a_certificate_for_fixed_options_covers_no_other_question():
    space = AnswerSpace(implied_options=2, has_open=False, fixed=True, form=form_of(OPTIONS))
    fusion = Fusion(replace(weights(), space=space))
    votes = ballots(1, 1, 1)
    assert fusion.tally(votes, OPTIONS[::-1]).threshold == fusion.tally(votes, ()).threshold == 0.85
    assert fusion.tally(votes, (*OPTIONS, "maybe")).threshold is None
    assert fusion.tally(votes, (), "text").threshold is None


def test_votes_of_models_that_the_fit_does_not_know_decide_nothing():
    tally = Fusion(weights()).tally([("stranger", "yes", 9.0, 1.0)], OPTIONS)
    assert (tally.answer, tally.threshold, tally.weights) == ("yes", None, [0.0])
