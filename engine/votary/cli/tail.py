from typing import Annotated, Any

import typer
from typer import Option

from votary.cli.events import print_event
from votary.cli.options import DEFAULT_PREFIX, Domain, Kafka, Prefix, Url
from votary.cli.remote import Target, note, run
from votary.client.client import client_over
from votary.client.transport import Event, Transport
from votary.messages import Calibrations, RecalibrationRequest

app = typer.Typer(add_completion=False)

_TYPES_HELP = "decision, review, answer, audit, task, reject, calibrations or recalibration."


@app.command()
def tail(
    types: Annotated[
        list[str] | None, typer.Argument(help=_TYPES_HELP, show_default="decision review")
    ] = None,
    from_start: Annotated[
        bool, Option("--from-start", help="Begin with all that is retained.")
    ] = False,
    count: Annotated[int | None, Option(min=1, help="Stop after this many.")] = None,
    domain: Domain = None,
    url: Url = None,
    kafka: Kafka = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Print events as they come: in words on a terminal, or else as JSON Lines."""
    wanted: Any = types or ["decision", "review"]

    async def follow() -> None:
        async with (
            Target(url, kafka, prefix).open("subscriber") as transport,
            client_over(transport).subscribe(*wanted, from_start=from_start) as events,
        ):
            if not from_start:
                note(f"Waiting for new events: {', '.join(wanted)}.")
            printed = 0
            async for event in events:
                if domain is None or await _is_about(domain, event, transport):
                    print_event(event)
                    printed += 1
                    if printed == count:
                        return

    run(follow())


async def _is_about(domain: str, event: Event, transport: Transport) -> bool:
    """What happens to a field's models happens to its record too."""
    own: str = getattr(event, "domain", domain)
    if own.startswith(f"{domain}.") and isinstance(event, Calibrations | RecalibrationRequest):
        live = (
            event if isinstance(event, Calibrations) else (await transport.calibrations()).get(own)
        )
        return live is not None and live.part_of == domain
    return own == domain
