"""`votary agent`."""

from pathlib import Path
from typing import Annotated

import typer

from votary.cli import options
from votary.logs import configure_logging
from votary_agents.runner import run
from votary_agents.swarm_file import read_swarm

app = typer.Typer(add_completion=False)


@app.command()
def agent(
    swarm: Annotated[Path, typer.Argument(help="A swarm file (TOML).")],
    only: Annotated[
        list[str] | None, typer.Option("--only", help="Run just this agent. May be repeated.")
    ] = None,
    list_models: Annotated[
        bool, typer.Option("--list", help="Print each agent's name and model id, and exit.")
    ] = False,
    url: options.Url = None,
    kafka: options.Kafka = None,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
) -> None:
    """Run the panel of a swarm file until it is stopped. Start it again for replicas."""
    configure_logging()
    panel = read_swarm(swarm)
    if only:
        panel = panel.only(only)
    if list_models:
        for each in panel.agents:
            print(each.name, each.model, sep="\t")
        return
    run(*panel.agents, url=url, kafka=kafka, prefix=prefix, keys=panel.keys())
