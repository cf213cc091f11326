"""Chooses a transport from arguments and the environment."""

from votary.client.transport import Transport
from votary.errors import InputError
from votary.settings import Settings

DEFAULT_URL = "http://127.0.0.1:8000"


def choose_address(url: str | None, kafka: str | None) -> tuple[str | None, str | None]:
    """Exactly one of a URL and brokers. An argument beats the environment."""
    settings = Settings()
    if url and kafka:
        # Command-line flags arrive here already filled from the environment.
        if (url == settings.url) == (kafka == settings.kafka):
            raise InputError(
                "give one of --url (VOTARY_URL) and --kafka (VOTARY_KAFKA), not both: "
                f"got {url} and {kafka}"
            )
        return (None, kafka) if url == settings.url else (url, None)
    if url or kafka:
        return url or None, kafka or None
    if settings.url or settings.kafka:
        return choose_address(settings.url, settings.kafka)
    return DEFAULT_URL, None


def transport_for(
    url: str | None = None,
    *,
    kafka: str | None = None,
    prefix: str | None = None,
    key: str | None = None,
) -> Transport:
    """A transport that is not yet open. `key` is a token, and defaults to VOTARY_KEY."""
    settings = Settings()
    url, kafka = choose_address(url, kafka)
    if key is None and settings.key is not None:
        key = settings.key.get_secret_value().strip()
    if url is not None:
        from votary.client.http import HttpTransport

        return HttpTransport(url, key=key)
    from votary.client.kafka import KafkaTransport

    assert kafka is not None
    return KafkaTransport(kafka, prefix=prefix or settings.prefix, key=key)
