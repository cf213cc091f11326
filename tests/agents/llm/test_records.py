"""Records and the kinds exact, amount and date, from a language model."""

import json
from datetime import date
from hashlib import sha256

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.chat_server import completion, token
from votary import Field, Policy, Task
from votary_agents import Abstain, agent, llm_agent
from votary_agents.llm.completions import Completion, read_answer
from votary_agents.llm.prompts import messages_for, schema_fields
from votary_agents.llm.records import as_stated, read_record
from votary_agents.llm.settings import LanguageModelSettings
from votary_agents.testing import Swarm
from votary_agents.voter import at_work

FIELDS = {
    "total": Field(kind="amount", description="With tax."),
    "due_date": Field(kind="date", day_first=True),
    "number": Field(kind="exact"),
    "vendor": Field(),
    "tags": Field(options=("urgent", "paid"), many=True),
}
TASK = Task(task="t", question="An invoice", fields=FIELDS)


def choice_of(content, **reply):
    return msgspec.convert(completion(content, **reply), Completion).choices[0]


def read(content, **reply):
    try:
        return read_record(choice_of(content, **reply), FIELDS).record
    except Abstain as abstention:
        return str(abstention).partition(":")[0]


@pytest.mark.parametrize(
    ("content", "record"),
    [
        ('Here it is:\n```json\n{"total": 12.50}\n```\nAnything else?', {"total": "12.50"}),
        ('<think>{"total": 1}</think>{"total": 2, "other": 3}', {"total": "2"}),
        ('{"TOTAL": "$5", "Due Date": "4/3/2026"}', {"total": "$5", "due_date": "4/3/2026"}),
        ("{'vendor': \"O'Neil\", 'number': None,}", {"vendor": "O'Neil", "number": None}),
        ("{total: 1,200.50, number: 007 // copied\n}", {"total": "1,200.50", "number": "007"}),
        (
            '{"vendor": Acme, Inc, "number": "a  \\u00e9."}',
            {"vendor": "Acme, Inc", "number": "a  é."},
        ),
        (
            '{"total": "N/A", "number": "", "tags": "none"}',
            {"total": None, "number": None, "tags": []},
        ),
        ('{"vendor": "Not specified", "number": "NA"}', {"vendor": None, "number": "NA"}),
        ('{"vendor": "unknown", "total": "twelve", "number": "7"}', {"number": "7"}),
        ('{"vendor": "I cannot tell", "total": 1.200, "number": ["7"]}', {"number": "7"}),
        ('{"tags": ["PAID", "paid"], "total": [1, 2]}', {"tags": ["paid"]}),
        ('{"tags": "urgent, paid"}', {"tags": ["urgent", "paid"]}),
        ('{"tags": ["paid", "late"], "vendor": {"name": "A"}, "total": 1}', {"total": "1"}),
        ('{"invoice": {"total": 9}}', {"total": "9"}),
        ('{"lines": [{"total": 3}], "total": 9}', {"total": "9"}),
        ('{"shipping": {"total": 3}, "sum": 9}', "unparseable"),
        ('{"total": 1, "total": 2, "number": "7"}', {"number": "7"}),
        ('{"total": 1, "number": "7"} or {"total": 1.0, "number": "07"}', {"total": "1.0"}),
        ('{"total": 1, "number": "7"}\nWait, with tax:\n{"total": 2}', {"total": "2"}),
        ('{"total": 1}\nWait, that leaves out the tax.', "unparseable"),
        ('{"total": 1, "vendor": "The "Big" Shop", "lines": [{"number": 2}]}', {"total": "1"}),
        ("Acme Tools\nNumber: 007\nTotal: $5", "unparseable"),
        ("I'm sorry, I can't read this invoice.", "refusal"),
        ('{"a":' * 5000, "unparseable"),
    ],
    ids=lambda value: f"{value!s:.40}",
)
def test_a_reply_gives_the_fields_that_are_clear(content, record):
    assert read(content) == record


@pytest.mark.parametrize(
    "whole",
    [
        '{"lines": [{"total": 3}], "total": 1200.5, "tags": ["urgent", "paid"], "number": "007"}',
        '{"answer": {"total": 1,200.50,\n "vendor": "A, \\"B\\"", "tags": [urgent, paid]}}',
    ],
)
def test_wherever_a_reply_is_cut_off_it_keeps_its_whole_fields_and_no_others(whole):
    expected, sizes = read(whole), set()
    for end in range(len(whole)):
        if (record := read(whole[:end], finish_reason="length")) != "truncated":
            assert record.items() <= expected.items(), whole[:end]
            sizes.add(len(record))
    assert (len(expected), sizes >= {1, 2}) == (3, True)


@given(st.lists(st.sampled_from([*"{}[]\"':,\\\n ", '"total"', '"tags"', "value", "1", "//"])))
def test_any_reply_is_a_record_or_an_abstention(pieces):
    record = read('{"total":' + "".join(pieces))
    assert record == "unparseable" or record.keys() <= FIELDS.keys()


@pytest.mark.parametrize(
    ("content", "confidence"),
    [
        ('{"total": {"value": 1, "confidence": 0.9}, "number": {"value": 2}}', {"total": 0.9}),
        ('{"total": 1, "number": 2, "confidence": "80%"}', {"total": 0.8, "number": 0.8}),
        ('{"answer": {"total": 1, "number": 2}, "confidence": {"Total": 0.7}}', {"total": 0.7}),
        ('{"total": 1, "total_confidence": 9, "number": 2, "numberConfidence": 1}', {"number": 1}),
    ],
)
def test_a_field_counts_only_with_a_stated_confidence(content, confidence):
    reply = as_stated(read_record(choice_of(content), FIELDS))
    assert (reply.confidence, reply.answer.keys()) == (confidence, confidence.keys())


async def vote_of(chat_server, *replies, task=TASK, **settings):
    chat_server.replies = list(replies)
    chat_server.probe_replies = [completion('{"answer": "A", "confidence": 1}', [token("A")])]
    async with at_work(llm_agent("a", base_url=chat_server.url, model="m", **settings)) as (voter,):
        return await voter.vote(task)


async def test_the_schema_and_the_examples_follow_the_fields(chat_server):
    examples = {
        "Old": {"total": 5, "due_date": date(2026, 3, 4)},
        "Plain": "yes",
        "Alien": {"x": 1},
    }
    said = completion('{"total": {"value": null, "confidence": 0.6}}')
    vote = await vote_of(
        chat_server, said, confidence="stated", reply_with="json", examples=examples
    )
    assert (vote.answer, vote.confidence) == ({"total": None}, {"total": 0.6})
    (request,) = chat_server.requests
    schema = request["response_format"]["json_schema"]["schema"]
    total = schema["properties"]["total"]
    assert (schema["required"], total["description"]) == (list(FIELDS), "With tax.")
    assert total["properties"]["value"] == {"anyOf": [{"type": "number"}, {"type": "null"}]}
    rules, _, shown, _ = (message["content"] for message in request["messages"])
    assert "With tax." in rules
    assert [each["value"] for each in json.loads(shown).values()] == [
        5,
        "2026-03-04",
        None,
        None,
        [],
    ]


async def test_each_field_has_the_probability_of_its_own_tokens(chat_server):
    pieces = {'{"total":': 0.1, " 1": 0.9, "2": 0.5, ', "number":': 0.2, ' "': 0.8, "07": 0.5}
    pieces |= {'", "tags":': 0.3, " []": 0.7, "}": 0.4}
    said = completion("".join(pieces), [token(text, (text, p)) for text, p in pieces.items()])
    vote = await vote_of(chat_server, said, confidence="logprobs")
    assert "response_format" not in chat_server.requests[0]
    assert vote.answer == {"total": "12", "number": "07", "tags": []}
    assert vote.confidence == pytest.approx({"total": 0.45, "number": 0.4, "tags": 0.7})


async def test_samples_are_counted_by_field_and_by_tag_as_each_kind_compares_them(chat_server):
    samples = [
        {"total": 9, "number": "7", "tags": ["paid"]},
        {"total": "$1,200", "number": "007", "tags": ["paid", "urgent"]},
        {"total": 1200, "number": "007", "tags": ["paid"], "vendor": None},
        "No idea",
    ]
    replies = [completion(json.dumps(each)) for each in samples]
    vote = await vote_of(chat_server, *replies, confidence="samples", samples=4)
    assert vote.answer == {"total": "$1,200", "number": "007", "vendor": None, "tags": ["paid"]}
    shares = {"total": 0.5, "number": 0.5, "vendor": 0.25, "tags.urgent": 0.5, "tags.paid": 0.75}
    assert vote.confidence == shares
    replies, exact = map(completion, ["7", "007", "007"]), Task(task="t", kind="exact")
    vote = await vote_of(chat_server, *replies, task=exact, confidence="samples", samples=3)
    assert (vote.answer, vote.confidence) == ("007", 2 / 3)


def test_a_model_reviews_a_record(chat_server):
    chat_server.replies = [completion('{"total": 7, "number": "N/A", "confidence": 0.9}')]
    settings = {"base_url": chat_server.url, "model": "m", "confidence": "stated"}
    judge, reader = (
        llm_agent("judge", role="reviewer", **settings),
        agent("a")(lambda t: {"total": 1}),
    )
    with Swarm(
        reader, judge, policy=Policy(fields=FIELDS, panel=("a",), reviewer="judge")
    ) as swarm:
        assert swarm.ask("An invoice").model_review.answer == {"total": "7", "number": None}


@pytest.mark.parametrize(
    ("kind", "content", "answer"),
    [
        ("amount", "1.200,50 €", "1.200,50 €"),
        ("amount", "The total is **$1,200.50**.", "$1,200.50"),
        ("amount", "Answer: -5 USD\nConfidence: 0.9", "-5 USD"),
        ("amount", 'Answer: $1,200\n{"answer": 1200}', "1200"),
        ("amount", "1.200", None),
        ("amount", "$5 million", None),
        ("amount", "$5, or maybe $6", None),
        ("amount", "Answer: 5\nWait, it is 6", None),
        ("date", "March 4, 2026.", "March 4, 2026"),
        ("date", "Date: `2026-03-04`", "2026-03-04"),
        ("date", "The answer is 4 March 2026, because it says so.", "4 March 2026"),
        ("date", "04/03/2026", None),
        ("date", "2026-03-04 or 2026-03-05", None),
        ("date", "Answer: 2026-03-04\nAnswer: 2026-03-05", None),
        ("exact", '```json\n{"answer": "(A) *007*."}\n```', "(A) *007*."),
        ("exact", '{"answer": 1.50}', "1.50"),
        ("exact", "Answer: `000123`", "000123"),
        ("exact", "Answer: 007\nAnswer: 7", None),
        ("exact", '{"answer": 007}', None),
        ("exact", "[A7]", None),
        ("exact", "A7.", None),
    ],
)
def test_a_plain_answer_of_each_kind_is_read_as_it_is_written(kind, content, answer):
    try:
        found = read_answer(choice_of(content), {}, Task(task="t", kind=kind)).answer
    except Abstain:
        found = None
    assert found == answer


def test_these_prompts_stand_still_since_no_model_id_would_show_a_change():
    tasks = [TASK, *(Task(task="t", kind=kind) for kind in ("exact", "amount", "date"))]
    requests = []
    for method, form in ("stated", "letter"), ("stated", "json"), ("logprobs", "json"):
        chosen = LanguageModelSettings(
            base_url="http://h", model="m", confidence=method, reply_with=form
        )
        requests += [(messages_for(t, {}, chosen), schema_fields(t, {}, chosen)) for t in tasks]
    assert sha256(json.dumps(requests).encode()).hexdigest()[:8] == "e37c5299"
