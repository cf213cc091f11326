"""What an answer cost, by the tokens that the server counted and the swarm file's prices."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from votary_agents.llm.settings import LanguageModelSettings

_Tokens = Annotated[int, Meta(ge=0, le=10**8)]


class _Details(Struct):
    cached_tokens: _Tokens | None = None


class _Usage(Struct):
    prompt_tokens: _Tokens
    completion_tokens: _Tokens
    total_tokens: _Tokens | None = None
    prompt_tokens_details: _Details | None = None


def cost_of(usages: Sequence[object], settings: LanguageModelSettings) -> float | None:
    """None unless there are prices and every reply had its `usage`."""
    if settings.input_price is None or settings.output_price is None or not usages:
        return None
    try:
        counts = msgspec.convert(usages, list[_Usage])
    except msgspec.ValidationError:
        return None
    cached_price = settings.cached_input_price
    discount = 0.0 if cached_price is None else settings.input_price - cached_price
    total = 0.0
    for each in counts:
        cached = (each.prompt_tokens_details or _Details()).cached_tokens or 0
        # Some servers count a model's thinking in the total alone.
        written = max(each.completion_tokens, (each.total_tokens or 0) - each.prompt_tokens)
        total += each.prompt_tokens * settings.input_price + written * settings.output_price
        total -= min(cached, each.prompt_tokens) * discount
    return total / 1e6
