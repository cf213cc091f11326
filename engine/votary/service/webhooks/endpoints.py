"""The receivers that the operator names in a file. Nothing else can name one."""

import binascii
import os
import re
from base64 import b64decode
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, get_args

import httpx
import msgspec

from votary.errors import InputError
from votary.files.paths import read_toml
from votary.messages.base import Name
from votary.messages.codec import EventType

WEBHOOKS_VERSION = 1
MAX_WEBHOOKS = 32
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_VARIABLE = re.compile(r"(?!whsec_)[A-Za-z_][A-Za-z0-9_]{0,62}")
_SECRET_BYTES = range(24, 65)
_MAKE_ONE = "`echo whsec_$(votary keys secret)` makes one"


@dataclass(frozen=True)
class Endpoint:
    """A URL may hold a password or a token, so only the name is ever shown."""

    name: str
    url: httpx.URL = field(repr=False)
    secrets: tuple[bytes, ...] = field(repr=False)
    types: tuple[EventType, ...]
    domain: str | None = None


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    url: str
    types: Annotated[tuple[EventType, ...], msgspec.Meta(min_length=1)] = (
        "decision",
        "review",
        "answer",
    )
    domain: Name | None = None
    secret_env: str = "VOTARY_WEBHOOK_SECRET"


def read_endpoints(path: Path) -> list[Endpoint]:
    document = read_toml(path)
    if (version := document.pop("version", WEBHOOKS_VERSION)) != WEBHOOKS_VERSION:
        raise InputError(f"{path} has version {version!r}; this release reads {WEBHOOKS_VERSION}")
    tables = document.pop("webhooks", None)
    if document or not tables or not isinstance(tables, dict):
        stray = f"`{next(iter(document))}` is out of place; " if document else ""
        raise InputError(
            f"{path}: {stray}each webhook goes under a line such as [webhooks.tickets]"
        )
    if len(tables) > MAX_WEBHOOKS:
        raise InputError(f"{path} has {len(tables):,} webhooks, over the limit of {MAX_WEBHOOKS}")
    endpoints = []
    for name, table in tables.items():
        try:
            endpoints.append(_endpoint(name, table))
        except (ValueError, msgspec.ValidationError) as error:
            raise InputError(f"{path}, [webhooks.{name[:64]}]: {_explained(error)}") from None
    return endpoints


def _endpoint(name: str, table: Any) -> Endpoint:
    if not _NAME.fullmatch(name):
        raise ValueError("a name has up to 64 letters, digits, dashes and underscores")
    entry = msgspec.convert(table, _Entry)
    try:
        url = httpx.URL(entry.url.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 80) < 2**16:
        raise ValueError("`url` must be an address such as https://example.com/votary")
    types = tuple(dict.fromkeys(entry.types))
    return Endpoint(name, url, _secrets(entry.secret_env), types, entry.domain)


def _secrets(variable: str) -> tuple[bytes, ...]:
    """Several, with commas between, let a receiver change its secret with no gap."""
    if not _VARIABLE.fullmatch(variable):
        raise ValueError("`secret_env` takes the name of an environment variable, not the secret")
    given = os.environ.get(variable, "").replace(",", " ").split()
    if not given:
        raise ValueError(f"set {variable} to the secret that signs its deliveries; {_MAKE_ONE}")
    try:
        unpadded = (each.removeprefix("whsec_").rstrip("=") for each in given)
        secrets = tuple(
            b64decode(each + "=" * (-len(each) % 4), validate=True) for each in unpadded
        )
    except (binascii.Error, ValueError):
        secrets = (b"",)
    if any(len(each) not in _SECRET_BYTES for each in secrets):
        raise ValueError(f"{variable} must be whsec_ and 24 to 64 bytes in base64; {_MAKE_ONE}")
    return secrets


def _explained(error: Exception) -> str:
    text = str(error).replace("`$.", "`")
    if "unknown field" in text:
        return f"{text}; accepted: {', '.join(_Entry.__struct_fields__)}"
    return f"{text}; accepted: {', '.join(get_args(EventType))}" if "`types" in text else text
