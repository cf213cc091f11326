"""Keeps agents of release 0.1.0 running in a deployment that uses kinds which they do not know.

Every agent reads every domain's tasks and calibrations, and those stop at an unknown kind. So there
such a kind travels as `text`, with the real one in `read_as`. Decoding puts it back.
"""

from copy import copy
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import force_setattr

from votary.messages.base import KINDS_OF_VERSION_2

_StructT = TypeVar("_StructT", bound=Struct)


def masked(shape: _StructT) -> _StructT:
    """A task or a policy, good only for encoding."""
    if (kind := getattr(shape, "kind", None)) not in KINDS_OF_VERSION_2:
        return shape
    shape = copy(shape)
    force_setattr(shape, "kind", "text")
    force_setattr(shape, "read_as", kind)
    return shape


def unmask(shape: Any) -> None:
    force_setattr(shape, "kind", shape.read_as)
    force_setattr(shape, "read_as", None)
