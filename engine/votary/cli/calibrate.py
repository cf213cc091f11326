from pathlib import Path
from typing import Annotated
from uuid import uuid4

import typer
from msgspec.structs import replace

from votary.cli.options import (
    DEFAULT_PREFIX,
    Columns,
    Domain,
    Kafka,
    MaxError,
    Missing,
    PolicyFile,
    Prefix,
    Url,
)
from votary.cli.remote import (
    Target,
    Timeout,
    note,
    policy_changes,
    run,
    send_all,
    standing,
    until_live,
)
from votary.files.cases import labelled_cases
from votary.files.hints import hints_from
from votary.files.matching import read_matched
from votary.files.policy import choose_policies
from votary.messages import Policy
from votary.messages.history import histories
from votary.report.document import visible

app = typer.Typer(add_completion=False)


@app.command()
def calibrate(
    votes: Annotated[Path, typer.Argument(help="Past votes: CSV, JSON or Parquet.")],
    truth: Annotated[Path, typer.Option(help="The true answers of a fair sample of those tasks.")],
    policy: PolicyFile = None,
    domain: Domain = None,
    max_error: MaxError = None,
    timeout: Timeout = 300,
    url: Url = None,
    kafka: Kafka = None,
    prefix: Prefix = DEFAULT_PREFIX,
    columns: Columns = None,
    missing: Missing = None,
) -> None:
    """Give the learner labelled history, and wait until the weights are live.

    The deployment keeps its policy, unless --policy or --max-error changes it.
    """
    chosen = choose_policies(policy, domain, max_error)
    hints = hints_from(columns, missing)
    past, answers = read_matched(votes, truth, hints, chosen, only=bool(domain))
    try:
        domains = labelled_cases(past, answers)
    finally:
        for line in (*past.notices.lines(), *answers.notices.lines()):
            note(line)
    policies = {name: chosen.of(name) for name in domains} if policy else {}

    async def send() -> None:
        async with Target(url, kafka, prefix).open() as transport:
            if policy is None and max_error is not None:
                live = await transport.calibrations()
                for name in domains:
                    current = live[name].policy if name in live else Policy()
                    policies[name] = replace(current, max_error=max_error)
            await send_all(transport, policy_changes(policies))
            awaited = {}
            for name, cases in domains.items():
                parts = list(histories(uuid4().hex, name, cases))
                await send_all(transport, parts)
                awaited[name] = parts[-1].id
            for each in (await until_live(transport, awaited, timeout)).values():
                print(standing(each))
                for model in each.models:
                    wrong = f"{model.profile.error_rate:.1%} wrong"
                    print(visible(f"  {model.model}: {wrong} on {model.labels:,} labels"))

    run(send())
