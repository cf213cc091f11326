"""`votary worker`."""

import sys
from typing import Annotated

import typer

from votary.cli.options import DEFAULT_PREFIX, Kafka, Prefix
from votary.errors import InputError
from votary.kafka.connection import Connection
from votary.logs import configure_logging
from votary.settings import Settings

app = typer.Typer(add_completion=False)


@app.command()
def worker(
    kafka: Kafka = None,
    prefix: Prefix = DEFAULT_PREFIX,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Serve /health, /ready and /metrics.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address for --port.")] = "127.0.0.1",
    accept_loss: Annotated[
        bool,
        typer.Option(
            "--accept-loss",
            help="Go on although retention has removed input or state that a partition needs.",
        ),
    ] = False,
) -> None:
    """Run a stream processor on Kafka. Workers with one prefix share its partitions.

    It restarts itself after a fault, and exits with status 1 when a restart cannot help.
    """
    if kafka is None:
        raise InputError("a worker needs Kafka: give --kafka HOST:PORT, or set VOTARY_KAFKA")
    if sys.platform == "win32":
        raise InputError("a worker needs Linux or macOS; on Windows, use WSL or a container")
    connection = Connection(kafka, prefix)
    # Faust takes a second to import, which help and a mistyped flag need not wait for.
    from votary.kafka.worker.process import WorkerProcess

    configure_logging()
    process = WorkerProcess(connection, Settings().keyring(), accept_loss=accept_loss)
    if port is not None:
        process.serve(host, port)
    process.run()
