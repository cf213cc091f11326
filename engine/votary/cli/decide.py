import typer

from votary.cli import options
from votary.cli.batch import Truth, Votes, finish, reading
from votary.files.cases import labelled_cases
from votary.files.hints import hints_from
from votary.files.outcomes import outcome_writer
from votary.files.paths import check_outputs
from votary.files.policy import choose_policies
from votary.files.votes import FileCase
from votary.messages import Reject
from votary.offline import deciding as batch
from votary.report.decided import decided_document
from votary.report.document import counted

app = typer.Typer(add_completion=False)


@app.command()
def decide(
    votes: Votes,
    truth: Truth,
    policy: options.PolicyFile = None,
    domain: options.Domain = None,
    max_error: options.MaxError = None,
    out: options.Out = None,
    report: options.Report = None,
    columns: options.Columns = None,
    missing: options.Missing = None,
) -> None:
    """Learn from the tasks that have a truth, and decide the rest or send them to review."""
    check_outputs([out, report], [votes, truth, policy])
    policies = choose_policies(policy, domain, max_error)
    hints = hints_from(columns, missing)
    with (
        reading(votes, truth, hints, policies, only=bool(domain)) as (voted, known, steps),
        outcome_writer(out) as write,
    ):
        histories = labelled_cases(voted, known)
        cases = [case for case in voted.cases if case.task not in known.answers]
        ahead: dict[str, list[FileCase]] = {name: [] for name in histories}
        for case in cases:
            ahead.setdefault(case.domain, []).append(case)

        domains = {}
        for name in ahead:
            history = histories.get(name, [])
            steps.start(f"Learning from {counted(len(history), 'labelled task')}")
            domains[name] = batch.learn(name, policies.of(name), history, ahead[name])

        tracked = steps.track(f"Deciding {counted(len(cases), 'task')}", cases)
        for output in batch.decide(tracked, [each.weights for each in domains.values()]):
            if isinstance(output, Reject):
                voted.notices.refuse(output)
            else:
                write(output)
                domains[output.domain].totals.add(output)
    document = decided_document(f"{votes.name}, with {truth.name}", list(domains.values()))
    finish(document, voted.notices.rejected + known.notices.rejected, out, report)
