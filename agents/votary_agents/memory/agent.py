"""An agent that answers from a `Memory`."""

from collections.abc import Iterable

from votary.messages import Task
from votary.messages.answers import is_number, normalise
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
        return Reply(recalled.answer, recalled.trust, recalled.statement.text, recalled.claims)

    return agent(name, model=model, domains=domains)(answer)
