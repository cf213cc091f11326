import typer

from votary.cli import options
from votary.cli.batch import Truth, Votes, finish, showing_progress, warn
from votary.files.cases import labelled_cases
from votary.files.outcomes import outcome_writer
from votary.files.paths import check_outputs
from votary.files.policy import choose_policies
from votary.files.truth import read_truth
from votary.files.votes import FileCase, read_votes
from votary.messages import Reject
from votary.report.decided import decided_document
from votary.report.document import counted
from votary.runtime import batch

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
) -> None:
    """Learn from the tasks that have a truth, and decide the rest or send them to review."""
    check_outputs([out, report], [votes, truth, policy])
    policies = choose_policies(policy, domain, max_error)
    with showing_progress() as steps, outcome_writer(out) as write:
        steps.start(f"Reading {votes}")
        truth_file = read_truth(truth)
        votes_file = read_votes(votes, domain=policies.domain, only=domain is not None)
        try:
            histories = labelled_cases(votes_file, truth_file)
            cases = [case for case in votes_file.cases if case.task not in truth_file.answers]
            ahead: dict[str, list[FileCase]] = {name: [] for name in histories}
            for case in cases:
                ahead.setdefault(case.domain, []).append(case)

            domains = {}
            for name in ahead:
                history = histories.get(name, [])
                steps.start(f"Learning from {counted(len(history), 'labelled task')}")
                domains[name] = batch.learn(name, policies.of(name), history, ahead[name])

            steps.start(f"Deciding {counted(len(cases), 'task')}", len(cases))
            for output in batch.decide(cases, [each.weights for each in domains.values()]):
                if isinstance(output, Reject):
                    votes_file.notices.refuse(output)
                    continue
                write(output)
                domains[output.domain].tally.add(output)
                steps.advance()
        finally:
            warn(votes_file.notices, truth_file.notices)
    document = decided_document(f"{votes.name}, with {truth.name}", list(domains.values()))
    finish(document, votes_file.notices.rejected + truth_file.notices.rejected, out, report)
