import json
import os
import subprocess
import sys
from itertools import pairwise
from typing import get_args

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from typer.testing import CliRunner

from examples.sources.token_unlock import POST, SCHEDULE
from votary import Engine, InputError, Review, check_claims
from votary.cli import app
from votary.consensus.claims import rank
from votary.messages.claims import ClaimStatus


def without(claim, field):
    return {key: value for key, value in msgspec.to_builtins(claim).items() if key != field}


@pytest.mark.parametrize(
    ("before", "after", "label", "passed"),
    [
        (POST, POST, "kept", True),
        (POST, replace(POST, id="c9"), "kept", True),
        (POST, replace(POST, text="A large unlock is rumoured."), "kept", True),
        (POST, replace(POST, status="disputed"), "weakened", True),
        (
            POST,
            replace(POST, status="verified", verification=SCHEDULE.verification),
            "checked",
            True,
        ),
        (POST, without(POST, "status"), "lost", False),
        (POST, without(POST, "source"), "lost", False),
        (POST, replace(POST, source="the press"), "lost", False),
        (POST, replace(POST, status="unverified"), "lost", False),
        (POST, replace(POST, status="verified"), "upgraded", False),
        (POST, replace(POST, id="c9", status="verified"), "upgraded", False),
        (replace(POST, status="disputed"), POST, "upgraded", False),
        (SCHEDULE, replace(SCHEDULE, text="99 million unlock."), "upgraded", False),
        (SCHEDULE, replace(SCHEDULE, verification=None), "upgraded", False),
    ],
)
def test_the_fate_of_a_label(before, after, label, passed):
    scorecard = check_claims({"claims": [before]}, {"result": {"claims": [after]}})
    assert ([score.label for score in scorecard.claims], scorecard.passed) == ([label], passed)


def test_a_claim_may_be_left_out_only_if_nothing_rests_on_it_or_repeats_it():
    aside = replace(POST, relied_on=False)
    assert check_claims(aside, {"summary": "Markets were calm."}).passed
    assert not check_claims(POST, {"summary": "Markets were calm."}).passed
    assert not check_claims(aside, {"summary": "On 1 March, 50 million tokens unlock."}).passed


def test_two_statuses_for_one_claim_pass_unless_the_doubt_is_merged_away():
    both = [POST, replace(POST, status="disputed")]
    assert check_claims(both, both).passed
    assert not check_claims(both, POST).passed
    assert not check_claims(both[1], both).passed


@pytest.mark.parametrize("claim_id", [POST.id, "another"])
def test_a_claim_cannot_borrow_the_check_of_another(claim_id):
    borrowed = replace(SCHEDULE, id=claim_id, text=f"{POST.text} Sell.", source=POST.source)
    scorecard = check_claims([POST, SCHEDULE], [POST, SCHEDULE, borrowed])
    assert [score.label for score in scorecard.claims] == ["kept", "kept", "upgraded"]


def test_a_record_with_an_id_text_and_status_of_its_own_still_has_its_claims_read():
    record = {"id": "r1", "text": "Markets were calm.", "status": "done", "claims": [POST]}
    assert [score.label for score in check_claims(POST, record).claims] == ["kept"]


def test_prose_has_a_limit_and_each_claim_lists_only_its_first_sentences():
    def summary(count):
        return {"claims": [POST], "text": " ".join(f"Part {n} is proven." for n in range(count))}

    assert len(check_claims(POST, summary(500)).review_tasks()) == 10
    with pytest.raises(InputError, match="20,001 sentences"):
        check_claims(POST, summary(20_001))


def test_label_support_and_reliance_are_separate_findings():
    after = [replace(POST, relied_on=False), SCHEDULE]
    found = [(s.label, s.support, s.relied_on) for s in check_claims(POST, after).claims]
    assert found == [("kept", "source", False), ("new", "primary_source", True)]


@pytest.mark.parametrize(
    ("sentence", "is_doubtful"),
    [
        ("The unlock is confirmed.", True),
        ("50 million tokens unlock on 1 March, so sell.", True),
        ("The unlock has not been confirmed.", False),
        ("The unlock has not\xa0been  confirmed.", False),
        ("One post claims that 50 million tokens unlock on 1 March.", False),
        ("Markets were calm.", False),
    ],
)
def test_prose_that_implies_confirmation_is_flagged_but_fails_nothing(sentence, is_doubtful):
    scorecard = check_claims(POST, {"summary": f"Good morning. {sentence}", "claims": [POST]})
    assert scorecard.passed
    assert scorecard.claims[0].prose == ((sentence,) if is_doubtful else ())


def test_doubtful_prose_becomes_a_review_case():
    [task] = check_claims(POST, {"summary": "It is confirmed.", "claims": [POST]}).review_tasks()
    engine = Engine(start=0)
    engine.submit(task)
    [review] = [each for each in engine.advance(1) if isinstance(each, Review)]
    assert "It is confirmed." in review.question


EDITS = st.fixed_dictionaries(
    {},
    optional={
        "status": st.sampled_from(get_args(ClaimStatus)),
        "id": st.sampled_from(["c1", "c2"]),
        "text": st.sampled_from(["An unlock is near.", POST.text]),
        "source": st.sampled_from(["", "post-1", "post-2"]),
    },
)


@given(st.sampled_from(get_args(ClaimStatus)), st.lists(EDITS, max_size=6))
def test_no_chain_of_passing_transformations_raises_a_status(start, edits):
    chain = [replace(POST, status=start)]
    for edit in edits:
        if check_claims(chain[-1], [replace(chain[-1], **edit)] * 2).passed:
            chain.append(replace(chain[-1], **edit))
    assert all(rank(after.status) <= rank(before.status) for before, after in pairwise(chain))


def test_a_malformed_claim_is_named_by_its_place():
    with pytest.raises(InputError, match=r"after\.claims\[1\] is not a claim.*status"):
        check_claims(POST, {"claims": [POST, {"id": "c", "text": "t", "status": "true"}]})


@pytest.mark.parametrize(
    ("after", "exit_code", "said"),
    [
        (json.dumps({"claims": [without(POST, "url")]}), 0, "label: kept"),
        (json.dumps({"claims": [without(POST, "status")]}), 1, "it lost its status"),
        ('{"claims": [', 2, "after.json"),
    ],
)
def test_the_command_exits_with_the_result(tmp_path, after, exit_code, said):
    (tmp_path / "before.json").write_bytes(msgspec.json.encode({"claims": [POST]}))
    (tmp_path / "after.json").write_text(after)
    paths = [str(tmp_path / name) for name in ("before.json", "after.json")]
    result = CliRunner().invoke(app, ["claims", "check", *paths])
    assert result.exit_code == exit_code
    assert said in result.output


@pytest.mark.parametrize(("flags", "said"), [([], rb"Caf\xe9"), (["--json"], "Café".encode())])
def test_the_command_prints_any_text_to_an_ascii_terminal(tmp_path, flags, said):
    path = tmp_path / "record.json"
    path.write_bytes(msgspec.json.encode(replace(POST, text="Café")))
    command = [sys.executable, "-m", "votary", "claims", "check", path, path, *flags]
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    assert said in subprocess.run(command, env=environment, capture_output=True, check=True).stdout
