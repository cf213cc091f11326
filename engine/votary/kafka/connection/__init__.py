"""Where a deployment's cluster is, and how to prove who we are to it."""

import re
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from aiokafka import errors as kafka_errors
from aiokafka.admin import AIOKafkaAdminClient

from votary.kafka.connection.brokers import NoBrokerAnswers, steady
from votary.kafka.connection.credentials import (
    Credentials,
    certificate_remedy,
    check_fit,
    credentials_from_environment,
    tls_context,
)
from votary.kafka.connection.tokens import TokenRefused, Tokens, TokenUnavailable
from votary.kafka.errors import ClusterError, Fenced, Misconfigured, Unavailable

__all__ = ["DEFAULT_PREFIX", "REQUEST_TIMEOUT_S", "Connection", "Credentials", "steady"]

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
_NOT_OFFERED = (kafka_errors.IncompatibleBrokerVersion, kafka_errors.UnsupportedVersionError)
_SIGN_IN_REFUSED = (
    kafka_errors.SaslAuthenticationFailed,
    kafka_errors.UnsupportedSaslMechanismError,
    kafka_errors.IllegalSaslStateError,
)


@dataclass(frozen=True)
class Connection:
    """One deployment: a cluster, and the prefix of its topics, group and transactional ids.

    `address` is `host:port[,host:port...]`, after `SSL://`, `SASL_SSL://` or `SASL_PLAINTEXT://`
    where the listener is not plain text.
    """

    address: str
    prefix: str = DEFAULT_PREFIX
    credentials: Credentials = field(default_factory=credentials_from_environment)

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
        check_fit(self.credentials, self.protocol)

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
        return tls_context(self.credentials) if self.uses_tls else None

    @cached_property
    def tokens(self) -> Tokens | None:
        uses_tokens = self.uses_sasl and self.credentials.mechanism == "OAUTHBEARER"
        return Tokens(self.credentials) if uses_tokens else None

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
        """Keyword arguments that every aiokafka client takes. Pass the client through `steady`."""
        password = self.credentials.password
        return {
            "bootstrap_servers": self.servers,
            "client_id": self.prefix,
            "request_timeout_ms": REQUEST_TIMEOUT_S * 1000,
            "security_protocol": self.protocol,
            "ssl_context": self.ssl_context,
            "sasl_mechanism": self.credentials.mechanism,
            "sasl_plain_username": self.credentials.username,
            "sasl_plain_password": password.get_secret_value() if password else None,
            "sasl_oauth_token_provider": self.tokens,
        }

    @asynccontextmanager
    async def admin(self) -> AsyncIterator[AIOKafkaAdminClient]:
        """A started admin client. Failures inside the block become `ClusterError`s."""
        client = steady(AIOKafkaAdminClient(**self.client_options()))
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
        except NoBrokerAnswers as error:
            raise self._why_unreachable(error) from None
        except _NOT_OFFERED as error:
            raise Misconfigured(
                f"Kafka at {self.address} does not offer what {action} needs: {error}"
            ) from error
        except kafka_errors.KafkaError as error:
            denial = next((e for e in (error, error.__cause__) if isinstance(e, _DENIED)), None)
            if denial:
                raise Misconfigured(
                    f"Kafka denied {action} ({denial}); `votary topics describe` lists the ACLs"
                ) from error
            raise Unavailable(f"{action} to Kafka at {self.address} failed: {error}") from error

    def _why_unreachable(self, unanswered: NoBrokerAnswers) -> ClusterError:
        given, causes = self.credentials, []
        for (host, port), error in unanswered.failures.items():
            if isinstance(error, ssl.SSLCertVerificationError):
                return Misconfigured(
                    f"the certificate of {host}:{port} is not trusted ({error.verify_message}); "
                    + certificate_remedy(given, error)
                )
            if isinstance(error, _SIGN_IN_REFUSED):
                who = f"with {given.token_file}" if given.token_file else f"of {given.username!r}"
                return Misconfigured(
                    f"{host}:{port} refused the {given.mechanism} sign-in {who}: {error}"
                )
            if isinstance(error, TokenRefused):
                return Misconfigured(error.args[0])
            if isinstance(error, TokenUnavailable):
                causes.append(error.args[0])
            elif isinstance(error, ConnectionRefusedError):
                causes.append("nothing is listening there")
            elif isinstance(error, kafka_errors.KafkaError | ssl.SSLError | ConnectionResetError):
                causes.append(f"{error!r}; is the listener's protocol {self.protocol}?")
            else:
                causes.append(str(error) or "timed out")
        cause = "; ".join(dict.fromkeys(causes))
        return Unavailable(f"cannot reach Kafka at {self.address}: {cause}")
