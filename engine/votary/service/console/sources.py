"""Checking a claim against a primary source. That adds a record, and the old one stays."""

from typing import Annotated, Literal

from litestar import post
from litestar.di import NamedDependency
from msgspec import Meta, Struct

from votary.consensus.statements import shorten
from votary.errors import InputError
from votary.messages import Claim, ClaimVerdict, Verification
from votary.messages.claims import Filled
from votary.service.console.pages import Html, Page
from votary.service.console.review import About, check_may_look, closed_case


class _CheckForm(Struct):
    """`claim` is a place among the outcome's claims, as two agents may choose the same id."""

    id: Annotated[str, Meta(pattern="^[0-9a-f]{1,32}$")]
    claim: Annotated[int, Meta(ge=0)]
    finding: Literal["confirms", "differs", "ambiguous"]
    primary_source: Filled
    version: Filled
    says: Annotated[str, Meta(max_length=1500)] = ""


@post("/review/check")
async def check_claim(page: NamedDependency[Page]) -> Html:
    about, form = page.query(About), page.form(_CheckForm)
    story = page.story(about.task)
    check_may_look(page, story)
    claims = closed_case(story).claims
    if form.claim >= len(claims):
        raise InputError("that is not one of this case's claims")
    record = _record(claims[form.claim], form, page.visitor.name, page.now)
    page.ledger.queue.mark(about.task, page.visitor.name, "looked")
    await page.submit(ClaimVerdict(id=record.id, task=about.task, claim=record))
    return page.redirect(about.address)


def _record(old: Claim, form: _CheckForm, reviewer: str, now: float) -> Claim:
    if form.finding != "confirms" and not form.says:
        raise InputError("write down what the primary source says")
    if form.finding == "confirms" and form.says:
        raise InputError("a source that confirms the claim needs no other wording; clear it")
    differs = form.finding == "differs"
    discrepancy = (
        f"It says {_quoted(form.says)}, not {_quoted(old.text)}." if differs else form.says
    )
    is_address = form.primary_source.startswith(("https://", "http://"))
    return Claim(
        id=f"check-{form.id}-{form.claim}",
        text=form.says if differs else old.text,
        source=form.primary_source,
        url=form.primary_source if is_address else "",
        retrieved_at=now,
        status="ambiguous" if form.finding == "ambiguous" else "verified",
        contradicts=(old.id,) if differs else (),
        relied_on=False,
        verification=Verification(
            by=reviewer,
            primary_source=form.primary_source,
            version=form.version,
            checks=old.id,
            discrepancy=discrepancy,
        ),
    )


def _quoted(text: str) -> str:
    return f"“{shorten(text.rstrip('.'))}”"


ROUTES = (check_claim,)
