"""`votary demo`."""

import asyncio
import signal
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from secrets import randbits
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

from votary.cli import options
from votary.journal import JournalDeployment
from votary.logs import configure_logging
from votary.messages import Outcome
from votary.service.server import check_host, running
from votary.settings import Settings
from votary_agents.demo.swarm import DOMAIN, DRIFT_AFTER_S, DRIFTING_MODEL, demo_world
from votary_agents.simulator.command import LiveKafka, LiveUrl
from votary_agents.simulator.live import Address, play_live, until_first

app = typer.Typer(add_completion=False)


@app.command()
def demo(
    host: Annotated[str, typer.Option(help="Any but loopback needs VOTARY_SECRET.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    url: LiveUrl = None,
    kafka: LiveKafka = None,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
) -> None:
    """Start the service with a simulated swarm, in which one model drifts. Nothing is kept.

    With --url or --kafka, run only the swarm, against a deployment that is already there.
    """
    address = Address(url, kafka, prefix, Settings().keyring())
    if not (url or kafka):
        check_host(host, address.keyring)
    configure_logging()
    with threadpool_limits(1), suppress(asyncio.CancelledError):
        asyncio.run(_run(address, host, port))


async def _run(address: Address, host: str, port: int) -> None:
    _cancel_on_signals()
    async with AsyncExitStack() as exits:
        failures = []
        if not (address.url or address.kafka):
            folder = Path(exits.enter_context(TemporaryDirectory(prefix="votary-demo-")))
            deployment = JournalDeployment(folder, keyring=address.keyring, retention_s=3600)
            await exits.enter_async_context(deployment)
            service = running(deployment, host=host, port=port, keyring=address.keyring)
            url = await exits.enter_async_context(service)
            address = Address(url, None, address.prefix, address.keyring)
            failures.append(_failure_of(deployment))
        swarm = play_live(demo_world(randbits(24)), address, 1.0, _Greeter(address))
        await until_first(swarm, *failures)


async def _failure_of(deployment: JournalDeployment) -> None:
    raise await deployment.failure()


class _Greeter:
    """Prints the address with the first outcome, by when the console has something to show."""

    def __init__(self, address: Address) -> None:
        self._address: Address | None = address

    def __call__(self, outcome: Outcome) -> None:
        if (address := self._address) is None:
            return
        self._address = None
        lines = [
            f"The console is at {address.url}" if address.url else f"Playing into {address.kafka}",
            f"Simulated models are sorting support tickets in the domain {DOMAIN},"
            " and some tickets wait for you.",
            f"In {DRIFT_AFTER_S} seconds {DRIFTING_MODEL} gets worse without saying so."
            " Watch the Overview.",
        ]
        if address.keyring is not None:
            lines.append("Sign in with a key from `votary keys issue visitor --role operator`.")
        print(*lines, "Ctrl+C stops it.", sep="\n", flush=True)


def _cancel_on_signals() -> None:
    task = asyncio.current_task()
    assert task is not None

    def stop(*_: object) -> None:
        if not task.cancelling():
            task.get_loop().call_soon_threadsafe(task.cancel)

    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, stop)
