"""Any task by id, the list with its filters, and the export."""

import asyncio
import csv
import io
from collections.abc import AsyncIterator, Iterable
from datetime import UTC, datetime
from typing import Literal, get_args

from litestar import get
from litestar.di import NamedDependency
from litestar.response import Stream
from msgspec import Struct
from msgspec.structs import asdict

from votary.files.outcomes import spreadsheet_safe
from votary.keys.roles import NotAuthorizedError
from votary.ledger import Ledger, Story
from votary.ledger.narrative import question_of
from votary.ledger.search import Filter, State, search
from votary.messages import Decision, Review, encode
from votary.messages.base import Id
from votary.service.console.pages import HEADERS, Html, Page
from votary.service.console.rendering import link

_PAGE_TASKS = 50
_COLUMNS = (
    *("task", "domain", "closed_at", "type", "final_answer", "source", "revision", "decision"),
    *("best_guess", "confidence", "reasons", "audit", "reviewer", "label", "in_bound"),
    *("question", "v"),
)


class _One(Struct):
    id: Id


class _Export(Struct):
    format: Literal["csv", "jsonl"] = "csv"


@get("/task")
async def task_story(page: NamedDependency[Page]) -> Html:
    story, queue, name = page.story(page.query(_One).id), page.ledger.queue, page.visitor.name
    if story.waiting is None and story.outcome is not None:
        queue.mark(story.task, name, "looked")
    elif (
        story.waiting is None
        or story.waiting.blind
        or not queue.has_mark(story.task, name, "looked")
    ):
        story = story.blinded(name)
    return page.render("story.html", story=story, domain=None)


@get("/tasks")
async def task_list(page: NamedDependency[Page]) -> Html:
    wanted = page.query(Filter)
    is_lookup = wanted == Filter(id=wanted.id)
    if wanted.id and is_lookup and page.ledger.story(wanted.id) is not None:
        return page.redirect(link("/task", id=wanted.id))
    found: list[tuple[int, str]] = []
    for piece in search(page.ledger, wanted, keep_audits_blind=True):
        found += piece
        if len(found) > _PAGE_TASKS:
            break
        await asyncio.sleep(0)
    stories = _stories(page.ledger, found[:_PAGE_TASKS])
    for story in stories:
        # The row tells whether the engine agreed, so a correction after it is not blind.
        if story.waiting is None and story.outcome is not None:
            page.ledger.queue.mark(story.task, page.visitor.name, "looked")
    return page.render(
        "tasks.html",
        stories=[s.blinded(page.visitor.name) if s.waiting else s for s in stories],
        wanted=wanted,
        filters={name: value for name, value in asdict(wanted).items() if name != "before"},
        states=get_args(State),
        older=found[_PAGE_TASKS - 1][0] if len(found) > _PAGE_TASKS else None,
    )


@get("/tasks/export")
async def export(page: NamedDependency[Page]) -> Stream:
    if not page.visitor.is_operator:
        raise NotAuthorizedError("an export shows the outcomes of audits, so it is for operators")
    wanted, suffix = page.query(Filter), page.query(_Export).format

    async def content() -> AsyncIterator[bytes]:
        if suffix == "csv":
            yield _csv([_COLUMNS]).encode("utf-8-sig")  # the mark is how Excel tells UTF-8
        for piece in search(page.ledger, wanted, keep_audits_blind=False):
            stories = _stories(page.ledger, piece)
            if suffix == "csv":
                yield _csv(map(_row, stories)).encode()
            else:
                yield b"".join(encode(story) + b"\n" for story in stories)
            await asyncio.sleep(0)

    return Stream(
        content(),
        media_type="text/csv" if suffix == "csv" else "application/jsonl",
        headers={**HEADERS, "content-disposition": f'attachment; filename="tasks.{suffix}"'},
    )


def _stories(ledger: Ledger, found: Iterable[tuple[int, str]]) -> list[Story]:
    return [story for _, task in found if (story := ledger.story(task)) is not None]


def _csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(spreadsheet_safe, row) for row in rows)
    return text.getvalue()


def _row(story: Story) -> list[object]:
    cells: dict[str, object] = {"task": story.task, "domain": story.domain, "v": story.v}
    cells["question"] = question_of(story)
    if (outcome := story.outcome) is not None:
        cells |= {
            "closed_at": f"{datetime.fromtimestamp(outcome.closed_at, UTC):%Y-%m-%dT%H:%M:%SZ}",
            "type": "decision" if isinstance(outcome, Decision) else "review",
            "decision": outcome.answer if isinstance(outcome, Decision) else None,
            "best_guess": outcome.best_guess if isinstance(outcome, Review) else None,
            "confidence": outcome.confidence.value,
            "reasons": " ".join(outcome.reasons),
            "audit": outcome.audit.chosen,
        }
    if (final := story.answer) is not None:
        cells |= {"final_answer": final.answer, "source": final.source, "revision": final.revision}
    if story.verdicts:
        cells["reviewer"] = story.verdicts[-1].verdict.reviewer
    if story.label is not None:
        cells |= {"label": story.label.truth, "in_bound": story.label.in_bound}
    return [cells.get(column) for column in _COLUMNS]


ROUTES = (task_story, task_list, export)
