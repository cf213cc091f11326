import os
import subprocess
import sys
from pathlib import Path

import pytest

from examples.llm_panel import set_up
from votary.messages import Decision, Review, decode

MISSING = 3


@pytest.mark.llm
@pytest.mark.timeout(600)
@pytest.mark.skipif(
    not (os.environ.get("CI") or os.environ.get("VOTARY_TEST_LLM")),
    reason="it takes 3 GB of language models and tools; set VOTARY_TEST_LLM=1 to run it",
)
def test_three_real_models_go_from_no_calibration_to_deciding_within_the_target(tmp_path):
    out = tmp_path / "outcomes.jsonl"
    arguments = ["--tasks", "100", "--max-error", "0.15", "--out", str(out)]
    ran = subprocess.run(
        [sys.executable, "-m", "examples.llm_panel", *arguments],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    if ran.returncode == MISSING and not os.environ.get("CI"):
        pytest.skip(ran.stderr)
    print(ran.stdout)
    assert ran.returncode == 0, ran.stderr  # it exits with 1 if the error is over the target
    outcomes = [decode(line) for line in out.read_bytes().splitlines()]
    assert isinstance(outcomes[0], Review)
    assert [vote.status for vote in outcomes[0].votes] == ["unknown"] * 3
    assert [vote.status for vote in outcomes[-1].votes] == ["calibrated"] * 3
    assert sum(isinstance(outcome, Decision) for outcome in outcomes[-40:]) >= 20


def test_without_llama_cpp_or_a_way_to_get_it_the_example_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(set_up.MissingError, match="put its `llama-server` on PATH"):
        set_up.find_llama_server(tmp_path)
