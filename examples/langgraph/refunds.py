"""A LangGraph graph that pays a refund on the panel's decision, or pauses until a person answers.

    pip install langgraph
    votary serve &
    python examples/langgraph/refunds.py

The three models are stand-ins that read a few keywords. Put your own calls in `ask_models`.
"""

import random
from typing import TypedDict
from uuid import uuid4

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt

from votary import Decision, LabelledCase, PastVote, SyncClient, Task

DOMAIN, OPTIONS = "refunds", ("refund", "decline")
KEYWORDS = {"small": ("twice", "broken"), "medium": ("twice", "late"), "large": ("twice", "never")}


class Ticket(TypedDict, total=False):
    id: str
    text: str
    votes: list[tuple[str, str]]
    answer: str | None
    done: str


def ask_models(text: str) -> list[tuple[str, str]]:
    return [
        (model, "refund" if any(word in text for word in words) else "decline")
        for model, words in KEYWORDS.items()
    ]


def build_graph(client: SyncClient, checkpointer):
    # The votes are a step of their own, so that a retry of `decide` sends the very same ones.
    def vote(ticket: Ticket) -> Ticket:
        return {"votes": ask_models(ticket["text"])}

    def decide(ticket: Ticket) -> Ticket:
        task = Task(task=ticket["id"], domain=DOMAIN, question=ticket["text"], options=OPTIONS)
        outcome = client.decide(task, [PastVote(m, m, answer) for m, answer in ticket["votes"]])
        return {"answer": outcome.answer if isinstance(outcome, Decision) else None}

    def wait_for_person(ticket: Ticket) -> Ticket:
        # A review may end with no answer, and LangGraph cannot resume with a bare None.
        return {"answer": interrupt({"task": ticket["id"]})["answer"]}

    def act(ticket: Ticket) -> Ticket:
        actions = {"refund": "paid the refund", "decline": "sent a polite no"}
        return {"done": actions.get(ticket["answer"], "left it alone")}

    graph = StateGraph(Ticket)
    for node in (vote, decide, wait_for_person, act):
        graph.add_node(node)
    graph.add_edge(START, "vote")
    graph.add_edge("vote", "decide")
    graph.add_conditional_edges("decide", lambda t: "act" if t["answer"] else "wait_for_person")
    graph.add_edge("wait_for_person", "act")
    graph.add_edge("act", END)
    return graph.compile(checkpointer=checkpointer)


def start(graph, task: str, text: str) -> Ticket:
    """The result has `done`, unless the graph has paused."""
    return graph.invoke({"id": task, "text": text}, {"configurable": {"thread_id": task}})


def resume(graph, task: str, answer) -> Ticket:
    """Call it with the task's final answer, from `final_answer` or an `answer` webhook."""
    return graph.invoke(Command(resume={"answer": answer}), {"configurable": {"thread_id": task}})


def made_up_history():
    """Tickets on which the models agree are clear, and the others can go either way."""
    chance = random.Random(0)
    for number in range(400):
        word = chance.choice(["twice", "thanks"] * 4 + ["broken", "late", "never"])
        truth = {"twice": "refund", "thanks": "decline"}.get(word) or chance.choice(OPTIONS)
        votes = tuple(PastVote(model, model, answer) for model, answer in ask_models(word))
        yield LabelledCase(task=f"past-{number}", truth=truth, votes=votes, options=OPTIONS)


def main() -> None:
    with SyncClient() as client:
        client.calibrate(made_up_history(), domain=DOMAIN)
        graph = build_graph(client, InMemorySaver())
        for text in ("I was charged twice.", "The parcel came late."):
            task = f"ticket-{uuid4().hex[:8]}"
            ticket = start(graph, task, text)
            if "done" not in ticket:
                print(f"{text} Paused: answer {task} in the review console.", flush=True)
                ticket = resume(graph, task, client.final_answer(task).answer)
            print(f"{text} The graph {ticket['done']}.", flush=True)


if __name__ == "__main__":
    main()
