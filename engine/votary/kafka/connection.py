"""Where a deployment's cluster is, and how to prove who we are to it."""

import re
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from aiokafka import errors as kafka_errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import collect_hosts, create_conn
from pydantic import FilePath, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from votary.kafka.errors import Fenced, Misconfigured, Unavailable

DEFAULT_PREFIX = "votary"
REQUEST_TIMEOUT_S = 30

_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_PREFIX = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}")
_SERVER = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:\d{1,5})?")
_DENIED = (
    kafka_errors.TopicAuthorizationFailedError,
    kafka_errors.GroupAuthorizationFailedError,
    kafka_errors.ClusterAuthorizationFailedError,
    kafka_errors.TransactionalIdAuthorizationFailed,
)
_SIGN_IN_REFUSED = (
    kafka_errors.SaslAuthenticationFailed,
    kafka_errors.UnsupportedSaslMechanismError,
    kafka_errors.IllegalSaslStateError,
)


class Credentials(BaseSettings):
    """Read from `VOTARY_KAFKA_*` variables, since a flag would show a password to `ps`."""

    model_config = SettingsConfigDict(
        env_prefix="VOTARY_KAFKA_", env_ignore_empty=True, frozen=True
    )

    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    username: str | None = None
    password: SecretStr | None = None
    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None


def _credentials_from_environment() -> Credentials:
    try:
        return Credentials()
    except ValidationError as error:
        problems = (f"VOTARY_KAFKA_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise Misconfigured("; ".join(problems)) from None


@dataclass(frozen=True)
class Connection:
    """One deployment: a cluster, and the prefix of its topics, group and transactional ids.

    `address` is `host:port[,host:port...]`, after `SSL://`, `SASL_SSL://` or `SASL_PLAINTEXT://`
    where the listener is not plain text.
    """

    address: str
    prefix: str = DEFAULT_PREFIX
    credentials: Credentials = field(default_factory=_credentials_from_environment)

    def __post_init__(self) -> None:
        if not _PREFIX.fullmatch(self.prefix):
            raise Misconfigured(
                f"the prefix {self.prefix!r} must be 1 to 200 letters, digits, '.', '_' or '-'"
            )
        if self.protocol not in _PROTOCOLS or not all(map(_SERVER.fullmatch, self.servers)):
            raise Misconfigured(
                f"the Kafka address {self.address!r} must look like host:9092,other:9092, "
                "optionally after SSL://, SASL_SSL:// or SASL_PLAINTEXT://"
            )
        given = self.credentials
        if self.uses_sasl and not (given.username and given.password):
            raise Misconfigured(
                f"{self.protocol} needs VOTARY_KAFKA_USERNAME and VOTARY_KAFKA_PASSWORD"
            )
        # Ignoring these would leave someone believing that a plain connection is protected.
        if given.username and not self.uses_sasl:
            raise Misconfigured("VOTARY_KAFKA_USERNAME is set: start the address with SASL_SSL://")
        if (given.ca_file or given.cert_file) and not self.uses_tls:
            raise Misconfigured(
                "a TLS file is set in VOTARY_KAFKA_*: start the address with SSL:// or SASL_SSL://"
            )

    @property
    def protocol(self) -> str:
        return self.address.rpartition("://")[0].upper() or "PLAINTEXT"

    @property
    def servers(self) -> list[str]:
        return [server.strip() for server in self.address.rpartition("://")[2].split(",")]

    @property
    def uses_tls(self) -> bool:
        return self.protocol.endswith("SSL")

    @property
    def uses_sasl(self) -> bool:
        return self.protocol.startswith("SASL")

    @cached_property
    def ssl_context(self) -> ssl.SSLContext | None:
        if not self.uses_tls:
            return None
        given = self.credentials
        try:
            context = ssl.create_default_context(cafile=given.ca_file)
            if given.cert_file:
                context.load_cert_chain(given.cert_file, given.key_file)
        except ssl.SSLError as error:
            files = ", ".join(str(f) for f in (given.ca_file, given.cert_file, given.key_file) if f)
            raise Misconfigured(f"the TLS files ({files}) are not usable PEM: {error}") from None
        return context

    def topic(self, name: str) -> str:
        """The full name of one of the deployment's topics."""
        return f"{self.prefix}.{name}"

    @property
    def worker_group(self) -> str:
        return f"{self.prefix}-workers"

    def agent_group(self, agent: str) -> str:
        return f"{self.prefix}-agent-{agent}"

    def worker_transactional_id(self, partition: int) -> str:
        return f"{self.prefix}-{partition}"

    @property
    def learner_transactional_id(self) -> str:
        return f"{self.prefix}-learner"

    def client_options(self) -> dict[str, Any]:
        """Keyword arguments that every aiokafka client takes."""
        return {"bootstrap_servers": self.servers, **self._socket_options()}

    def _socket_options(self) -> dict[str, Any]:
        password = self.credentials.password
        return {
            "client_id": self.prefix,
            "request_timeout_ms": REQUEST_TIMEOUT_S * 1000,
            "security_protocol": self.protocol,
            "ssl_context": self.ssl_context,
            "sasl_mechanism": self.credentials.mechanism,
            "sasl_plain_username": self.credentials.username,
            "sasl_plain_password": password.get_secret_value() if password else None,
        }

    @asynccontextmanager
    async def admin(self) -> AsyncIterator[AIOKafkaAdminClient]:
        """A started admin client. Failures inside the block become `ClusterError`s."""
        await self._probe()
        client = AIOKafkaAdminClient(**self.client_options())
        try:
            with self.explaining("a request"):
                await client.start()
                yield client
        finally:
            await client.close()

    @contextmanager
    def explaining(self, action: str) -> Iterator[None]:
        """Turn aiokafka's errors and timeouts into `ClusterError`s that name `action`."""
        try:
            yield
        except (kafka_errors.ProducerFenced, kafka_errors.InvalidProducerEpoch) as error:
            raise Fenced(f"{action} was refused: a newer process has taken over") from error
        except TimeoutError as error:
            raise Unavailable(f"{action} to Kafka at {self.address} timed out") from error
        except kafka_errors.KafkaError as error:
            denial = next((e for e in (error, error.__cause__) if isinstance(e, _DENIED)), None)
            if denial:
                raise Misconfigured(
                    f"Kafka denied {action} ({denial}); `votary topics describe` lists the ACLs"
                ) from error
            raise Unavailable(f"{action} to Kafka at {self.address} failed: {error}") from error

    async def _probe(self) -> None:
        """Connect once by hand, as aiokafka reports every cause as "unable to bootstrap"."""
        failure = ""
        for host, port, _ in collect_hosts(self.servers):
            try:
                opened = await create_conn(host, port, **self._socket_options())
            except ssl.SSLCertVerificationError as error:
                raise Misconfigured(
                    f"the certificate of {host}:{port} is not trusted ({error.verify_message}); "
                    "name its authority in VOTARY_KAFKA_CA_FILE"
                ) from None
            except _SIGN_IN_REFUSED as error:
                raise Misconfigured(
                    f"{host}:{port} refused the {self.credentials.mechanism} sign-in of "
                    f"{self.credentials.username!r}: {error}"
                ) from None
            except ConnectionRefusedError:
                failure = "nothing is listening there"
            except (kafka_errors.KafkaError, ssl.SSLError, ConnectionResetError) as error:
                failure = f"{error!r}; is the listener's protocol {self.protocol}?"
            except OSError as error:
                failure = str(error) or "timed out"
            else:
                await opened.close()
                return
        raise Unavailable(f"cannot reach Kafka at {self.address}: {failure}")
