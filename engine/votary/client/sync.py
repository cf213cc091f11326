"""The client for code that is not asynchronous."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from threading import Event as Finished
from threading import Thread
from typing import Concatenate, ParamSpec, Self, TypeVar

from votary.client.client import Client
from votary.client.connect import DEFAULT_URL
from votary.client.transport import Event
from votary.errors import VotaryError
from votary.messages.codec import EventType
from votary.settings import Settings

_Parameters = ParamSpec("_Parameters")
_ResultT = TypeVar("_ResultT")


def _blocking(
    method: Callable[Concatenate[Client, _Parameters], Awaitable[_ResultT]],
) -> Callable[Concatenate["SyncClient", _Parameters], _ResultT]:
    def call(
        self: "SyncClient", /, *arguments: _Parameters.args, **keywords: _Parameters.kwargs
    ) -> _ResultT:
        return self._run(lambda: method(self._client, *arguments, **keywords))

    call.__name__, call.__doc__ = method.__name__, method.__doc__
    call.__dict__["__wrapped__"] = method
    return call


class SyncClient:
    """`Client` over HTTP, with blocking calls. Use it with `with`, from any number of threads.

    It has an event loop on a thread of its own, so it works in a notebook too.
    """

    def __init__(self, url: str | None = None, *, key: str | None = None) -> None:
        self._client = Client(url or Settings().url or DEFAULT_URL, key=key)
        self._loop: asyncio.AbstractEventLoop | None = None

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = Thread(target=self._loop.run_forever, name="votary-client", daemon=True)
        self._thread.start()
        self._run(self._client.__aenter__)
        return self

    def __exit__(self, *exception: object) -> None:
        assert self._loop is not None
        self._run(self._close)
        loop, self._loop = self._loop, None
        loop.call_soon_threadsafe(loop.stop)
        self._thread.join()
        loop.close()

    ask = _blocking(Client.ask)
    decide = _blocking(Client.decide)
    calibrate = _blocking(Client.calibrate)
    outcome = _blocking(Client.outcome)
    final_answer = _blocking(Client.final_answer)
    publish = _blocking(Client.publish)
    verdict = _blocking(Client.verdict)
    calibrations = _blocking(Client.calibrations)

    @contextmanager
    def subscribe(self, *types: EventType, from_start: bool = False) -> Iterator[Iterator[Event]]:
        """`with client.subscribe("decision") as events` gets all that follow its entry."""
        subscription = self._client.subscribe(*types, from_start=from_start)
        events = self._run(subscription.__aenter__)
        try:
            yield self._each(events)
        finally:
            self._run(lambda: subscription.__aexit__(None, None, None))

    def _each(self, events: AsyncIterator[Event]) -> Iterator[Event]:
        while event := self._run(lambda: anext(events, None)):
            yield event

    async def _close(self) -> None:
        waiting = asyncio.all_tasks() - {asyncio.current_task()}
        for call in waiting:
            call.cancel()
        await asyncio.gather(*waiting, return_exceptions=True)
        await self._client.__aexit__()
        await asyncio.get_running_loop().shutdown_asyncgens()

    def _run(self, start: Callable[[], Awaitable[_ResultT]]) -> _ResultT:
        if self._loop is None:
            raise VotaryError("the client is not open; use `with SyncClient(...) as client`")
        ended = Finished()

        async def call() -> _ResultT:
            try:
                return await start()
            finally:
                ended.set()

        result = asyncio.run_coroutine_threadsafe(call(), self._loop)
        try:
            return result.result()
        except KeyboardInterrupt:
            # A subscription can be closed only after the read that was waiting on it has ended.
            result.cancel()
            ended.wait(1)
            raise
