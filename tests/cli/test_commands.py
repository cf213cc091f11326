import json
import subprocess
import sys

import jsonschema_rs
import pytest
from typer.testing import CliRunner

from tests.support.builders import vote, weights
from tests.support.folding import outcome_of
from votary.cli import _COMMANDS, app
from votary.messages import encode


@pytest.mark.parametrize("command", _COMMANDS)
def test_every_command_in_the_table_loads(command):
    result = CliRunner().invoke(app, [command, "--help"])
    assert (result.exit_code, "Usage" in result.output) == (0, True)


def test_help_imports_nothing_heavy():
    run = [sys.executable, "-X", "importtime", "-m", "votary", "--help"]
    imported = subprocess.run(run, capture_output=True, text=True, check=True).stderr.split()
    assert "typer" in imported
    assert not {"numpy", "faust", "aiokafka", "litestar", "pydantic", "rich"} & set(imported)


def test_the_printed_schemas_accept_real_messages_and_refuse_bad_ones():
    schemas = json.loads(CliRunner().invoke(app, ["schema"]).output)
    version = weights()
    cast = vote(version, "t", "a", "x")
    for message in (version, cast, outcome_of(version, cast)):
        fields = json.loads(encode(message))
        jsonschema_rs.validate(schemas[fields["type"]], fields)
    assert not jsonschema_rs.is_valid(schemas["vote"], json.loads(encode(cast)) | {"confidence": 2})
