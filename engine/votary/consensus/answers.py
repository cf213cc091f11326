"""The core compares answers by the same keys as the wire contract checks options by."""

from votary.messages.answers import is_number, normalise

__all__ = ["is_number", "normalise"]
