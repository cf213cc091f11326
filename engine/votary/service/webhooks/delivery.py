"""One attempt to deliver one event, as the Standard Webhooks specification has it."""

import asyncio
import hmac
import time
from base64 import b64encode
from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import sha256
from typing import NamedTuple

import httpx

from votary.ledger import Event
from votary.service.webhooks.endpoints import Endpoint

TIMEOUT_S = 15.0
_MOST_REPLY_BYTES = 2**16
# These speak of the receiver, and the other statuses may speak of the event.
_BUSY = (408, 429, 502, 503, 504)


class Failure(NamedTuple):
    """`status` is that of the reply, if there was one. `wait_s` is what the receiver asked for."""

    cause: str
    status: int | None = None
    wait_s: float = 0.0

    @property
    def is_refusal(self) -> bool:
        return self.status is not None and self.status not in _BUSY


def signature(secrets: Sequence[bytes], identifier: str, sent_at: int, body: bytes) -> str:
    signed = f"{identifier}.{sent_at}.".encode() + body
    return " ".join(
        f"v1,{b64encode(hmac.digest(secret, signed, 'sha256')).decode()}" for secret in secrets
    )


async def deliver(
    http: httpx.AsyncClient, endpoint: Endpoint, event: Event, at: float
) -> Failure | None:
    happened = datetime.fromtimestamp(at, UTC).isoformat(timespec="microseconds")
    envelope = f'{{"type":"{event.type}","timestamp":"{happened.replace("+00:00", "Z")}","data":'
    body = envelope.encode() + event.body + b"}"
    # Not the event's number, which a restored backup gives out again for another event.
    identifier, now = f"msg_{sha256(event.body).hexdigest()[:32]}", int(time.time())
    headers = {
        "content-type": "application/json",
        "webhook-id": identifier,
        "webhook-timestamp": str(now),
        "webhook-signature": signature(endpoint.secrets, identifier, now, body),
    }
    reply = None
    try:
        async with (
            asyncio.timeout(TIMEOUT_S),
            http.stream("POST", endpoint.url, content=body, headers=headers) as reply,
        ):
            async for _ in reply.aiter_raw():  # or the connection could not be used again
                if reply.num_bytes_downloaded > _MOST_REPLY_BYTES:
                    break
    except Exception as error:  # whatever a receiver or its name provokes, it is only a failure
        if reply is None:
            return Failure(_cause_of(error))
    assert reply is not None
    if reply.is_success:
        return None
    asked = reply.headers.get("retry-after", "")
    wait_s = float(asked) if asked.isascii() and asked.isdecimal() else 0.0
    return Failure(f"it answered {reply.status_code}", reply.status_code, wait_s)


def _cause_of(error: Exception) -> str:
    """Anyone may read it at /ready, so it is never the error's own text, which may name a host."""
    if isinstance(error, TimeoutError):
        return f"it did not answer in {TIMEOUT_S:g} s"
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return "its certificate is not trusted"
    is_unreached = isinstance(error, httpx.ConnectError | httpx.ProxyError)
    return "it cannot be reached" if is_unreached else "the connection broke"
