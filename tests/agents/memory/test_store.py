import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from votary.errors import InputError, VotaryError
from votary.messages import Claim, Verification
from votary_agents.memory import Memory

DAY_S = 86400
START = 1_800_000_000.0
CHECK = Verification(by="reviewer-1", primary_source="the schedule", version="3", checks="c1")


class Clock:
    now = START

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def memory(clock):
    with Memory(clock=clock) as memory:
        yield memory


def test_a_qualified_answer_names_its_origin_and_age(memory, clock):
    memory.remember("port of the API", 8443, source="Runbook")
    clock.now += 12 * DAY_S
    recalled = memory.recall("What is the API's port?")
    assert (recalled.answer, recalled.statement.level) == (8443, "qualified")
    assert "seen in Runbook 12 days ago" in recalled.statement.text


def test_wording_falls_through_all_four_bands_with_age(memory, clock):
    memory.remember("port", 8443, source="runbook")
    memory.remember("port", "8443.0", source="scan")
    levels = []
    for days in (0, 100, 300, 900):
        clock.now = START + days * DAY_S
        levels.append(memory.recall("port").statement.level)
    assert levels == ["direct", "qualified", "provisional", "unknown"]
    assert memory.recall("port").answer is None


def test_an_inference_is_trusted_less_than_a_sighting_and_an_endorsement_more(memory):
    memory.remember("inferred", 1, source="notes", first_hand=False)
    memory.remember("seen", 1, source="notes")
    memory.remember("endorsed", 1, source="notes")
    memory.endorse("endorsed", 1)
    levels = [memory.recall(each).statement.level for each in ("inferred", "seen", "endorsed")]
    assert levels == ["provisional", "qualified", "direct"]


def test_one_address_under_two_names_is_one_source(memory):
    for name in ("post", "a news site"):
        claim = Claim(id=name, text="Friday", source=name, url="https://example.org/1")
        memory.remember("launch", "Friday", source=claim)
    assert memory.recall("launch").trust == pytest.approx(0.7)


@pytest.mark.parametrize(
    ("source", "first_hand", "trust"),
    [("crm", True, 0.7), ("crm", False, 0.2), (Claim(id="c", text="t", source="crm"), True, 0.35)],
)
def test_only_a_new_look_at_the_source_makes_a_fact_fresh(memory, clock, source, first_hand, trust):
    memory.remember("phone", "555", source=source, first_hand=first_hand)
    clock.now += 180 * DAY_S
    memory.remember("phone", "555", source=source, first_hand=first_hand)
    assert memory.recall("phone").trust == pytest.approx(trust)


def test_equal_sources_that_disagree_give_no_answer(memory):
    memory.remember("launch", "Friday", source="blog")
    memory.remember("launch", "Monday", source="forum")
    recalled = memory.recall("launch")
    assert recalled.answer is None
    assert "disagree" in recalled.statement.text


def test_a_source_that_changes_its_answer_withdraws_the_old_one(memory):
    memory.remember("phone", "555", source="crm")
    memory.remember("phone", "777", source="crm")
    assert (memory.recall("phone").answer, memory.recall("phone").trust) == ("777", 0.7)


def test_a_denial_is_named_in_the_statement(memory):
    memory.remember("launch", "Friday", source="blog")
    memory.contradict("launch", "Friday", source="forum")
    statement = memory.recall("launch").statement
    assert statement.level == "provisional"
    assert "forum contradicts it" in statement.text


def test_a_correction_overrules_any_number_of_earlier_sources(memory):
    for number in range(20):
        memory.remember("launch", "Friday", source=f"post-{number}")
    memory.correct("launch", "Monday")
    recalled = memory.recall("launch")
    assert (recalled.answer, recalled.statement.level) == ("Monday", "direct")


def test_a_verified_record_beats_a_popular_rumour_which_stays_on_record(memory):
    for number in range(5):
        memory.remember("unlock", "May", source=f"post-{number}")
    record = Claim(id="c2", text="It is in June", status="verified", verification=CHECK)
    memory.remember("unlock", "June", source=record)
    recalled = memory.recall("unlock")
    assert recalled.answer == "June"
    assert recalled.claims[0] == record
    rumours = [(claim.status, claim.relied_on) for claim in recalled.claims[1:]]
    assert rumours == [("single_source", False)] * 5


def test_rumours_after_a_verified_record_never_replace_it(memory):
    record = Claim(id="c2", text="It is in June", status="verified", verification=CHECK)
    memory.remember("unlock", "June", source=record)
    for number in range(20):
        memory.remember("unlock", "May", source=f"post-{number}")
        assert memory.recall("unlock").answer in ("June", None)


def test_a_disputed_claim_is_provisional_at_best_and_survives_a_crowd(memory):
    memory.remember("unlock", "May", source=Claim(id="c1", text="May", status="disputed"))
    for number in range(100):
        memory.remember("unlock", "May", source=f"post-{number}")
    recalled = memory.recall("unlock")
    assert recalled.statement.level == "provisional"
    assert (len(recalled.claims), recalled.claims[0].status) == (64, "disputed")


def test_other_content_keeps_the_form_that_the_score_picked(memory):
    memory.remember("launch", "Friday", source="chat", first_hand=False)
    statement = memory.recall("launch").reworded("Definitely Friday!")
    assert statement.level == "provisional"
    assert statement.text.startswith("The answer may be “Definitely Friday!”, but it was inferred")


def test_an_alias_recalls_its_subject_until_that_is_forgotten(memory):
    memory.remember("office hours", "9 to 5", source="door")
    memory.remember("office address", "Dock 4", source="door")
    memory.alias("When is the office open?", "office hours")
    assert memory.recall("when is the office open").answer == "9 to 5"
    with pytest.raises(InputError, match="already names another subject"):
        memory.alias("office address", "office hours")
    memory.forget("office hours")
    assert memory.recall("when is the office open") is None
    assert [each.subject for each in memory.search("offices")] == ["office address"]


def test_search_syntax_and_sql_are_only_text(memory):
    subject = "x'); DROP TABLE subjects; -- OR \"NEAR(*"
    memory.remember(subject, "y", source="z")
    assert [each.subject for each in memory.search(subject)] == [subject]
    assert memory.search('*"') == []


@pytest.mark.parametrize(
    ("subject", "answer", "source", "message"),
    [
        ("the?", 1, "s", "names nothing"),
        ("x" * 3000, 1, "s", "`subject`"),
        ("x", " ", "s", "`answer` is blank"),
        ("x", None, "s", "`answer`"),
        ("x", float("nan"), "s", "not a finite number"),
        ("x", 1, None, "`source`"),
        ("x", 1, Claim(id="c", text="t", status="sure"), "`source`.*status"),
        ("x", 1, Claim(id="c", text="t", retrieved_at=START + DAY_S), "in the future"),
    ],
)
def test_bad_input_is_refused_by_name_and_stores_nothing(memory, subject, answer, source, message):
    with pytest.raises(InputError, match=message):
        memory.remember(subject, answer, source=source)
    assert memory.recall(subject) is None


def test_endorsing_an_answer_that_was_never_heard_is_an_error(memory):
    with pytest.raises(InputError, match="not a remembered answer"):
        memory.endorse("launch", "Friday")


def test_facts_from_several_threads_and_connections_survive_reopening(tmp_path, clock):
    path = tmp_path / "facts.db"
    with Memory(path, clock=clock) as first, Memory(path, clock=clock) as second:

        def write(number):
            (first, second)[number % 2].remember("port", 1, source=f"source-{number}")

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(write, range(20)))
        before = first.recall("port")
    with Memory(path, clock=clock) as reopened:
        assert reopened.recall("port") == before
    assert len(before.claims) == 20


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("PRAGMA user_version = 2", "memory version 2"),
        ("PRAGMA application_id = 7", "not a Votary"),
    ],
)
def test_a_newer_or_foreign_database_is_refused(tmp_path, script, message):
    Memory(tmp_path / "facts.db").close()
    database = sqlite3.connect(tmp_path / "facts.db")
    database.executescript(script)
    database.close()
    with pytest.raises(InputError, match=message):
        Memory(tmp_path / "facts.db")


def test_a_file_that_is_no_database_is_left_as_it_was(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("my notes\n" * 50)
    with pytest.raises(VotaryError, match=r"notes\.txt"):
        Memory(path)
    assert path.read_text() == "my notes\n" * 50
