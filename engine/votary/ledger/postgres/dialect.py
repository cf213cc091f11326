"""The little that differs from SQLite: marks for parameters, names of types, and NUL in text."""

import re
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from psycopg import postgres
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Dumper, Loader
from psycopg.pq import Format
from psycopg.types.array import ListBinaryDumper
from psycopg.types.numeric import DecimalBinaryDumper, Int8BinaryDumper, NumericBinaryLoader

from votary.ledger.database import Parameters

_MARK = re.compile(r"'[^']*'|::|\?(\d*)|:([a-z_]+)")
# "C" orders text by its bytes, as SQLite does, and no upgrade of the system's locales upsets it.
_TYPES = {
    "INTEGER": "bigint",
    "REAL": "double precision",
    "TEXT": 'text COLLATE "C"',
    "BLOB": "bytea",
    "WITHOUT ROWID": "",
}


class Statement(NamedTuple):
    text: str
    names: tuple[str, ...]
    is_read: bool

    def arguments(self, parameters: Parameters) -> list[object]:
        if isinstance(parameters, dict):
            return [parameters[name] for name in self.names]
        return list(parameters)


@lru_cache(maxsize=1024)
def statement(query: str) -> Statement:
    names: list[str] = []
    unnumbered = iter(range(1, len(query)))

    def numbered(mark: re.Match[str]) -> str:
        if (name := mark[2]) is not None:
            names.extend(() if name in names else (name,))
            return f"${names.index(name) + 1}"
        return mark[0] if mark[1] is None else f"${mark[1] or next(unnumbered)}"

    text = _MARK.sub(numbered, re.sub(r" (?:NOT INDEXED|INDEXED BY \w+)", "", query))
    return Statement(text, tuple(names), text.lstrip().upper().startswith("SELECT"))


def for_list(query: str) -> str:
    return query.replace("IN (?)", "= ANY (?1)")


def script(text: str) -> str:
    return re.sub(rf"\b(?:{'|'.join(_TYPES)})\b", lambda found: _TYPES[found[0]], text)


class _TextDumper(Dumper):
    """PostgreSQL's text cannot hold NUL. This escape for it keeps texts apart, and in order."""

    format = Format.BINARY
    oid = postgres.types["text"].oid

    def dump(self, obj: str) -> bytes:
        return obj.replace("\1", "\1\2").replace("\0", "\1\1").encode()


class _TextLoader(Loader):
    format = Format.BINARY

    def load(self, data: Buffer) -> str:
        text = str(data, "utf-8")
        return text.replace("\1\1", "\0").replace("\1\2", "\1") if "\1" in text else text


class _NumberDumper(DecimalBinaryDumper):
    """For a copy into a column of both counts and amounts."""

    def dump(self, obj: Decimal | float) -> Buffer | None:
        return super().dump(Decimal(str(obj)))


class _NumberLoader(Loader):
    """For sums, which would otherwise be decimals."""

    format = Format.BINARY
    _decimal = NumericBinaryLoader(0).load

    def load(self, data: Buffer) -> float:
        number = self._decimal(data)
        return int(number) if number == int(number) else float(number)


ADAPTERS = AdaptersMap(postgres.adapters)
ADAPTERS.register_dumper(str, _TextDumper)
ADAPTERS.register_dumper(int, Int8BinaryDumper)
ADAPTERS.register_dumper(list, ListBinaryDumper)  # whose items then take the dumpers above
ADAPTERS.register_dumper(None, _NumberDumper)
ADAPTERS.register_loader("text", _TextLoader)
ADAPTERS.register_loader("numeric", _NumberLoader)
