"""Pydantic's findings as one line that names each key."""

from collections.abc import Callable

import pydantic

_PLAINER = {"missing": "is required", "extra_forbidden": "is not a known key"}


def describe(error: pydantic.ValidationError, table_of: Callable[[str], str] | None = None) -> str:
    """`table_of` gives the name of the table in which a key was written."""
    problems = []
    for problem in error.errors():
        path = [str(part) for part in problem["loc"]]
        if table_of is not None:
            path.insert(0, table_of(path[0] if path else ""))
        key = f"`{'.'.join(path)}`"
        if problem["type"] in _PLAINER:
            problems.append(f"{key} {_PLAINER[problem['type']]}")
        else:
            text = problem["msg"].removeprefix("Value error, ")
            problems.append(f"{key}: {text}" if path else text)
    return "; ".join(problems)
