import asyncio
import os
import sys
from pathlib import Path

from tests.support.browser import Swarm
from votary.messages import Verdict

EXAMPLE = Path(__file__).parents[3] / "examples" / "console" / "terminal_console.py"


async def test_the_terminal_console_settles_what_still_waits(keyed_service):
    swarm = Swarm(keyed_service.deployment, keyed_service.keyring)
    await swarm.escalate("settled")
    await swarm.send(Verdict(task="settled", answer="yes"), "reviewer-2", "reviewer")
    await swarm.escalate("a/review", question="One\u2028line?", audited=True)
    await swarm.decide("audit", audited=True)
    settings = {"VOTARY_URL": keyed_service.url, "VOTARY_KEY": keyed_service.key("operator")}
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, EXAMPLE, "reviewer-1", "--count", "2"),
        stdin=asyncio.subprocess.PIPE,
        env=os.environ | settings,
    )
    await process.communicate(b"3\n2\n")
    assert process.returncode == 0
    stories = [swarm.ledger.story(task) for task in ("settled", "a/review", "audit")]
    assert [story.answer.answer for story in stories] == ["yes", "maybe", "no"]
    assert all(story.label.in_bound for story in stories)
