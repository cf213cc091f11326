"""An agent that answers from a `Memory`."""

from collections.abc import Iterable

from votary.messages import Task
from votary.messages.answers import is_number, normalise
from votary.messages.kinds import keys_for, not_of_kind
from votary_agents.definition import Abstain, Agent, Reply, agent
from votary_agents.memory.store import Memory


def memory_agent(
    name: str, memory: Memory, *, model: str | None = None, domains: Iterable[str] = ()
) -> Agent:
    """Vote for the recalled answer, with its trust as the confidence and its claims as they are.

    It abstains unless it knows the very subject of the question and trusts an answer that fits.
    """

    def answer(task: Task) -> Reply:
        if task.images:
            raise Abstain("unsupported: a stored fact says nothing about an image")
        if task.fields:
            raise Abstain(
                "unsupported: a stored fact is one answer, and the task asks for a record"
            )
        recalled = memory.recall(task.question)
        if recalled is None:
            raise Abstain("nothing is remembered about this")
        if recalled.answer is None:
            raise Abstain(recalled.statement.text)
        key = normalise(recalled.answer)
        if task.options and key not in map(normalise, task.options):
            raise Abstain("the remembered answer is not among the options")
        if task.kind == "number" and not is_number(key):
            raise Abstain("the remembered answer is not a number")
        # The store takes 007 for 7, and 1.200 for 1.2.
        if len(set(map(keys_for(task), recalled._spellings))) > 1:
            raise Abstain("the sources spell the answer in ways that differ for this task")
        if not keys_for(task)(recalled.answer):
            raise Abstain(f"the remembered answer is {not_of_kind(task.kind)}")
        return Reply(recalled.answer, recalled.trust, recalled.statement.text, recalled.claims)

    return agent(name, model=model, domains=domains)(answer)
