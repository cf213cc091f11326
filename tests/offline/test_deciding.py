from random import Random

import pytest
from msgspec.structs import replace

from tests.support.builders import weights
from votary import PastVote, Task
from votary.files.votes import FileCase
from votary.messages import encode
from votary.offline.deciding import decide


@pytest.mark.parametrize(
    "policy",
    [
        {},
        {"panel": (), "audit_rate": 0.5},
        {"panel": (), "verifiers": ("d",), "quorum": 3},
        {"panel": (), "trial": ("d",), "kind": "exact"},
        {"options": ("x", "y"), "on_unknown": "ignore", "require_claims": True},
    ],
)
def test_bare_votes_that_skip_the_fold_get_the_bytes_that_it_would_give(policy):
    random, cases = Random(0), []
    for number in range(200):
        votes = tuple(
            PastVote(
                agent,
                random.choice([agent, agent, "a"]),
                random.choice(["x", "x", "X", "y", 1, None, " "]),
                random.choice([None, 0.6, 0.99]),
            )
            for agent in random.sample("abcd", random.randint(1, 4))
        )
        cases.append(FileCase(f"t{number}", "default", votes))
    described = [replace(case, details=Task(task=case.task)) for case in cases]
    version = [weights(epoch=0.0, **policy)]
    assert encode(list(decide(cases, version))) == encode(list(decide(described, version)))


def test_the_most_votes_that_skip_the_fold_fit_in_a_case():
    names = [f"{number}" + "\x01" * 126 for number in range(24)]
    votes = tuple(PastVote(name, name, "\x01" * 4096, 0.1234567890123) for name in names)
    case = FileCase("t" * 256, "default", votes)
    version = [weights(panel=(), epoch=0.0)]
    described = replace(case, details=Task(task=case.task))
    assert list(decide([case], version)) == list(decide([described], version))
