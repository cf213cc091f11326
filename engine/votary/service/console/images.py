"""Which of a task's images the reviewer's browser may load. The service never fetches one."""

import re
from collections.abc import Iterable

from votary.errors import InputError

# Strict, since it goes into a header, and since parsers of URLs disagree about anything looser.
_ORIGIN = re.compile(r"(https?)://([a-z0-9-]+(?:\.[a-z0-9-]+)*)(?::([0-9]+))?(?=[/?#]|\Z)")
_USUAL_PORTS = {"http": "80", "https": "443"}


def origin_of(url: str) -> str | None:
    if (parts := _ORIGIN.match(url.lower())) is None:
        return None
    scheme, host, port = parts.groups()
    return f"{scheme}://{host}" + ("" if port in (None, _USUAL_PORTS[scheme]) else f":{port}")


def read_origins(given: Iterable[str]) -> tuple[str, ...]:
    origins = []
    for each in given:
        whole = each.strip().removesuffix("/").lower()
        if not _ORIGIN.fullmatch(whole) or (origin := origin_of(whole)) is None:
            raise InputError(
                f"--image-origin takes a scheme and a host with no path or wildcard, such as"
                f" https://files.example.com, not {each!r}"
            )
        origins.append(origin)
    return tuple(origins)
