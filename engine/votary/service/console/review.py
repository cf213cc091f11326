"""The review page. A case's votes are not in it until the reviewer has asked, on the record."""

from typing import Annotated, NamedTuple

from litestar import get, post
from litestar.di import NamedDependency
from msgspec import Meta, Struct

from votary.deployment import UnavailableError
from votary.errors import InputError
from votary.keys.roles import NotAuthorizedError
from votary.ledger import LeaseConflictError, Story
from votary.ledger.narrative import sources, spelt
from votary.ledger.queue import LEASE_S
from votary.messages import Answer, Outcome, Verdict
from votary.messages.answers import is_number, normalise
from votary.messages.base import MAX_ANSWER_CHARACTERS, Id, Line
from votary.service.console.pages import Html, NotFoundError, Page
from votary.service.console.rendering import link

_RENEW_EVERY_S = LEASE_S / 6


class _Queue(Struct):
    """`task` opens that case in place of the next, and `done` is the one just answered."""

    domain: str | None = None
    task: Id | None = None
    done: Id | None = None


class About(Struct):
    """The case that a form is about, and whether its story is the page to go back to."""

    task: Id
    domain: str | None = None
    story: bool = False

    @property
    def address(self) -> str:
        if self.story:
            return link("/task", id=self.task)
        return link("/review", task=self.task, domain=self.domain)


class _VerdictForm(Struct):
    """`closed_at` and `verdicts` say which case the page showed, and how far it had got."""

    id: Id
    closed_at: float
    verdicts: Annotated[int, Meta(ge=0)]
    choice: str = ""
    text: Annotated[str, Meta(max_length=MAX_ANSWER_CHARACTERS)] = ""
    note: Line = ""
    complaint: bool = False


class _Choice(NamedTuple):
    key: str
    text: str


@get("/review")
async def review(page: NamedDependency[Page]) -> Html:
    query, queue, name = page.query(_Queue), page.ledger.queue, page.visitor.name
    if query.task is not None:
        story = page.story(query.task)
        if story.waiting is not None:
            queue.lease(story.task, name, page.now)
        return _case_page(page, story)
    if (waiting := queue.lease_next(name, page.now, query.domain)) is not None:
        return _case_page(page, page.story(waiting.task))
    return page.render(
        "nothing_to_review.html",
        depth=queue.depth(query.domain),
        leased=queue.leased(page.now, query.domain),
        done=_just_done(page),
    )


def _case_page(page: Page, story: Story, problem: str | None = None, status: int = 200) -> Html:
    outcome, name = closed_case(story), page.visitor.name
    is_blind = story.waiting is not None and story.waiting.blind
    has_looked = not is_blind and page.ledger.queue.has_mark(story.task, name, "looked")
    return page.render(
        "review.html",
        status,
        story=story if has_looked else story.blinded(name),
        task=story.blinded(name).request,
        closed_at=outcome.closed_at,
        verdict_count=len(story.verdicts),
        choices=_choices(outcome),
        instructions=page.deployment.steward.learner.policy(outcome.domain).instructions,
        is_blind=is_blind,
        unverified=0 if is_blind else sum(each.in_doubt for each in sources(story)),
        earlier=_own_verdict(story, name),
        depth=page.ledger.queue.depth(page.query(_Queue).domain),
        done=_just_done(page),
        renew_every_s=_RENEW_EVERY_S,
        problem=problem,
        typed={name: page.typed.get(name) for name in _VerdictForm.__struct_fields__},
    )


def closed_case(story: Story) -> Outcome:
    if story.outcome is None:
        raise NotFoundError(f"task {story.task!r} has no outcome yet, so it cannot be reviewed")
    return story.outcome


def _own_verdict(story: Story, name: str) -> Verdict | None:
    return next((v.verdict for v in reversed(story.verdicts) if v.verdict.reviewer == name), None)


def _just_done(page: Page) -> Verdict | None:
    task = page.query(_Queue).done
    story = None if task is None else page.ledger.story(task)
    return None if story is None else _own_verdict(story, page.visitor.name)


def _choices(outcome: Outcome) -> list[_Choice]:
    """Options that are small numbers are their own keys, or 1 would pick the option 0."""
    texts = [spelt(option) for option in outcome.options]
    if all(text.isascii() and text.isdecimal() and len(text) <= 2 for text in texts):
        return [_Choice(text, text) for text in texts]
    return [_Choice(str(place), text) for place, text in enumerate(texts, 1)]


@post("/review/verdict")
async def give_verdict(page: NamedDependency[Page]) -> Html:
    about, form, name = page.query(About), page.form(_VerdictForm), page.visitor.name
    story = page.story(about.task)
    following = page.redirect(link("/review", domain=about.domain, done=about.task))
    if any(each.verdict.id == form.id for each in story.verdicts):
        return following
    _check_still_ours(page, story, form)
    # Whoever answers a settled case may have seen its answer in a list.
    came_late = story.waiting is None and _own_verdict(story, name) is None
    try:
        verdict = Verdict(
            task=about.task,
            answer=_answer(form, closed_case(story)),
            id=form.id,
            reviewer=name,
            saw_votes=came_late or page.ledger.queue.has_mark(about.task, name, "looked"),
            complaint=form.complaint,
            note=form.note,
        )
        await page.submit(verdict)
    except InputError as error:
        return _case_page(page, story, str(error), 400)
    except UnavailableError as error:
        return _case_page(page, story, f"{error}; please submit it again", 503)
    return following


def _check_still_ours(page: Page, story: Story, form: _VerdictForm) -> None:
    name, lost = page.visitor.name, "so your verdict was not recorded"
    if closed_case(story).closed_at != form.closed_at:
        raise LeaseConflictError(f"task {story.task!r} has been asked anew, {lost}")
    if story.waiting is not None:
        try:
            page.ledger.queue.lease(story.task, name, page.now)
        except LeaseConflictError as error:
            raise LeaseConflictError(f"{error}, {lost}") from None
        return
    for each in story.verdicts[form.verdicts :]:
        if (other := each.verdict.reviewer) != name:
            raise LeaseConflictError(f"{other or 'somebody'} has answered {story.task!r}, {lost}")


def _answer(form: _VerdictForm, outcome: Outcome) -> Answer | None:
    if form.choice == "undetermined":
        return None
    if form.choice not in ("", "other"):
        options = {str(place): option for place, option in enumerate(outcome.options)}
        if form.choice not in options:
            raise InputError("that is not one of this case's options")
        return options[form.choice]
    if not (key := normalise(form.text)):
        raise InputError("choose or type an answer first")
    if outcome.kind != "number":
        return form.text
    if not is_number(key):
        raise InputError(f"{form.text!r} is not a number; write it like 1234.5")
    if len(key) > 15:
        return key  # a float would drop digits
    return float(key) if "." in key else int(key)


@post("/review/skip")
async def skip(page: NamedDependency[Page]) -> Html:
    about = page.query(About)
    if page.story(about.task).waiting is not None:
        page.ledger.queue.mark(about.task, page.visitor.name, "skipped")
    return page.redirect(link("/review", domain=about.domain))


@post("/review/unskip")
async def unskip(page: NamedDependency[Page]) -> Html:
    page.ledger.queue.forget_skips(page.visitor.name)
    return page.redirect(link("/review", domain=page.query(_Queue).domain))


@post("/review/look")
async def look(page: NamedDependency[Page]) -> Html:
    about = page.query(About)
    check_may_look(page, page.story(about.task))
    page.ledger.queue.mark(about.task, page.visitor.name, "looked")
    return page.redirect(about.address)


def check_may_look(page: Page, story: Story) -> None:
    closed_case(story)
    if page.ledger.is_blind(story.task):
        raise NotAuthorizedError("an audit is blind: its votes stay hidden until its verdict")


@post("/review/renew")
async def renew(page: NamedDependency[Page]) -> Html:
    task, queue, name = page.query(About).task, page.ledger.queue, page.visitor.name
    if queue.get(task) is None:
        raise LeaseConflictError(f"task {task!r} has been settled in the meantime")
    # A renewal may still be on its way when the reviewer lets the case go.
    if queue.holder(task, page.now) == name or not queue.is_done_with(task, name):
        queue.lease(task, name, page.now)
    return Html("", status_code=200, media_type="text/plain")


ROUTES = (review, give_verdict, skip, unskip, look, renew)
