"""Made-up support tickets that a visitor can sort, and the reasons that models give."""

from collections import Counter
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from votary.messages import Claim, Vote
from votary_agents.simulator.behaviour import Played

_CLAIM_RATE = 0.04


class _Team(NamedTuple):
    """In each sentence, the words in [brackets] are those that a rationale quotes.

    An aside mentions the team's subject and asks nothing of it, which is what misleads a model.
    """

    subject: str
    requests: tuple[str, ...]
    asides: tuple[str, ...]
    rumour: str
    resolves_with: str


_TEAMS = {
    "billing": _Team(
        "a charge or an invoice",
        (
            "My card was [charged twice] for the {item}. Please reverse one of the charges.",
            "I need [an invoice with our tax number] on it for order {order}.",
            "The [discount code was not applied] to order {order}, so I paid the full price.",
            "There is a [monthly fee on my statement] that I never agreed to. What is it for?",
            "Can I [pay in three instalments] for the {item}?",
            "My [payment was declined], although the bank says that the card is fine.",
        ),
        ("The [payment went through] without trouble.", "I have no complaint about [the price]."),
        "The card processor had a fault this week.",
        "the processor's incident report",
    ),
    "delivery": _Team(
        "a parcel on its way",
        (
            "Order {order} was due on {day} and [has still not arrived]. Where is it?",
            "The [tracking page says delivered], but there is no {item} at my door.",
            "I am moving on {day}. Can you [send the parcel to my new address]?",
            "The courier [left my {item} at the wrong house]. Can they fetch it?",
            "Could you [hold the shipment] until {day}? Nobody is home before then.",
            "Order {order} was meant to come in two boxes, and [only one came].",
        ),
        ("My last [parcel came on time], thank you.", "Your [courier] is always very friendly."),
        "The courier's northern depot is on strike.",
        "the courier's service notices",
    ),
    "account": _Team(
        "signing in or personal details",
        (
            "I [forgot my password], and the email to reset it never comes.",
            "Please [delete my profile] and all the data that you hold about me.",
            "I have a new phone number, so I [cannot get the sign-in code].",
            "Somebody [signed in as me] from another country on {day}. Please lock them out.",
            "I have two logins by mistake. Can you [merge them into one]?",
            "How do I [change the email address] that I sign in with?",
        ),
        ("I have had [an account] with you for years.", "I can [sign in] as usual."),
        "A batch of customers' passwords was leaked.",
        "the security team's bulletin",
    ),
    "returns": _Team(
        "sending something back",
        (
            "The {item} works well but is too big for us. How do I [send it back]?",
            "I would like to [exchange the {item}] for the same one in black.",
            "I was given a second {item} as a present. Can I [return it unopened]?",
            "Could you email me [a return label] for order {order}?",
            "I have [changed my mind] about the {item}. Can you collect it on {day}?",
            "I [posted the {item} back] on {day}. Has your warehouse received it?",
        ),
        ("I do not want to [send anything back].", "Last year's [exchange] went smoothly."),
        "The period for returns was cut to 14 days.",
        "the current terms of sale",
    ),
    "technical": _Team(
        "getting a product to work",
        (
            "My {item} [will not connect to Wi-Fi] since {day}. What can I try?",
            "The {item} [shows error E{code}] when I switch it on. What does that mean?",
            "How do I [update the firmware] of the {item}?",
            "Your app [crashes when I pair] the {item} with my phone.",
            "The {item} [switches itself off] every few minutes. Is there a setting for that?",
            "Which buttons [reset the {item}] to its factory settings?",
        ),
        ("The [app] runs fine on my tablet.", "My old [router] never needed a restart."),
        "The latest firmware has a known fault.",
        "the maker's release notes",
    ),
}
_ITEMS = ("speaker", "printer", "thermostat", "robot vacuum", "doorbell camera", "projector")
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")
_GREETINGS = ("", "", "Hello.", "Hi there.", "Good morning.", "Sorry to bother you.")
_ENDINGS = ("", "", "Thanks.", "Thank you in advance.", "It is rather urgent.")
_SOURCES = ("a forum post", "a social media post", "a product review")
_CITING = (
    "The customer writes “{cue}”, which is about {subject}.",
    "“{cue}” is the key phrase, and {team} handles {subject}.",
    "Tickets that mention “{cue}” usually go to {team}.",
)
_GUESSING = (
    "The cause is probably to do with {subject}, so {team} should look first.",
    "Nothing says so outright, but it resembles earlier tickets about {subject}.",
)


def as_ticket(played: Played, random: Random, now: float) -> Played:
    """Put words to a task and its votes. Who answered what, and how surely, stays as it was."""
    truth = str(played.truth)
    slots = {
        "item": random.choice(_ITEMS),
        "day": random.choice(_DAYS),
        "order": random.randrange(10_000, 100_000),
        "code": random.randrange(10, 100),
    }
    sentences = {truth: random.choice(_TEAMS[truth].requests).format(**slots)}
    mistakes = Counter(vote.answer for _, vote in played.votes if vote.answer not in (None, truth))
    for team, _ in mistakes.most_common(1):
        sentences[str(team)] = random.choice(_TEAMS[str(team)].asides)
    body = sentences.values()
    text = " ".join(filter(None, [random.choice(_GREETINGS), *body, random.choice(_ENDINGS)]))
    cues = {team: each.partition("[")[2].partition("]")[0] for team, each in sentences.items()}

    votes = [(delay_s, _explained(vote, cues, random)) for delay_s, vote in played.votes]
    if votes and random.random() < _CLAIM_RATE:
        votes[0] = (votes[0][0], _with_rumour(votes[0][1], random, now))
    # What the simulated reviewers leave comes first, so the visitor never races them for a case.
    question = text.replace("[", "").replace("]", "")
    task = replace(played.task, question=question, priority=int(played.skipped))
    return played._replace(task=task, votes=votes)


def _explained(vote: Vote, cues: dict[str, str], random: Random) -> Vote:
    if vote.answer is None:
        return replace(vote, reason="refused: the ticket may hold personal data")
    team = str(vote.answer)
    wording = random.choice(_CITING if team in cues else _GUESSING)
    rationale = wording.format(cue=cues.get(team), team=team, subject=_TEAMS[team].subject)
    return replace(vote, rationale=rationale)


def _with_rumour(vote: Vote, random: Random, now: float) -> Vote:
    if vote.answer is None:
        return vote
    team, source = _TEAMS[str(vote.answer)], random.choice(_SOURCES)
    claim = Claim(
        id="c1",
        text=team.rumour,
        source=source,
        retrieved_at=now,
        status="single_source",
        resolves_with=team.resolves_with,
    )
    rationale = f"{vote.rationale} It also fits {source}: “{team.rumour}”"
    return replace(vote, rationale=rationale, claims=(claim,))
