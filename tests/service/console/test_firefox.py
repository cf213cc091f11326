"""The console in real Firefox, whose tabs, unlike headless Chromium's, go to the background."""

import time

import pytest

from tests.support.browser import Swarm
from votary.ledger.queue import LEASE_S
from votary.service.console import review

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_reviewer_finds_types_and_corrects_answers(site, firefox):
    swarm = Swarm(site.deployment)
    options = ("Nigeria", "Niger", *(f"country {letter}" for letter in "abcdefghijklm"))
    await swarm.doubt("t1", options, priority=1)
    await swarm.escalate("t2", options=(), question="Fix:\n\n```\nx = 1\n```")
    await firefox.open(f"{site.url}/review")
    await firefox.press("/", *"niger", "Enter", "Enter")
    await firefox.until("document.querySelector('.prose pre') && document.activeElement == text")
    await firefox.until(
        "!document.querySelector('.saved kbd').checkVisibility({visibilityProperty: true})"
    )
    await firefox.press("c", "Shift+Enter", "u", "Enter")
    await firefox.until("document.getElementById('nothing')")
    await firefox.press("c")
    await firefox.until("text.value == 'c\\nu'")
    await firefox.press("Escape", "u", "Enter")
    await firefox.until("document.getElementById('nothing')")
    assert swarm.ledger.answer("t1").answer == "Niger"
    assert [each.answer for each in swarm.verdicts("t2")] == ["c\nu", None]


async def test_a_tab_in_the_background_keeps_its_lease_while_its_reviewer_looks_things_up(
    site, firefox, monkeypatch
):
    monkeypatch.setattr(review, "_RENEW_EVERY_S", 0.2)
    swarm = Swarm(site.deployment)
    await swarm.escalate("t")
    await firefox.open(f"{site.url}/review")
    await firefox.new_tab()
    await firefox.until("document.hidden")
    for _ in range(2):  # the first renewal may have set out before the tab was hidden
        lapse = time.time() + LEASE_S
        await swarm.until(lambda lapse=lapse: swarm.ledger.queue.holder("t", lapse))
    await firefox.until("document.hidden")

    await firefox.until("activeAt -= 1000 * verdict.dataset.presentForS")
    await firefox.until("lease.textContent.includes('away')")
    await firefox.call("browsingContext.activate", context=firefox.tab)
    await firefox.until("lease.hidden")
