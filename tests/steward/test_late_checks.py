import pytest

from tests.steward.test_withdrawals import RECORD
from tests.support.stewards import DECIDED, DOUBTED, Desk
from votary.messages import ClaimVerdict

pytestmark = pytest.mark.usefixtures("each_database")


@pytest.mark.parametrize("votes", [DECIDED, DOUBTED])
@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_a_check_after_the_verdict_revises_the_final_answer(votes, is_rebuilt):
    desk = Desk()
    outputs = desk.outputs("t", votes)
    desk.steward.record([] if is_rebuilt else outputs)
    desk.verdict("yes")
    desk.wait(1)
    desk.tell(ClaimVerdict(id="v", task="t", claim=RECORD))
    desk.steward.record(outputs)
    desk.step()
    assert desk.answers()[-1] == ("yes", "engine" if votes == DECIDED else "person", 2)
    assert desk.ledger.answer("t").claims == (RECORD,)
