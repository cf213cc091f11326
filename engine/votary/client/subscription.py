"""Reads server-sent events, and reconnects from the last one."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, Self

import httpx

from votary.messages import decode

_RECONNECT_AFTER_S = 0.1

# Takes the headers, and whether to keep trying for ever.
Connect = Callable[[dict[str, str], bool], Awaitable[httpx.Response]]


class Subscription:
    """Stands from entry on. A read may be cancelled, as by a timeout, and nothing is lost."""

    def __init__(self, connect: Connect, last_id: str | None) -> None:
        self._connect = connect
        self._last_id = last_id
        self._frames = self._read(forever=False)

    async def __aenter__(self) -> Self:
        # The service's first frame has no message, and says where the stream starts.
        while await anext(self._frames, None) is None:
            await asyncio.sleep(_RECONNECT_AFTER_S)
            self._frames = self._read(forever=False)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._frames.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        while True:
            async for fields in self._frames:
                if b"data" in fields:
                    return decode(fields[b"data"])
            self._frames = self._read(forever=True, after_s=_RECONNECT_AFTER_S)

    async def _read(
        self, *, forever: bool, after_s: float = 0
    ) -> AsyncGenerator[dict[bytes, bytes], None]:
        """One connection's frames, split as bytes: as text, U+2028 would end a line too."""
        await asyncio.sleep(after_s)
        headers = {} if self._last_id is None else {"last-event-id": self._last_id}
        response, rest = await self._connect(headers, forever), b""
        try:
            async for chunk in response.aiter_bytes():
                *frames, rest = (rest + chunk).split(b"\n\n")
                for frame in frames:
                    fields = dict(line.partition(b": ")[::2] for line in frame.split(b"\n"))
                    if b"id" in fields:
                        self._last_id = fields[b"id"].decode()
                    yield fields
        except httpx.TransportError:
            return
        finally:
            await response.aclose()
