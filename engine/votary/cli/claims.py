import asyncio
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from votary.cli import options
from votary.client import Client
from votary.consensus.statements import shorten
from votary.errors import InputError, VotaryError
from votary.files.paths import read_lines
from votary.messages import Task, encode
from votary.report.document import visible
from votary.sources.scorecard import ClaimScore, check_claims

MAX_FILE_BYTES = 20_000_000

app = typer.Typer(add_completion=False, no_args_is_help=True)


@app.callback()
def claims() -> None:
    """Work with the claims that answers rest on."""


@app.command()
def check(
    before: Annotated[Path, typer.Argument(help="The original record: JSON or JSON Lines.")],
    after: Annotated[Path, typer.Argument(help="Its summary, retrieval result or synthesis.")],
    json: Annotated[bool, typer.Option("--json", help="Print the scorecard as JSON.")] = False,
    review: Annotated[
        bool, typer.Option("--review", help="Send doubtful prose to a deployment's reviewers.")
    ] = False,
    url: options.Url = None,
    kafka: options.Kafka = None,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
) -> None:
    """Exit 1 if a claim lost its status or source id, or rose with no primary source."""
    scorecard = check_claims(_read(before), _read(after))
    if not scorecard.claims:
        raise InputError(
            f"neither {before} nor {after} has a `claims` list, so nothing was checked"
        )
    if json:
        typer.echo(encode(scorecard))
    else:
        for score in scorecard.claims:
            print("\n".join(map(visible, _lines(score))))
    if review and (tasks := scorecard.review_tasks()):
        asyncio.run(_send(tasks, Client(url, kafka=kafka, prefix=prefix)))
        typer.echo(f"Sent for review: {', '.join(task.task for task in tasks)}", err=True)
    if failed := sum(bool(score.problem) for score in scorecard.claims):
        raise VotaryError(f"{failed} of {len(scorecard.claims)} claims failed the check")


def _lines(score: ClaimScore) -> list[str]:
    return [
        f"{'FAIL' if score.problem else 'ok  '} {score.id}: {shorten(score.text)}",
        f"     label: {score.label} ({score.before or 'absent'} -> {score.after or 'absent'})"
        f"   support: {score.support}   relied on: {'yes' if score.relied_on else 'no'}",
        *([f"     {score.problem}"] if score.problem else []),
        *(f"     may imply confirmation: {shorten(sentence)}" for sentence in score.prose),
    ]


def _read(path: Path) -> object:
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes")
    lines = list(read_lines(path))
    if path.suffix.lower() not in (".jsonl", ".ndjson"):
        return _decode("".join(lines), str(path))
    return [_decode(line, f"{path}, line {n}") for n, line in enumerate(lines, 1) if line.strip()]


def _decode(text: str, place: str) -> object:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError as error:
        hint = "; name a file of JSON Lines *.jsonl" if "trailing characters" in str(error) else ""
        raise InputError(f"{place}: {error}{hint}") from None
    except RecursionError:
        raise InputError(f"{place} is nested too deeply") from None


async def _send(tasks: list[Task], client: Client) -> None:
    async with client:
        for reject in await client.publish(*tasks):
            if reject.cause != "late":  # which means that this sentence was sent before
                raise VotaryError(f"the review case was refused: {reject.detail}")
