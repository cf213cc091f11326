import pytest

from votary_agents.memory.subjects import key_of


@pytest.mark.parametrize(
    ("subject", "question"),
    [
        ("capital of Australia", "What is the capital of Australia?"),
        ("capital of Australia", "what’s  AUSTRALIA’S capital"),
        ("price of a ticket", "Please tell me the ticket's price."),
        ("coach of the players", "Who is the players' coach?"),
        ("founder of McDonald's", "McDonald's founder"),
        ("father of the owner of Rex", "Who is Rex's owner's father?"),
        ("When does the office open?", "when does the office open"),
    ],
)
def test_wordings_of_one_subject_match(subject, question):
    assert key_of(subject) == key_of(question)


@pytest.mark.parametrize(
    ("subject", "question"),
    [
        ("capital of Brazil", "What is the former capital of Brazil?"),
        ("capital of Brazil", "What was the capital of Brazil?"),
        ("capital of Brazil", "What is not the capital of Brazil?"),
        ("capital of Brazil", "What is the population of the capital of Brazil?"),
        ("capital of Austria", "capital of Australia"),
        ("father of the owner of Rex", "owner of the father of Rex"),
        ("rate from USD to EUR", "rate from EUR to USD"),
        ("When is the launch?", "Where is the launch?"),
        ("author of C", "author of C++"),
        ("author of C#", "author of C"),
        ("dose of vitamin A", "dose of vitamin"),
        ("square of .5", "square of 5"),
        ("cube of -2", "cube of 2"),
        ("half of 10²", "half of 102"),
        ("007", "7"),
        ("city of the University of Washington", "city of Washington University"),
        ("price of a glass of wine", "price of a wine glass"),
    ],
)
def test_a_near_match_with_another_meaning_does_not(subject, question):
    assert key_of(subject) != key_of(question)
