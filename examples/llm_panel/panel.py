"""The panel, and the loop that asks it and stands in for a reviewer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from examples.llm_panel.words import EXAMPLES, OPTIONS
from votary.client import Client
from votary.messages import Decision, Outcome, Policy, PolicyChange, Task
from votary_agents import Agent, agent, llm_agent, running

_TASKS_PER_LINE = 50


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    truth: str

    @property
    def is_decided(self) -> bool:
        return isinstance(self.outcome, Decision)

    @property
    def is_wrong(self) -> bool:
        return isinstance(self.outcome, Decision) and self.outcome.answer != self.truth

    @property
    def needs_person(self) -> bool:
        return not self.is_decided or self.outcome.audit.chosen


def build_panel(servers: Mapping[str, str], flan_checkpoint: Path) -> list[Agent]:
    """One agent for each model behind llama.cpp, and a plain function for FLAN-T5."""
    from examples.llm_panel.flan_t5 import FlanT5

    flan_t5 = FlanT5(flan_checkpoint)

    @agent("flan-t5-small", concurrency=1)
    def flan(task: Task) -> tuple[str, float]:
        prompt = f"Review: {task.question}\nIs this review positive or negative?"
        return max(flan_t5.chances(prompt, OPTIONS).items(), key=lambda pair: pair[1])

    return [*(served_agent(name, f"{url}/v1") for name, url in servers.items()), flan]


def served_agent(name: str, base_url: str) -> Agent:
    return llm_agent(
        name,
        base_url=base_url,
        model=name,
        confidence="logprobs",
        instructions="Say whether each word is positive or negative.",
        examples=EXAMPLES,
        reply_with="option",  # models this small cannot map options to letters
        max_tokens=1,
        concurrency=1,
    )


async def ask_all(
    panel: Sequence[Agent], url: str, words: Sequence[tuple[str, str]], max_error: float
) -> list[Result]:
    names = tuple(each.name for each in panel)
    policy = Policy(max_error=max_error, panel=names, options=OPTIONS, deadline_s=120)
    results = []
    async with running(*panel, url=url), Client(url) as client:
        async with client.subscribe("calibrations") as announcements:
            await client.publish(PolicyChange(id="words", policy=policy))
            await anext(announcements)
        print("\nA person gets the reviews, and a tenth of the decisions as audits.")
        print(f"\n{'tasks':>11}  to a person  decided  wrong")
        for number, (word, truth) in enumerate(words, 1):
            result = Result(await client.ask(word, task=f"word-{number}"), truth)
            # The engine learns a truth only when it asks for one, as it would from a reviewer.
            if result.needs_person:
                await client.verdict(result.outcome.task, truth)
            results.append(result)
            if number % _TASKS_PER_LINE == 0 or number == len(words):
                _print_line(results, (number - 1) // _TASKS_PER_LINE * _TASKS_PER_LINE)
    return results


def _print_line(results: Sequence[Result], after: int) -> None:
    latest = results[after:]
    print(
        f"{f'{after + 1}-{len(results)}':>11}"
        f"{sum(each.needs_person for each in latest):13}"
        f"{sum(each.is_decided for each in latest):9}"
        f"{sum(each.is_wrong for each in latest):7}",
        flush=True,
    )
