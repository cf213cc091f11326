import re
from types import SimpleNamespace

import pytest

from tests.support.browser import Swarm
from tests.support.console import form_in
from tests.support.service import SECRET, serving
from votary.keys.signing import Keyring
from votary.messages import RulesChange
from votary.service.console import pages, visits

PAGES = ("/", "/review", "/models", "/tasks", "/task?id=t", "/tasks/export")
FORMS = ("verdict", "skip", "unskip", "look", "renew", "check", "withdraw")


async def test_nothing_is_shown_or_changed_before_signing_in(keyed_service):
    for address in PAGES:
        response = await keyed_service.http.get(address)
        assert (response.status_code, response.text) == (303, "")
        assert response.headers["location"].startswith("/sign-in")
    for form in FORMS:
        assert (await keyed_service.http.post(f"/review/{form}?task=t")).status_code == 401


async def test_only_the_keys_of_reviewers_and_operators_sign_in(keyed_service, visit):
    visitor = await visit(keyed_service, None)
    await visitor.open("/tasks", state="waiting")
    stranger = Keyring(["another secret, also long enough to be taken"]).issue("x", "operator")
    for key, why in (
        ("hunter2", "That is not a key"),
        (stranger.token, "not from a secret that this deployment accepts"),
        (keyed_service.key("agent"), "for reviewers and operators"),
    ):
        assert why in await visitor.submit("/sign-in", identity=key)
        assert key not in visitor.page.text
    await visitor.submit("/sign-in", identity=keyed_service.key("reviewer"))
    assert visitor.page.url.raw_path == b"/tasks?state=waiting"


@pytest.mark.parametrize(
    "address", ["//example.invalid", "/\\example.invalid", "https://a.invalid"]
)
async def test_signing_in_never_leads_to_another_site(service, visit, address):
    visitor = await visit(service, None)
    await visitor.open("/sign-in")
    _, fields = form_in(visitor.page, "/sign-in")
    response = await visitor.http.post(
        "/sign-in",
        params={"next": address},
        data=fields | {"identity": "x"},
        follow_redirects=False,
    )
    assert response.headers["location"] == "/"


async def test_the_session_cookie_is_hidden_from_scripts_and_holds_no_key(keyed_service, visit):
    reviewer = await visit(keyed_service)
    cookie = reviewer.page.history[0].headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=lax" in cookie
    assert keyed_service.key("reviewer").split(".")[-1] not in cookie


@pytest.mark.parametrize("end", ["signing out", "revocation", "expiry", "tampering"])
async def test_a_session_ends(keyed_service, visit, monkeypatch, end):
    reviewer = await visit(keyed_service)
    assert reviewer.page.url.path == "/"
    if end == "signing out":
        await reviewer.submit("/sign-out")
    elif end == "revocation":
        key_id = keyed_service.keyring.issue("reviewer-1", "reviewer").identity.key_id
        swarm = Swarm(keyed_service.deployment, keyed_service.keyring)
        await swarm.send(RulesChange(id="r", revoke=(key_id,)), "operator-1", "operator")
    elif end == "expiry":
        later = pages.time.time() + visits.SESSION_S + 1
        monkeypatch.setattr(pages, "time", SimpleNamespace(time=lambda: later))
    else:
        (cookie,) = (each for each in reviewer.http.cookies.jar if each.name == "votary_session")
        cookie.value = f"9{cookie.value}"
    await reviewer.open("/")
    assert reviewer.page.url.path == "/sign-in"


async def test_a_session_and_its_open_form_outlive_a_restart(tmp_path, visit):
    async with serving(tmp_path, keyring=Keyring([SECRET])) as service:
        await Swarm(service.deployment, service.keyring).escalate("t")
        reviewer = await visit(service)
        await reviewer.open("/review")
    async with serving(tmp_path, keyring=Keyring([SECRET])) as service:
        reviewer.http.base_url = service.url
        assert "Saved “no”" in await reviewer.submit("/review/verdict", choice="1")


async def test_a_form_needs_the_token_of_its_own_session(keyed_service, visit):
    swarm = Swarm(keyed_service.deployment, keyed_service.keyring)
    await swarm.escalate("t")
    reviewer, other = await visit(keyed_service), await visit(keyed_service, "reviewer-2")
    await reviewer.open("/review")
    address, fields = form_in(reviewer.page, "/review/verdict")
    fields["choice"] = "0"
    for token in ("", "é", form_in(other.page, "/sign-out")[1]["csrf"]):
        for each in (address, "/sign-in", "/sign-out", *(f"/review/{f}?task=t" for f in FORMS)):
            response = await reviewer.http.post(each, data=fields | {"csrf": token})
            assert response.status_code == 403, each
    response = await reviewer.http.post(
        address, data=fields, headers={"sec-fetch-site": "same-site"}
    )
    assert (response.status_code, swarm.verdicts("t")) == (403, [])


async def test_a_huge_form_is_refused(service):
    assert (await service.http.post("/sign-in", content=b"a" * 1_000_000)).status_code == 413


async def test_pages_allow_nothing_inline_and_load_only_the_services_own_files(service):
    await Swarm(service.deployment).escalate("t")
    for address in (*PAGES[:-1], "/sign-in", "/task?id=missing"):
        response = await service.http.get(address)
        policy = response.headers["content-security-policy"]
        assert policy.startswith("default-src 'none'")
        assert "unsafe" not in policy
        for target in re.findall(r'(?:src|href)="([^"]*)"', response.text):
            assert re.match("/(?!/)", target), target
            if target.startswith("/static/"):
                assert (await service.http.get(target)).status_code == 200
    assert (await service.http.get("/static/pages.py")).status_code == 404
