import pytest

from tools.broker import free_port
from votary.kafka.connection import Connection, Credentials
from votary.kafka.errors import Misconfigured, Unavailable


@pytest.mark.parametrize(
    ("address", "protocol", "servers"),
    [
        ("a:9092", "PLAINTEXT", ["a:9092"]),
        ("a:1, b.example:2", "PLAINTEXT", ["a:1", "b.example:2"]),
        ("ssl://[::1]:9093", "SSL", ["[::1]:9093"]),
    ],
)
def test_the_address_names_the_protocol_and_the_servers(address, protocol, servers):
    connection = Connection(address)
    assert (connection.protocol, connection.servers) == (protocol, servers)


@pytest.mark.parametrize("address", ["", "http://a:1", "a:port", "a:1,", "a b"])
def test_a_malformed_address_is_refused_with_an_example(address):
    with pytest.raises(Misconfigured, match="must look like host:9092"):
        Connection(address)


@pytest.mark.parametrize("prefix", ["", "two words", ".hidden", "x" * 201])
def test_a_prefix_that_kafka_would_refuse_is_named(prefix):
    with pytest.raises(Misconfigured, match="the prefix"):
        Connection("a:1", prefix)


def test_credentials_come_from_the_environment_and_stay_out_of_the_repr(monkeypatch):
    monkeypatch.setenv("VOTARY_KAFKA_USERNAME", "worker")
    monkeypatch.setenv("VOTARY_KAFKA_PASSWORD", "swordfish")
    connection = Connection("SASL_SSL://a:1")
    assert connection.client_options()["sasl_plain_password"] == "swordfish"
    assert connection.client_options()["ssl_context"].check_hostname
    assert "swordfish" not in repr(connection)


def test_credentials_are_never_ignored_on_a_plain_connection():
    with pytest.raises(Misconfigured, match="SASL_SSL://"):
        Connection("a:1", credentials=Credentials(username="worker", password="swordfish"))


def test_sasl_without_a_password_names_the_variables():
    with pytest.raises(Misconfigured, match="VOTARY_KAFKA_PASSWORD"):
        Connection("SASL_SSL://a:1")


@pytest.mark.parametrize(("name", "value"), [("MECHANISM", "MD5"), ("CA_FILE", "/no/such.pem")])
def test_a_bad_variable_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"VOTARY_KAFKA_{name}", value)
    with pytest.raises(Misconfigured, match=f"VOTARY_KAFKA_{name}"):
        Connection("SSL://a:1")


async def test_a_broker_that_is_not_there_is_reported_at_once():
    with pytest.raises(Unavailable, match="nothing is listening"):
        async with Connection(f"127.0.0.1:{free_port()}").admin():
            pass


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({}, "needs one of VOTARY_KAFKA_TOKEN_FILE and VOTARY_KAFKA_TOKEN_URL"),
        ({"token_url": "https://id.example/token"}, "the client's id"),
        ({"token_url": "http://id.example/token", "username": "u", "password": "p"}, "https://"),
        ({"token_file": __file__, "mechanism": "PLAIN"}, "MECHANISM=OAUTHBEARER"),
        ({"token_file": __file__, "token_extensions": "pool"}, "name=value"),
    ],
)
def test_what_oauthbearer_lacks_is_named(given, words):
    credentials = Credentials(**{"mechanism": "OAUTHBEARER", **given})
    with pytest.raises(Misconfigured, match=words):
        Connection("SASL_SSL://a:1", credentials=credentials).client_options()
