"""The transport that talks to `votary serve`."""

import asyncio
import random
import warnings
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from time import monotonic
from typing import Any, TypeVar, cast
from urllib.parse import quote

import httpx
import msgspec

from votary.client.subscription import Subscription
from votary.client.transport import Event, RefusedError, UnreachableError
from votary.errors import InputError, VotaryError
from votary.messages import Calibrations, FinalAnswer, Outcome, PastVote, Reject, Task, Vote, encode
from votary.messages.codec import MAX_RECORD_BYTES, EventType, Submission, check_size

PATIENCE_S = 30.0
FIRST_PATIENCE_S = 3.0
LONG_POLL_S = 20
LONG_POLLS = 64
BATCH_MESSAGES = 2000
_RETRIED = (429, 502, 503, 504)
_BodyT = TypeVar("_BodyT")


class _Receipt(msgspec.Struct):
    rejected: list[Reject]
    warning: str = ""


class _TaskState(msgspec.Struct):
    outcome: Outcome | None = None
    answer: FinalAnswer | None = None


class _Problem(msgspec.Struct):
    detail: str


class HttpTransport:
    def __init__(self, url: str, *, key: str | None = None) -> None:
        try:
            self._url = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL as error:
            raise InputError(f"{url!r} is not an address: {error}") from None
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise InputError(f"{url!r} is not an address such as http://127.0.0.1:8000")
        if key and not (key.isascii() and key.isprintable()):
            raise InputError("the key is not one that `votary keys issue` printed")
        self._headers = {"authorization": f"Bearer {key}"} if key else {}
        self._http: httpx.AsyncClient | None = None
        # A wrong address should fail soon, and a restart of the right one should not fail at all.
        self._patience_s = FIRST_PATIENCE_S
        # Apart, so that answers that wait days for a person never hold up outcomes.
        self._polls = {what: asyncio.Semaphore(LONG_POLLS) for what in ("outcome", "answer")}

    async def open(self) -> None:
        self._http = httpx.AsyncClient(
            base_url=self._url,
            headers=self._headers,
            # A proxy from the environment would look for the service on its own machine.
            trust_env=self._url.host not in ("127.0.0.1", "localhost", "::1"),
            timeout=httpx.Timeout(LONG_POLL_S + 40, connect=5),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
        )

    async def close(self) -> None:
        if self._http is not None:
            await self._http.aclose()
            self._http = None

    async def send(self, messages: Sequence[Submission]) -> Sequence[Reject]:
        rejected = []
        for body in list(_batches(messages)):
            headers = {"content-type": "application/json"}
            response = await self._request("POST", "/v1/messages", content=body, headers=headers)
            receipt = self._read(response, _Receipt, also=409)
            rejected += receipt.rejected
            # An agent, which echoes `asked_at`, only votes bare until it hears of its first curve.
            if receipt.warning and any(isinstance(m, Vote) and not m.asked_at for m in messages):
                warnings.warn(receipt.warning, stacklevel=1)
        return rejected

    async def decide(self, task: Task, votes: Sequence[Vote | PastVote]) -> Outcome:
        check_size(body := encode({"task": task, "votes": votes}))
        headers = {"content-type": "application/json"}
        response = await self._request("POST", "/v1/decide", content=body, headers=headers)
        return cast(Outcome, self._read(response, cast(Any, Outcome)))

    async def get(self, path: str, shape: type[_BodyT]) -> _BodyT:
        return self._read(await self._request("GET", path), shape)

    async def post_and_wait(self, path: str, body: object, shape: type[_BodyT]) -> _BodyT:
        """For work whose time grows with the service's data."""
        timeout = httpx.Timeout(None, connect=5)
        response = await self._request("POST", path, content=encode(body), timeout=timeout)
        return self._read(response, shape)

    async def not_ready(self) -> str | None:
        response = await self._request("GET", "/ready", retried=())
        return None if response.is_success else _detail(response)

    async def calibrations(self) -> dict[str, Calibrations]:
        return await self.get("/v1/calibrations", dict[str, Calibrations])

    async def outcome(self, task: str) -> Outcome:
        return cast(Outcome, await self._wait_for("outcome", task))

    async def final_answer(self, task: str) -> FinalAnswer:
        return cast(FinalAnswer, await self._wait_for("answer", task))

    async def _wait_for(self, what: str, task: str) -> object:
        polls = self._polls[what]
        while True:
            async with polls:
                wait_s = 1 if polls.locked() else LONG_POLL_S
                state = await self.get_story(task, _TaskState, wait_for=what, wait_s=wait_s)
            if found := getattr(state, what):
                return found

    async def get_story(self, task: str, shape: type[_BodyT], **query: object) -> _BodyT:
        path = f"/v1/tasks/{segment(task)}"
        if {"", ".", ".."} & set(task.split("/")):  # which a proxy may tidy into another id
            path, query = "/v1/tasks/-", query | {"id": task}
        return self._read(await self._request("GET", path, params=query), shape)

    def events(
        self, types: Collection[EventType], *, from_start: bool = False
    ) -> AbstractAsyncContextManager[AsyncIterator[Event]]:
        return self._stream("/v1/events", {"type": list(types)}, "0" if from_start else None)

    def tasks(self, agent: str) -> AbstractAsyncContextManager[AsyncIterator[Task]]:
        return self._stream(f"/v1/agents/{segment(agent)}/tasks", {}, None)

    def _stream(self, path: str, query: dict[str, Any], last_id: str | None) -> Subscription:
        async def connect(headers: dict[str, str], forever: bool) -> httpx.Response:
            response = await self._request(
                "GET", path, stream=True, forever=forever, params=query, headers=headers
            )
            if not response.headers.get("content-type", "").startswith("text/event-stream"):
                await response.aread()
                raise self._refusal(response)
            return response

        return Subscription(connect, last_id)

    async def _request(
        self,
        method: str,
        path: str,
        *,
        stream: bool = False,
        forever: bool = False,
        retried: Collection[int] = _RETRIED,
        **parts: Any,
    ) -> httpx.Response:
        """Every route is safe to repeat: the engine ignores a message that it already has."""
        if self._http is None:
            raise VotaryError("the client is not open; use it in a `with` or `async with` block")
        http, failing_since, pause_s = self._http, None, 0.05
        while True:
            try:
                response = await http.send(http.build_request(method, path, **parts), stream=stream)
                self._patience_s = PATIENCE_S
                if response.status_code not in retried:
                    return response
                await response.aread()
                problem = _detail(response)
            except httpx.TransportError as error:
                problem = str(error) or type(error).__name__
            failing_since = failing_since or monotonic()
            if not forever and monotonic() - failing_since > self._patience_s:
                raise UnreachableError(
                    f"cannot reach {self._url} ({problem}); is `votary serve` running there?"
                )
            await asyncio.sleep(pause_s * random.uniform(0.5, 1.0))
            pause_s = min(2 * pause_s, 1.0)

    def _read(self, response: httpx.Response, shape: type[_BodyT], also: int = 0) -> _BodyT:
        if response.is_success or response.status_code == also:
            try:
                return msgspec.json.decode(response.content, type=shape)
            except msgspec.DecodeError:
                pass
        raise self._refusal(response)

    def _refusal(self, response: httpx.Response) -> VotaryError:
        if response.status_code >= 500:
            return UnreachableError(f"{self._url} failed: {_detail(response)}")
        return RefusedError(_detail(response))


def segment(name: str) -> str:
    """Any id as one segment of a path. Dots are escaped too, or `..` would be resolved away."""
    return quote(name, safe="").replace(".", "%2E")


def _detail(response: httpx.Response) -> str:
    try:
        return msgspec.json.decode(response.content, type=_Problem).detail
    except msgspec.DecodeError:
        return f"{response.url} answered {response.status_code}, and not as Votary would"


def _batches(messages: Sequence[Submission]) -> Iterator[bytes]:
    batch: list[bytes] = []
    size = 0
    for value in map(encode, messages):
        check_size(value)
        if batch and (size + len(value) > MAX_RECORD_BYTES or len(batch) == BATCH_MESSAGES):
            yield b"[%b]" % b",".join(batch)
            batch, size = [], 0
        batch.append(value)
        size += len(value)
    if batch:
        yield b"[%b]" % b",".join(batch)
