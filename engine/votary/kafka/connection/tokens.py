"""OAUTHBEARER: a token from a file, or from an identity provider for a client secret."""

import re
from time import monotonic
from typing import Any
from urllib.parse import quote_plus

import msgspec
from aiokafka import errors as kafka_errors
from aiokafka.abc import AbstractTokenProvider
from aiokafka.conn import AIOKafkaConnection, OAuthAuthenticator

from votary.kafka.connection.credentials import Credentials
from votary.kafka.errors import Misconfigured

_TIMEOUT_S = 10
_SHARE_OF_LIFE_USED = 0.5
_EXTENSION = re.compile(r"\s*([A-Za-z]+)=([!-~]+)\s*")
_TOKEN = re.compile(r"[!-~]+")


class TokenRefused(kafka_errors.KafkaError):  # type: ignore[misc]
    """No token can be had until a person changes something."""


class TokenUnavailable(kafka_errors.KafkaError):  # type: ignore[misc]
    """The identity provider is down or slow."""


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 60.0


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """Asked at each new socket, from any thread's loop."""

    def __init__(self, given: Credentials) -> None:
        self._given = given
        self._kept = ("", 0.0)  # a token, and until when to use it
        self._extensions = {}
        for pair in given.token_extensions.split(",") if given.token_extensions else ():
            if not (parts := _EXTENSION.fullmatch(pair)):
                raise Misconfigured(
                    "VOTARY_KAFKA_TOKEN_EXTENSIONS must look like name=value,other=value"
                )
            self._extensions[parts[1]] = parts[2]

    def extensions(self) -> dict[str, str]:
        return self._extensions

    async def token(self) -> str:
        if path := self._given.token_file:
            try:
                token = path.read_text("ascii", "replace").strip()
            except OSError as error:
                raise TokenUnavailable(f"cannot read {path}: {error.strerror}") from None
            if not token:  # whoever renews it may be halfway
                raise TokenUnavailable(f"{path} is empty")
            if not _TOKEN.fullmatch(token):
                raise TokenRefused(f"{path} must hold one token and nothing else")
            return token
        if monotonic() >= self._kept[1]:
            grant = await self._request()
            self._kept = grant.access_token, monotonic() + _SHARE_OF_LIFE_USED * grant.expires_in
        return self._kept[0]

    async def _request(self) -> _Grant:
        import httpx  # which a worker otherwise never loads

        given, url = self._given, str(self._given.token_url)
        assert given.username is not None
        assert given.password is not None
        form = {"grant_type": "client_credentials"}
        if given.token_scope:
            form["scope"] = given.token_scope
        # RFC 6749, section 2.3.1.
        client = quote_plus(given.username), quote_plus(given.password.get_secret_value())
        try:
            # Plain HTTP is for loopback only, which no proxy should be asked for.
            async with httpx.AsyncClient(trust_env=url.startswith("https")) as http:
                response = await http.post(url, data=form, auth=client, timeout=_TIMEOUT_S)
        except httpx.HTTPError as error:
            raise TokenUnavailable(f"{url} gave no token: {error!r}") from None
        if response.is_server_error or response.status_code == httpx.codes.TOO_MANY_REQUESTS:
            raise TokenUnavailable(f"{url} gave no token: status {response.status_code}")
        if not response.is_success:
            raise TokenRefused(
                f"{url} refused a token to {given.username!r}: status {response.status_code}, "
                f"{response.text[:200]!r}"
            )
        try:
            return msgspec.json.decode(response.content, type=_Grant, strict=False)
        except msgspec.DecodeError as error:
            raise TokenRefused(f"{url} did not answer with a token: {error}") from None


class TokenCheckingConnection(AIOKafkaConnection):  # type: ignore[misc]
    """aiokafka takes a broker's refusal of a token for a welcome."""

    def authenticator_oauth(self) -> Any:
        return _Authenticator(sasl_oauth_token_provider=self._sasl_oauth_token_provider)


class _Authenticator(OAuthAuthenticator):  # type: ignore[misc]
    async def step(self, payload: bytes | None) -> Any:
        if payload:  # RFC 7628: a server that accepts the token says nothing
            raise kafka_errors.SaslAuthenticationFailed(payload.decode(errors="replace"))
        return await super().step(payload)
