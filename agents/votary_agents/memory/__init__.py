"""A store of facts that knows how far to trust each one, and an agent that answers from it."""

from votary_agents.memory.agent import memory_agent
from votary_agents.memory.recollection import Recollection
from votary_agents.memory.store import Memory

__all__ = ["Memory", "Recollection", "memory_agent"]
