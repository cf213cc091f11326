"""How to prove who we are to a cluster, and how to know that it is the right one."""

import ssl
from typing import Literal

from pydantic import FilePath, HttpUrl, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from votary.kafka.errors import Misconfigured

# OpenSSL's X509_V_ERR codes.
_OUT_OF_DATE = (9, 10)
_WRONG_NAME = (62, 64)
_STRICT_ONLY = range(80, 95)

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


class Credentials(BaseSettings):
    """Read from `VOTARY_KAFKA_*` variables, since a flag would show a password to `ps`."""

    model_config = SettingsConfigDict(
        env_prefix="VOTARY_KAFKA_", env_ignore_empty=True, frozen=True
    )

    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = "PLAIN"
    username: str | None = None
    password: SecretStr | None = None
    token_file: FilePath | None = None
    token_url: HttpUrl | None = None
    token_scope: str | None = None
    token_extensions: str | None = None
    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None
    strict_x509: bool | None = None  # None leaves it to Python, which is strict from 3.13 on


def credentials_from_environment() -> Credentials:
    try:
        return Credentials()
    except ValidationError as error:
        problems = (f"VOTARY_KAFKA_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise Misconfigured("; ".join(problems)) from None


def check_fit(given: Credentials, protocol: str) -> None:
    """Ignoring a credential would leave someone believing that a plain connection is protected."""
    has_token = given.token_file or given.token_url
    if has_token and given.mechanism != "OAUTHBEARER":
        raise Misconfigured("a token needs VOTARY_KAFKA_MECHANISM=OAUTHBEARER")
    if not protocol.startswith("SASL"):
        if given.username or has_token:
            what = "VOTARY_KAFKA_USERNAME" if given.username else "a token"
            raise Misconfigured(f"{what} is set: start the address with SASL_SSL://")
    elif given.mechanism == "OAUTHBEARER":
        _check_token_source(given)
    elif not (given.username and given.password):
        raise Misconfigured(f"{protocol} needs VOTARY_KAFKA_USERNAME and VOTARY_KAFKA_PASSWORD")
    if (given.ca_file or given.cert_file) and not protocol.endswith("SSL"):
        raise Misconfigured(
            "a TLS file is set in VOTARY_KAFKA_*: start the address with SSL:// or SASL_SSL://"
        )


def _check_token_source(given: Credentials) -> None:
    if bool(given.token_file) == bool(given.token_url):
        raise Misconfigured(
            "OAUTHBEARER needs one of VOTARY_KAFKA_TOKEN_FILE and VOTARY_KAFKA_TOKEN_URL"
        )
    if url := given.token_url:
        if not (given.username and given.password):
            raise Misconfigured(
                "VOTARY_KAFKA_TOKEN_URL needs the client's id in VOTARY_KAFKA_USERNAME and its "
                "secret in VOTARY_KAFKA_PASSWORD"
            )
        if url.scheme != "https" and url.host not in _LOOPBACK:
            raise Misconfigured("VOTARY_KAFKA_TOKEN_URL is sent a secret, so it must be https://")


def tls_context(given: Credentials) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=given.ca_file)
        if given.cert_file:
            context.load_cert_chain(given.cert_file, given.key_file)
    except ssl.SSLError as error:
        files = ", ".join(str(f) for f in (given.ca_file, given.cert_file, given.key_file) if f)
        raise Misconfigured(f"the TLS files ({files}) are not usable PEM: {error}") from None
    if given.strict_x509:
        context.verify_flags |= ssl.VERIFY_X509_STRICT
    elif given.strict_x509 is False:
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def certificate_remedy(given: Credentials, error: ssl.SSLCertVerificationError) -> str:
    if error.verify_code in _STRICT_ONLY:
        return (
            "it or its authority fails the strict X.509 checks of Python 3.13 and later. Issue it "
            "again with that put right (an authority needs `-addext keyUsage=critical,keyCertSign`)"
            ", or set VOTARY_KAFKA_STRICT_X509=false, which still checks signatures and host names"
        )
    if error.verify_code in _WRONG_NAME:
        return "use a name that its subjectAltName lists, here and in advertised.listeners"
    if error.verify_code in _OUT_OF_DATE:
        return "renew it or its authority, or correct this machine's clock"
    if given.ca_file:
        return f"VOTARY_KAFKA_CA_FILE ({given.ca_file}) does not hold the authority that signed it"
    return "name its authority in VOTARY_KAFKA_CA_FILE"
