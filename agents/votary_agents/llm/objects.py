"""JSON objects as models write them, with the place of each value.

A strict parser would give no places, which logprobs need, and nothing of an object that was cut
off. One that repairs JSON would make 12 of the `12` that was about to be 1200.
"""

import json
import re
from dataclasses import dataclass

_MOST_OBJECTS, _MOST_ENTRIES, _DEEPEST = 20, 2000, 6
_GAP = r"(?:\s|//[^\n]*+|/\*[^*]*+\*/)*+"
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')"""
_KEY = re.compile(rf"{_GAP}({_QUOTED}|[^\W\d]\w*+)\s*+:")
_OPENS = re.compile(rf"\{{(?={_KEY.pattern})")
_SKIP = re.compile(_GAP)
_STRING = re.compile(rf"{_QUOTED}(?=[ \t\r]*+(?:[,}}\]\n]|/[/*]|\Z))")
# A value with no quotes is whole only once something follows it, and may be 1,200.50.
_BARE = re.compile(
    r"""[^\s"'{}\[\],][^\n{}]{0,200}?"""
    r"""(?=\s*+\}|,\s*+(?:["'}]|[^\W\d]\w*+\s*+:|/[/*])|,?[ \t\r]*+\n|\s++/[/*])"""
)
_BARE_ITEM = re.compile(r"""[^\s"'{}\[\],][^\n,\]]{0,200}?(?=\s*+[,\]])""")


@dataclass(frozen=True)
class Written:
    """A value from `start` to `end`: a text, a list's items or an object's entries."""

    value: "str | list[Written] | Entries"
    start: int
    end: int
    is_whole: bool = True


Entries = tuple[tuple[str, Written], ...]


def objects_in(text: str) -> list[Written]:
    """Each outermost object. A broken one is the last, as what follows may be inside it."""
    found: list[Written] = []
    while opens := _OPENS.search(text, found[-1].end if found else 0):
        if len(found) == _MOST_OBJECTS:  # a model that is stuck in a loop
            return []
        found.append(_collection(text, opens.start(), 0))
        if not found[-1].is_whole:
            break
    return found


def _collection(text: str, start: int, depth: int) -> Written:
    closer = "}" if text[start] == "{" else "]"
    entries: list[tuple[str, Written]] = []
    at, is_whole = start + 1, False
    while depth < _DEEPEST and len(entries) < _MOST_ENTRIES:
        if is_whole := text.startswith(closer, at := _skip(text, at)):
            break
        name = ""
        if closer == "}":
            if not (key := _KEY.match(text, at)):
                break
            name = (_unquoted(key[1]) or "") if key[1][0] in "\"'" else key[1]
            at = key.end()
        if (value := _value(text, _skip(text, at), depth, closer)) is None:
            break
        entries.append((name, value))
        at = value.end
        if not value.is_whole:
            break
        at = _skip(text, at)
        at += text.startswith(",", at)
    held = tuple(entries) if closer == "}" else [value for _, value in entries]
    return Written(held, start, at + is_whole, is_whole)


def _value(text: str, at: int, depth: int, closer: str) -> Written | None:
    if text.startswith(("{", "["), at):
        return _collection(text, at, depth + 1)
    if found := _STRING.match(text, at):
        said = _unquoted(found[0])
        return None if said is None else Written(said, *found.span())
    found = (_BARE if closer == "}" else _BARE_ITEM).match(text, at)
    return found and Written(found[0], *found.span())


def _unquoted(quoted: str) -> str | None:
    if quoted[0] == "'":
        quoted = '"' + quoted[1:-1].replace("\\'", "'").replace('"', '\\"') + '"'
    try:
        return str(json.loads(quoted, strict=False))
    except ValueError:
        return None


def _skip(text: str, at: int) -> int:
    found = _SKIP.match(text, at)
    return found.end() if found else at
