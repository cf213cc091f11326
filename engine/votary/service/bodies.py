"""What requests and responses carry, besides the messages themselves."""

from functools import cache
from typing import Annotated, Any, Literal, TypeVar, get_args

import msgspec
from litestar import Request
from litestar.exceptions import HTTPException
from msgspec import Meta, Raw, Struct

from votary.errors import InputError
from votary.messages import MessageError, Reject
from votary.messages.base import Name
from votary.messages.codec import MAX_NESTING, EventType, MessageReader, Submission, TooLargeError

MAX_BODY_BYTES = 8 << 20
MAX_BATCH = 10_000
MAX_WAIT_S = 60

AnyRequest = Request[Any, Any, Any]
_QueryT = TypeVar("_QueryT", bound=Struct)
_split = msgspec.json.Decoder(list[Raw]).decode


class Receipt(Struct):
    """How many messages were taken, and those that are known to have had no effect."""

    accepted: int
    rejected: list[Reject]


class Problem(Struct):
    """Why a request failed."""

    detail: str


class Health(Struct):
    status: Literal["ok"] = "ok"


class Caller(Struct):
    """Whose key this is. All three are null on a service without keys."""

    name: str | None
    role: str | None
    model: str | None


class TaskQuery(Struct, forbid_unknown_fields=True):
    wait_for: Annotated[
        Literal["outcome", "answer"],
        Meta(description="What `wait_s` waits for: the outcome, or the final answer."),
    ] = "outcome"
    wait_s: Annotated[
        float,
        Meta(
            ge=0, le=MAX_WAIT_S, description="Wait this long for it, even if the task is unknown."
        ),
    ] = 0


class EventsQuery(Struct, forbid_unknown_fields=True):
    type: Annotated[
        list[EventType],
        Meta(description="Repeatable. By default decision, review and answer, as the role allows."),
    ] = []
    domain: Annotated[Name, Meta(description="Only this domain's events.")] = ""


def read_query(request: AnyRequest, shape: type[_QueryT]) -> _QueryT:
    given = {
        name: values if name == "type" else values[-1]
        for name, values in request.query_params.dict().items()
    }
    try:
        return msgspec.convert(given, shape, strict=False)
    except msgspec.ValidationError as error:
        accepted = f"; accepted: {', '.join(get_args(EventType))}" if "$.type" in str(error) else ""
        raise InputError(f"in the query: {error}{accepted}") from None


async def read_messages(request: AnyRequest, types: Any) -> list[Submission]:
    """One message or a list. If any is malformed, the error names it and none is taken."""
    try:
        body = (await request.body()).strip()
    except HTTPException as error:
        if error.status_code == 413:
            raise TooLargeError(f"the body is over the limit of {MAX_BODY_BYTES:,} bytes") from None
        raise MessageError("the body ended early") from None
    reader = _reader(types)
    if not body.startswith(b"["):
        return [reader.read(body)]
    try:
        values = _split(body)
    except RecursionError:
        raise TooLargeError(f"nested more than {MAX_NESTING} levels deep") from None
    except msgspec.DecodeError as error:
        raise MessageError(str(error)) from None
    if len(values) > MAX_BATCH:
        raise TooLargeError(
            f"{len(values):,} messages is over the limit of {MAX_BATCH:,} a request"
        )
    messages: list[Submission] = []
    try:
        for value in values:
            messages.append(reader.read(bytes(value)))
    except MessageError as error:
        place = f"item {len(messages)}{_names(value)}"
        raise type(error)(f"{place}: {error}; none of the list was taken") from None
    return messages


@cache
def _reader(types: Any) -> MessageReader[Submission]:
    return MessageReader(types)


class _Names(Struct):
    task: Annotated[str, Meta(max_length=256)]
    agent: Name | None = None


def _names(value: Raw) -> str:
    try:
        names = msgspec.json.decode(value, type=_Names)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return ""
    return f" (task {names.task!r}" + (f", agent {names.agent!r})" if names.agent else ")")
