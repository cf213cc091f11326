import asyncio
import json
import sys
from collections import defaultdict
from typing import Annotated, Any

import typer
from typer import Option

from votary.cli.options import DEFAULT_PREFIX, Kafka, Prefix
from votary.errors import InputError
from votary.kafka.acls import ROLES, acls_for
from votary.kafka.connection import Connection, Credentials
from votary.kafka.first_rules import require_signatures
from votary.kafka.topics import (
    DEFAULT_PARTITIONS,
    DEFAULT_REPLICAS,
    TOPICS,
    check_topics,
    create_topics,
)
from votary.settings import Settings

app = typer.Typer(add_completion=False, no_args_is_help=True, help="The deployment's topics.")

_PARTITIONS_HELP = "The most workers that can share the load. It cannot change later."


@app.command()
def create(
    kafka: Kafka = None,
    prefix: Prefix = DEFAULT_PREFIX,
    partitions: Annotated[
        int | None, Option(min=1, max=1000, help=_PARTITIONS_HELP, show_default="4")
    ] = None,
    replicas: Annotated[
        int | None, Option(min=1, max=100, help="Copies of each partition.", show_default="up to 3")
    ] = None,
) -> None:
    """Create the topics that are missing, and check the settings of all.

    With VOTARY_SECRET set, the deployment accepts only signed records from then on.
    """
    if not kafka:
        raise InputError("say where Kafka is, with --kafka HOST:PORT or VOTARY_KAFKA")
    connection = Connection(kafka, prefix)
    keyring = Settings().keyring()
    created = asyncio.run(create_topics(connection, partitions, replicas))
    for name in created:
        print("created", name)
    layout = asyncio.run(check_topics(connection))
    count = layout.partitions
    print(f"All {len(TOPICS)} topics of {prefix!r} are ready, with {count} partitions in inbox.")
    kept = f"Each partition has {layout.replicas} replica{'s' * (layout.replicas > 1)}"
    if created and not replicas and layout.replicas < DEFAULT_REPLICAS:
        kept += f", as Kafka has too few brokers for {DEFAULT_REPLICAS}"
    print(f"{kept}.")
    for warning in layout.warnings:
        print(f"Warning: {warning}.", file=sys.stderr)
    if keyring:
        asyncio.run(require_signatures(connection, keyring))
        print("Every record must be signed.")


@app.command()
def describe(
    kafka: Annotated[str | None, Option("--kafka", hidden=True)] = None,
    prefix: Prefix = DEFAULT_PREFIX,
    partitions: Annotated[int, Option(min=1, max=1000, help=_PARTITIONS_HELP)] = DEFAULT_PARTITIONS,
    as_json: Annotated[bool, Option("--json", help="Print JSON, for provisioning tools.")] = False,
) -> None:
    """Print the topics, settings and ACLs to ask a platform team for. Needs no broker."""
    # Only names are needed, so whatever credentials the environment holds are left out.
    plan = _plan(Connection("unused", prefix, Credentials.model_construct()), partitions)
    print(json.dumps(plan, indent=2) if as_json else _as_text(plan))


def _plan(names: Connection, partitions: int) -> dict[str, Any]:
    return {
        "topics": [
            {
                "name": names.topic(topic.name),
                "purpose": topic.purpose,
                "partitions": partitions if topic.follows_inbox else 1,
                "settings": topic.settings(),
            }
            for topic in TOPICS.values()
        ],
        "acls": {
            role: [acl._asdict() for acl in acls_for(role, names, partitions)] for role in ROLES
        },
    }


def _as_text(plan: dict[str, Any]) -> str:
    lines = ["Topics", ""]
    for topic in plan["topics"]:
        lines.append(f"  {topic['name']}: {topic['purpose']}")
        settings = {"partitions": topic["partitions"], **topic["settings"]}
        lines.append("    " + " ".join(f"{key}={value}" for key, value in settings.items()))
    lines += ["", "ACLs (allow, literal names)"]
    for role, acls in plan["acls"].items():
        lines += ["", f"  {role}: {ROLES[role].purpose}"]
        operations = defaultdict(list)
        for acl in acls:
            operations[f"{acl['resource']} {acl['name']}"].append(acl["operation"])
        width = max(map(len, operations))
        lines += [f"    {name:<{width}}  {', '.join(each)}" for name, each in operations.items()]
    lines += ["", "In an agent's group, NAME stands for the agent's name."]
    return "\n".join(lines)
