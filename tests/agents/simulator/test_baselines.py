from votary.messages import WeighedVote
from votary_agents.simulator.baselines import majority, stated_confidence


def votes(*pairs):
    return [WeighedVote("a", "m", answer, "calibrated", 0, p, None, None) for answer, p in pairs]


def test_majority_counts_heads_and_leaves_a_tie_to_a_person():
    assert majority(votes(("A", 0.3), ("A", 0.3), ("B", 1))) == "A"
    assert majority(votes(("A", 0.3), ("B", 1))) is None
    assert majority([]) is None


def test_stated_confidence_believes_the_loudest_voice():
    assert stated_confidence(votes(("A", 0.6), ("A", 0.6), ("B", 1)), 4, 0.05) == "B"


def test_stated_confidence_decides_only_within_the_target_by_its_own_reckoning():
    assert stated_confidence(votes(("A", 0.96)), 4, 0.05) == "A"
    assert stated_confidence(votes(("A", 0.94)), 4, 0.05) is None
    assert stated_confidence([], 4, 0.05) is None
