"""`calibrate` and `publish` read another tool's export as `decide` does."""

import json
from pathlib import Path

from typer.testing import CliRunner

from tests.support.vote_files import history
from votary.cli import app


def test_an_export_calibrates_a_deployment_and_is_decided_by_it(service_url, file_commands):
    def votary(*arguments):
        environment = {"VOTARY_URL": service_url, "VOTARY_KAFKA": None, "VOTARY_SECRET": None}
        result = CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    def export(name, rows):
        records = [{"n": t, "who": a, "out": {"pick": x}, "conf": c} for t, a, _, x, c in rows]
        Path(name).write_text(json.dumps(records))

    rows, truth = history({"a": 0.95, "b": 0.95, "c": 0.95}, 300)
    file_commands.write([], truth)
    export("past.json", [(t, a, m, f"({x})", c) for t, a, m, x, c in rows])
    export(
        "new.json", [("t", a, a, x, 0.9) for a, x in zip("abc", ["Cat.", "cat", "?"], strict=True)]
    )
    flags = ("--columns", "task=n,agent=who,answer=out.pick", "--missing", "?")

    assert "decides at" in votary("calibrate", "past.json", "--truth", "truth.csv", *flags).stdout
    Path("policy.toml").write_text('[domains.default]\noptions = ["cat", "dog", "fox"]')
    votary("policy", "set", "policy.toml")
    assert "'Cat.' as 'cat'" in votary("publish", "new.json", *flags).stderr
    outcome = json.loads(votary("tail", "--from-start", "--count", "1").stdout)
    assert [vote["answer"] for vote in outcome["votes"]] == ["cat", "cat", None]
