"""Questions and instructions as Markdown, in which nothing runs, loads or leads elsewhere.

Much of that text was never meant as Markdown, so whatever would swallow its characters is off.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

_PARSER = MarkdownIt("js-default", {"html": False, "breaks": True}).disable(
    ["image", "link", "autolink", "reference", "escape", "entity", "lheading"]
)
_PLAIN = {"paragraph_open", "paragraph_close", "inline", "text", "softbreak", "hardbreak"}


@lru_cache(maxsize=64)
def formatted(text: str) -> Markup | None:
    """None for text with no markup, which reads best with its own spacing."""
    blocks = _PARSER.parse(text)
    for block in blocks:
        _keep_operators(block.children or ())
        _set_attributes(block)
    if all(token.type in _PLAIN for block in blocks for token in (block, *(block.children or ()))):
        return None
    if _is_misread(text, blocks):
        return None
    no_references: dict[str, Any] = {}
    return Markup(_PARSER.renderer.render(blocks, _PARSER.options, no_references))


def _is_misread(text: str, blocks: Sequence[Token]) -> bool:
    """A lone line such as "- 3 + 5?" is no list, and a table drops cells beyond its header's."""
    if "\n" not in text.strip():
        return blocks[0].type != "paragraph_open"
    kept = "".join(block.content + block.info for block in blocks)
    return sum(map(str.isalnum, kept)) < sum(map(str.isalnum, text))


def _keep_operators(tokens: Sequence[Token]) -> None:
    """Takes back the emphasis that `2*3*4` and `__init__` would be read as."""
    are_literal = []
    for place, token in enumerate(tokens):
        if token.tag not in ("em", "strong"):
            continue
        if token.nesting > 0:
            before = tokens[place - 1].content[-1:] if place else ""
            follows_operand = before.isascii() and (before.isalnum() or before in (")", "]"))
            are_literal.append(follows_operand or token.markup == "__")
        if are_literal[-1] if token.nesting > 0 else are_literal.pop():
            token.type, token.content = "text", token.markup


def _set_attributes(block: Token) -> None:
    if alignment := block.attrs.pop("style", None):  # the content security policy forbids these
        block.attrs["class"] = str(alignment).removeprefix("text-align:")
    if block.type == "list_item_open" and block.info:
        block.attrs["value"] = block.info  # or the list would be numbered anew
    if block.nesting > 0 and block.level == 0:
        block.attrs["dir"] = "auto"
