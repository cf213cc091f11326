"""Agents for Votary: from a function, a language model or a classifier to a member of a panel."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from votary_agents.definition import Abstain, Agent, Reply, agent

if TYPE_CHECKING:
    from votary_agents.classifier import classifier_agent
    from votary_agents.llm.model import llm_agent
    from votary_agents.runner import run, running
    from votary_agents.swarm_file import load_swarm

__all__ = [
    "Abstain",
    "Agent",
    "Reply",
    "agent",
    "classifier_agent",
    "llm_agent",
    "load_swarm",
    "run",
    "running",
]

# Imported on first use, so that the simulator and the fact store start without a client.
_MODULES = {
    "classifier_agent": "classifier",
    "llm_agent": "llm.model",
    "load_swarm": "swarm_file",
    "run": "runner",
    "running": "runner",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
