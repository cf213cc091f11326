import pytest
from msgspec.structs import replace

from tests.support.builders import NOW, vote, weights
from tests.support.folding import Log
from votary.consensus.fold import Fold
from votary.errors import InputError
from votary.keys.roles import NotAuthorizedError, authorize
from votary.keys.signing import Key, Keyring, MissingSecretError
from votary.messages import Task, Verdict, encode
from votary.messages.control import Rules, Tick, VerifiedClaims

OLD, NEW = "o" * 32, "n" * 32
KEYRING = Keyring([OLD])
LEARNER = KEYRING.issue("learner", "learner")
AGENT = KEYRING.issue("a", "agent", "a")
RULES = Rules(version=1, secrets=KEYRING.active_ids)
VERSION = weights(verifiers=("check",))
VOTE = vote(VERSION, "t", "a", "x")


def signed_log(keyring=KEYRING):
    log = Log(keyring=keyring)
    assert log.send(RULES, VERSION, key=LEARNER) == []
    return log


def test_a_signed_vote_counts_and_an_unsigned_one_does_not():
    log = signed_log()
    assert [each.cause for each in log.send(VOTE)] == ["unauthorized"]
    assert (log.send(VOTE, key=Key.parse(AGENT.token)), log.fold.open_cases) == ([], 1)


@pytest.mark.parametrize(
    "forged",
    [
        replace(VOTE, agent="b"),
        replace(VOTE, agent="check"),
        replace(VOTE, model="b"),
        Task(task="t"),
        Tick(),
        weights(version=2),
        Rules(version=2),
        VerifiedClaims(fingerprints=("f",)),
    ],
)
def test_an_agent_can_only_vote_as_itself(forged):
    assert [each.cause for each in signed_log().send(forged, key=AGENT)] == ["unauthorized"]


def test_a_signature_covers_the_exact_bytes_and_its_own_identity():
    fold, value = signed_log().fold, encode(VOTE)
    signature = AGENT.sign(value)
    as_verifier = Key(replace(AGENT.identity, name="check"), b"guess").sign(value)
    relabelled = as_verifier.rpartition(b".")[0] + b"." + signature.rpartition(b".")[2]
    attempts = [(value + b" ", signature), (value, relabelled), (value, b""), (value, b"vs1.!.0")]
    for record, header in attempts:
        assert [each.cause for each in fold.feed(record, NOW, None, header)] == ["unauthorized"]


def test_a_revocation_holds_from_its_place_in_the_log():
    log = signed_log()
    assert log.send(VOTE, key=AGENT) == []
    log.send(replace(RULES, version=2, revoked=(AGENT.identity.key_id,)), key=LEARNER)
    [refused] = log.send(replace(VOTE, task="u"), key=AGENT)
    assert "revoked" in refused.detail


def test_a_retired_secret_verifies_old_records_and_no_new_ones():
    rotated = Keyring([NEW], retired=[OLD])
    log = signed_log(rotated)
    assert log.send(VOTE, key=AGENT) == []
    log.send(Rules(version=2, secrets=rotated.active_ids), key=LEARNER)
    assert [each.cause for each in log.send(VOTE, key=AGENT)] == ["unauthorized"]
    assert log.send(VOTE, key=rotated.issue("a", "agent", "a")) == []
    with pytest.raises(NotAuthorizedError):
        rotated.authenticate(AGENT.token, log.fold.rules)


def test_a_fold_stops_without_a_secret_that_its_log_or_snapshot_names():
    with pytest.raises(MissingSecretError):
        signed_log(Keyring([NEW]))
    with pytest.raises(MissingSecretError):
        Fold().restore(signed_log().fold.snapshot())


def test_a_foreign_key_or_unsigned_rules_cannot_stop_the_fold():
    foreign = Keyring([NEW]).issue("a", "agent", "a")
    assert [each.cause for each in signed_log().send(VOTE, key=foreign)] == ["unauthorized"]
    assert [each.cause for each in Log().send(RULES)] == ["unauthorized"]


def test_a_reviewer_gives_verdicts_only_in_their_own_name():
    reviewer = KEYRING.issue("reviewer-1", "reviewer").identity
    authorize(reviewer, Verdict(task="t", answer="x", reviewer="reviewer-1"))
    for identity in (reviewer, AGENT.identity):
        with pytest.raises(NotAuthorizedError):
            authorize(identity, Verdict(task="t", answer="x", reviewer="reviewer-2"))


def test_a_token_cannot_be_given_another_role():
    assert KEYRING.authenticate(AGENT.token, RULES).identity == AGENT.identity
    promoted = LEARNER.token.rpartition(".")[0] + "." + AGENT.token.rpartition(".")[2]
    for token in (promoted, "", "vk1.a.b", "é"):
        with pytest.raises(NotAuthorizedError):
            KEYRING.authenticate(token, RULES)


def test_a_short_secret_is_refused():
    with pytest.raises(InputError, match="32 characters"):
        Keyring(["short"])
