"""Flags that several commands share, so that each means the same everywhere."""

from pathlib import Path
from typing import Annotated

from typer import Option

PolicyFile = Annotated[Path | None, Option("--policy", help="A policy file (TOML).")]
Domain = Annotated[str | None, Option("--domain", help="The kind of question.")]
MaxError = Annotated[
    float | None,
    Option("--max-error", help="The share of decisions that may be wrong (default 0.05)."),
]
Out = Annotated[
    Path | None, Option("--out", help="Write the outcomes: JSON Lines, or CSV if named so.")
]
Report = Annotated[Path | None, Option("--report", help="Write a self-contained HTML report.")]
Load = Annotated[
    Path | None, Option("--load", help="A fit from `decide --save` or `Consensus.save`.")
]
Columns = Annotated[
    list[str] | None,
    Option(
        "--columns",
        metavar="ROLE=NAME,...",
        help="Name the file's columns or JSON keys, as in task=HITId,agent=WorkerId,answer=Label.",
    ),
]
Missing = Annotated[
    list[str] | None,
    Option("--missing", metavar="VALUE", help="What stands for no answer, such as NA. Repeatable."),
]

Kafka = Annotated[
    str | None, Option("--kafka", envvar="VOTARY_KAFKA", help="Kafka brokers, as HOST:PORT.")
]
Database = Annotated[
    str | None,
    Option("--database", envvar="VOTARY_DATABASE", help="PostgreSQL, as postgresql://HOST/NAME."),
]
Prefix = Annotated[str, Option("--prefix", envvar="VOTARY_PREFIX", help="The topics' prefix.")]
Url = Annotated[str | None, Option("--url", envvar="VOTARY_URL", help="A `votary serve` address.")]
DEFAULT_PREFIX = "votary"
