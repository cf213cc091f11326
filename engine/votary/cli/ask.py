import asyncio
from typing import Annotated
from uuid import uuid4

import typer
from typer import Option

from votary.cli.events import print_event
from votary.cli.options import DEFAULT_PREFIX, Domain, Kafka, Prefix, Url
from votary.cli.remote import Target, note, run
from votary.client.client import client_over
from votary.errors import VotaryError
from votary.messages import Review
from votary.messages.base import DEFAULT_DOMAIN
from votary.messages.context import split_pair

app = typer.Typer(add_completion=False)


@app.command()
def ask(
    question: str,
    option: Annotated[list[str] | None, Option(help="A possible answer. Repeat it.")] = None,
    domain: Domain = None,
    task: Annotated[
        str | None, Option(help="An id. Asking again with it gives the stored outcome.")
    ] = None,
    panel: Annotated[list[str] | None, Option(help="An agent to wait for. Repeat it.")] = None,
    deadline: Annotated[float | None, Option(help="Seconds that the agents have.")] = None,
    image: Annotated[list[str] | None, Option(help="A picture's URL. Repeat it.")] = None,
    metadata: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Comes back on the outcome. Repeat it.")
    ] = None,
    final: Annotated[
        bool, Option("--final", help="Print the final answer, waiting for a person if need be.")
    ] = False,
    timeout: Annotated[float | None, Option(min=0, help="Seconds to wait at most.")] = None,
    url: Url = None,
    kafka: Kafka = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Ask the agents a question, and print its outcome: in words on a terminal, or else as JSON."""
    task_id = uuid4().hex if task is None else task
    labels = dict(map(split_pair, metadata or ()))

    async def wait() -> None:
        async with (
            Target(url, kafka, prefix).open("requester") as transport,
            asyncio.timeout(timeout),
        ):
            client = client_over(transport)
            outcome = await client.ask(
                question,
                options=option or (),
                domain=domain or DEFAULT_DOMAIN,
                task=task_id,
                panel=panel or (),
                deadline_s=deadline,
                metadata=labels,
                images=image or (),
            )
            if not outcome.votes:
                note("No agent voted. Are any running, for this domain? See `votary agent`.")
            if final and isinstance(outcome, Review):
                note(f"Task {task_id!r} went to review ({', '.join(outcome.reasons)}).")
            print_event(await client.final_answer(task_id) if final else outcome)

    try:
        run(wait())
    except TimeoutError:
        raise VotaryError(
            f"no {'final answer' if final else 'outcome'} after {timeout:g} s; "
            f"to go on waiting, ask again with --task {task_id!r}"
        ) from None
