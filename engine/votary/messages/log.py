"""One line of a recorded log."""

from typing import Annotated, Self

import msgspec
from msgspec import Meta, Raw, Struct

from votary.messages.base import Count, Time
from votary.messages.codec import MessageError, check_size

LOG_VERSION = 1
_NO_RECORD = Raw(b"null")


class LogEntry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A record with the time that the log gave it.

    `record` keeps the exact bytes, which signatures cover. Bytes that cannot stand inside a line
    of JSON are in `raw`, as base64. An entry from Kafka also says where it lay. `emitted` marks
    what the engine said, which a replay checks and does not feed.
    """

    v: Annotated[int, Meta(ge=1, le=LOG_VERSION)] = LOG_VERSION
    at: Time
    record: Raw = _NO_RECORD
    raw: bytes | None = None
    signature: str | None = None
    emitted: bool = False
    partition: Count = 0
    partitions: Annotated[int, Meta(ge=1)] = 1
    offset: Count | None = None

    @property
    def value(self) -> bytes:
        return bytes(self.record) if self.raw is None else self.raw

    @classmethod
    def of(
        cls,
        value: bytes,
        at: float,
        *,
        signature: bytes | None = None,
        emitted: bool = False,
        partition: int = 0,
        partitions: int = 1,
        offset: int | None = None,
    ) -> Self:
        fits = _fits_a_line(value)
        return cls(
            at=at,
            record=Raw(value) if fits else _NO_RECORD,
            raw=None if fits else value,
            signature=None if signature is None else signature.decode("latin-1"),
            emitted=emitted,
            partition=partition,
            partitions=partitions,
            offset=offset,
        )


def _fits_a_line(value: bytes) -> bool:
    if value[:1] != b"{" or value[-1:] != b"}" or b"\n" in value or b"\r" in value:
        return False
    try:
        check_size(value)
        msgspec.json.decode(value.decode(), type=Raw)
    except (MessageError, msgspec.DecodeError, UnicodeDecodeError):
        return False
    return True
