"""Three agents are 90% sure of a social post. Confidence is not verification.

The token, the post and the pages are invented. Run: python examples/sources/token_unlock.py
"""

from random import Random

from votary import Claim, Engine, LabelledCase, PastVote, Policy, Task, Vote, check_claims
from votary.messages import Outcome, Verification

AGENTS = ("reader", "analyst", "trader")
QUESTION = "Do 50 million EXM tokens unlock on 1 March?"

POST = Claim(
    id="unlock-post",
    text="50 million EXM tokens unlock on 1 March.",
    source="post-1",
    url="https://social.example/post/1",
    status="single_source",
    resolves_with="the official unlock schedule",
)
SCHEDULE = Claim(
    id="unlock-schedule",
    text="12 million EXM tokens unlock on 15 April.",
    source="schedule",
    url="https://exm.example/schedule",
    status="verified",
    contradicts=(POST.id,),
    verification=Verification(
        by="source-check",
        primary_source="https://exm.example/schedule",
        version="revision 7",
        checks=POST.id,
        discrepancy="the schedule has 12 million on 15 April, not 50 million on 1 March",
    ),
)
PAGE = Claim(
    id="unlock-page",
    text="The official page dates the unlock 01/03.",
    source="announcement",
    url="https://exm.example/news",
    status="ambiguous",
    resolves_with="whether 01/03 is 1 March or 3 January",
    verification=Verification(
        by="source-check",
        primary_source="https://exm.example/news",
        version="revision 2",
        checks=POST.id,
    ),
)


def trained_engine() -> Engine:
    """Each agent has been right nine times in ten, so their agreement alone would decide."""
    engine = Engine(Policy(panel=AGENTS, verifiers=("source-check",), options=("yes", "no")))
    random, history = Random(0), []
    for number in range(400):
        truth, wrong = random.sample(["yes", "no"], 2)
        votes = (PastVote(a, a, truth if random.random() < 0.9 else wrong, 0.9) for a in AGENTS)
        history.append(LabelledCase(task=f"past-{number}", truth=truth, votes=tuple(votes)))
    engine.calibrate(history)
    return engine


def ask(engine: Engine, task: str, check: tuple[str | None, Claim] | None = None) -> Outcome:
    """Every agent repeats the post. `check` is the verifier's answer, and its record."""
    votes = [
        Vote(task=task, agent=agent, model=agent, answer="yes", confidence=0.9, claims=(POST,))
        for agent in AGENTS
    ]
    if check is not None:
        answer, record = check
        votes.append(
            Vote(task=task, agent="source-check", model="lookup", answer=answer, claims=(record,))
        )
    outcome = engine.decide(Task(task=task, question=QUESTION), votes)
    assert check_claims(votes, outcome).passed
    return outcome


def cases() -> dict[str, Outcome]:
    engine = trained_engine()
    return {
        "A post with no reference": ask(engine, "post"),
        "The schedule says otherwise": ask(engine, "schedule", ("no", SCHEDULE)),
        "The official date is ambiguous": ask(engine, "page", (None, PAGE)),
    }


if __name__ == "__main__":
    for title, outcome in cases().items():
        print(f"{title}: {type(outcome).__name__.lower()}\n  {outcome.statement.text}")
        for claim in outcome.claims:
            print(f"  [{claim.status}] {claim.text}")
        print()
