"""In real Chromium: what is stored is what the reviewer meant, and nothing typed is lost."""

import time

import pytest
from playwright.async_api import expect

from tests.support.browser import PHONE, Swarm, go, press, press_number
from tests.support.service import SECRET, serving
from votary.keys.signing import Keyring
from votary.ledger.queue import LEASE_S
from votary.messages import Claim

pytestmark = pytest.mark.asyncio(loop_scope="module")

LANDS = [f"land {first}{second}" for first in "abcdef" for second in "abcdef"]
COUNTRIES = ("Nigeria", "Côte d'Ivoire", "Niger", "Ørland", *LANDS)
ARABIC = "القاهرة (Cairo) هي العاصمة."
MARKDOWN = f"""Which is **right**? ![](http://127.0.0.1:1/pixel) <b>bold</b>

| Year | Sales |
|---|--:|
| 2025 | 12 |

```python
def total(rows):
    return {" + ".join(["row.price"] * 20)}
```
{"A long case. " * 600}"""


async def picked(tab):
    return await tab.locator(".choice:has(:checked) .words").all_text_contents()


async def test_finding_takes_the_exact_match_and_an_unknown_number_picks_nothing(site, open_tab):
    swarm = Swarm(site.deployment)
    await swarm.doubt("t", COUNTRIES)
    tab = await open_tab(f"{site.url}/review")
    await press_number(tab, "41")
    await expect(tab.locator("#problem")).to_have_text("There is no option 41.")
    await press(tab, "Enter")
    assert (await picked(tab), swarm.verdicts("t")) == ([], [])
    for typed, found in (
        ("", []),
        ("Cote", ["Côte d'Ivoire"]),
        ("orl", ["Ørland"]),
        ("Atlantis", []),
    ):
        await tab.fill("#find", typed)
        await press(tab, "Enter")
        assert await picked(tab) == found
    await expect(tab.locator("#unmatched")).to_have_text("No option matches “Atlantis”.")
    await tab.fill("#find", "Niger")
    await expect(tab.locator(".options .words:visible")).to_have_text(["Niger", "Nigeria"])
    await go(tab, "Enter", "Enter")
    assert swarm.ledger.answer("t").answer == "Niger"


async def test_a_sign_or_a_point_belongs_to_the_number_that_is_typed(site, open_tab):
    await Swarm(site.deployment).doubt("t", (-1, 0, 0.5, 1, 5))
    tab = await open_tab(f"{site.url}/review")
    for typed, found in (("-1", ["-1"]), ("0.5", ["0.5"]), ("1,5", []), ("-5", []), ("5", ["5"])):
        await tab.evaluate("typed.at = -Infinity")  # as after a pause
        await press_number(tab, typed)
        assert await picked(tab) == found


async def test_the_picked_option_is_stored_and_not_leftover_text(site, open_tab):
    swarm = Swarm(site.deployment)
    await swarm.doubt("t1", (0, 1, 2, "many"), priority=1)
    await swarm.doubt("t2", (0, 1, 2, "many"))
    tab = await open_tab(f"{site.url}/review")
    await press(tab, "a", *"few", "Escape", "1", "Tab")
    await expect(tab.locator("#text")).to_be_focused()
    await go(tab, "Tab", "Enter")
    await go(tab, "a", *"few", "Escape", "1", "a", "Enter")
    assert [swarm.ledger.answer(task).answer for task in ("t1", "t2")] == [1, "few"]


async def test_an_open_question_shows_only_keys_that_work_and_keeps_its_lines(site, open_tab):
    swarm = Swarm(site.deployment)
    await swarm.escalate("t", options=())
    tab = await open_tab(f"{site.url}/review")
    await expect(tab.locator("kbd:visible")).to_have_text(["Esc", "Shift ↵", "↵"])
    await press(tab, "Escape")
    await expect(tab.locator("kbd:visible", has_text="U")).to_have_count(1)
    await tab.fill("#text", "x" * 4097)
    await press(tab, "Enter")
    await expect(tab.locator("#problem")).to_contain_text("4,097 characters, and the limit is")
    await tab.fill("#text", "one\n  two")
    await go(tab, "Shift+Enter", *"3", "Enter")
    assert swarm.ledger.answer("t").answer == "one\n  two\n3"


async def test_enter_and_esc_belong_to_an_input_method_while_it_composes(site, open_tab):
    swarm = Swarm(site.deployment)
    await swarm.doubt("t", ("とうきょう", "東京", *COUNTRIES))
    tab = await open_tab(f"{site.url}/review")
    method = await tab.context.new_cdp_session(tab)
    for key, field in (("/", "#find"), ("a", "#text")):
        await press(tab, "Escape", key)
        reading = {"text": "とうきょう", "selectionStart": 5, "selectionEnd": 5}
        await method.send("Input.imeSetComposition", reading)
        for name in ("Escape", "Enter"):
            await method.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": name})
        await method.send("Input.insertText", {"text": "東京"})
        await expect(tab.locator(field)).to_be_focused()
        await expect(tab.locator(field)).to_have_value("東京")
        assert await tab.get_attribute("#verdict", "aria-busy") is None
    await go(tab, "Enter")
    assert [each.answer for each in swarm.verdicts("t")] == ["東京"]


async def test_any_script_runs_its_own_way_and_any_layout_has_the_shortcuts(site, open_tab):
    swarm = Swarm(site.deployment)
    await swarm.doubt("t", (ARABIC, "Cairo"))
    tab = await open_tab(f"{site.url}/review")
    keyboard = await tab.context.new_cdp_session(tab)
    await tab.fill("#text", ARABIC)
    await press(tab, "Escape")
    for key, code, value in (("г", "KeyU", "undetermined"), ("&", "Digit1", "0")):
        await keyboard.send("Input.dispatchKeyEvent", {"type": "keyDown", "key": key, "code": code})
        await expect(tab.locator("#verdict :checked")).to_have_value(value)
    for part in (tab.locator(".choice .words").first, tab.locator("#text")):
        await expect(part).to_have_css("direction", "rtl")
    await go(tab, "Enter")
    await expect(tab.locator(".saved bdi").first).to_have_css("direction", "rtl")


async def test_a_long_formatted_question_starts_at_its_top_and_fits_a_phone(site, open_tab):
    swarm = Swarm(site.deployment)
    await swarm.close("t", (1, 1, 2), options=(), kind="number", question=MARKDOWN)
    tab = await open_tab(f"{site.url}/review", **PHONE)
    await expect(tab.locator(".prose td.right")).to_have_text("12")
    await expect(tab.locator(".prose pre")).to_have_css("white-space", "pre")
    assert await tab.locator("main img, main b").count() == 0
    assert await tab.evaluate("[scrollY, document.documentElement.scrollWidth]") == [0, 390]
    await tab.tap("[data-shows-raw]")
    await expect(tab.locator(".question :visible")).to_have_text([MARKDOWN])
    await expect(tab.locator("#text")).to_have_attribute("inputmode", "decimal")
    await tab.fill("#text", "1,234")
    await tab.tap("[data-inserts='.']")
    await press(tab, "5")
    await tab.tap("[data-inserts='-']")
    async with tab.expect_navigation():
        await tab.tap(".actions .primary")
    assert swarm.ledger.answer("t").answer == -1234.5


async def test_a_note_goes_with_a_case_that_is_left_to_others(site, open_tab):
    await Swarm(site.deployment).escalate("t")
    tab = await open_tab(f"{site.url}/review")
    await go(tab, "n", *"Legal", "Escape", "s")
    await expect((await open_tab(f"{site.url}/review")).locator(".aside-note")).to_contain_text(
        "Legal"
    )


async def test_a_half_filled_source_check_outlasts_other_submits(site, open_tab):
    swarm = Swarm(site.deployment)
    claims = (Claim(id="c1", text="It opens at 9"), Claim(id="c2", text="It shuts at 5"))
    await swarm.decide("t", votes={"claims": claims})
    tab = await open_tab(f"{site.url}/review")
    await press(tab, "p")
    first, second = (tab.locator(".source").nth(place) for place in (0, 1))
    await first.locator("[name=primary_source]").fill("half")
    await second.locator("summary").click()
    await press(tab, *"door", "Tab", "1", "Tab", "Space", "Enter")
    await expect(second.locator(".check")).to_contain_text("confirms")
    await expect(first.locator("[name=primary_source]")).to_have_value("half")
    await press(tab, "1", "Enter")
    await expect(tab.locator("#problem")).to_contain_text("source check has not been added")
    assert swarm.verdicts("t") == []
    await go(tab, "Enter")
    assert len(swarm.verdicts("t")) == 1


async def test_a_second_tab_replaces_a_verdict_only_after_saying_so(site, open_tab):
    swarm = Swarm(site.deployment)
    await swarm.escalate("t")
    first = await open_tab(f"{site.url}/review")
    second = await open_tab(f"{site.url}/review", beside=first)
    await go(first, "1", "Enter")
    await second.fill("#text", "x" * 5000)
    await press(second, "Enter")
    await expect(second.locator("#problem")).to_contain_text("the limit")
    await press(second, "Escape", "2", "Enter")
    await expect(second.locator("#problem")).to_contain_text("already answered “yes”")
    assert len(swarm.verdicts("t")) == 1
    await go(second, "Enter")
    assert [each.answer for each in swarm.verdicts("t")] == ["yes", "no"]


async def test_a_restart_loses_neither_the_lease_nor_what_was_typed(open_tab, tmp_path):
    async with serving(tmp_path) as site:
        await Swarm(site.deployment).escalate("t")
        tab = await open_tab(f"{site.url}/review")
    await press(tab, "2", "n", *"hm", "Enter")
    await expect(tab.locator("#problem")).to_contain_text("did not answer")
    async with serving(tmp_path, port=int(site.url.rpartition(":")[2])) as site:
        assert "is with other reviewers" in (await site.http.get("/review")).text
        await tab.reload()
        await go(tab, "Enter")
        (verdict,) = Swarm(site.deployment).verdicts("t")
        assert (verdict.answer, verdict.note) == ("no", "hm")


async def test_a_lease_needs_a_reviewer_who_is_there(site, open_tab):
    swarm = Swarm(site.deployment)
    await swarm.escalate("t")
    tab = await open_tab(f"{site.url}/review", clock=True)
    await tab.clock.fast_forward("10:00")
    await expect(tab.locator("#lease")).to_contain_text("may go to somebody else")
    lapse = time.time() + LEASE_S
    await tab.clock.run_for("00:30")
    await tab.evaluate("fetch('/health')")  # behind any renewal that has set out
    assert swarm.ledger.queue.holder("t", lapse) is None
    await press(tab, "2")
    await tab.clock.fast_forward("00:01")
    await swarm.until(lambda: swarm.ledger.queue.holder("t", lapse))
    await expect(tab.locator("#lease")).to_be_hidden()


async def test_an_empty_page_takes_a_new_case_only_for_somebody_who_is_there(site, open_tab):
    swarm = Swarm(site.deployment)
    tab = await open_tab(f"{site.url}/review", clock=True)
    await tab.clock.fast_forward("10:00")
    await swarm.escalate("t")
    await expect(tab.locator("#nothing")).to_contain_text("A case is waiting")
    assert swarm.ledger.queue.leased(time.time()) == 0
    await tab.mouse.move(9, 9)
    await tab.clock.fast_forward("00:02")
    await expect(tab.locator("#task")).to_have_text("t")


async def test_signing_in_from_a_second_tab_leaves_both_working(open_tab, tmp_path):
    async with serving(tmp_path, keyring=Keyring([SECRET])) as site:
        swarm = Swarm(site.deployment, site.keyring)
        await swarm.escalate("t")
        first = await open_tab(f"{site.url}/review")
        second = await open_tab(f"{site.url}/tasks", beside=first)
        for tab in (first, second):
            await tab.fill("[name=identity]", site.key("reviewer"))
            await go(tab, "Enter")
        await expect(second.locator("h1")).to_have_text("Tasks")
        await go(first, "2", "Enter")
        assert swarm.ledger.answer("t").answer == "no"
