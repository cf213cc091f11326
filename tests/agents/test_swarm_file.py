import re
import sys

import pytest

from votary.errors import InputError
from votary.messages import Task
from votary_agents import load_swarm
from votary_agents.swarm_file import read_swarm

DEFAULTS = '[defaults]\nbase_url = "http://localhost:1/v1"\nconfidence = "logprobs"\n'


@pytest.fixture
def swarm(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "swarm_rules.py").write_text(
        "from votary_agents import agent\n"
        "def plain(task): return 'plain'\n"
        "@agent('own', model='own-2', concurrency=9)\n"
        "def decorated(task): return 'decorated'\n"
    )

    def write(text):
        path = tmp_path / "swarm.toml"
        path.write_text(text)
        return path

    yield write
    sys.modules.pop("swarm_rules", None)


def test_agents_of_every_kind_take_the_defaults_that_fit_them(swarm):
    llm, plain, decorated = load_swarm(
        swarm(
            DEFAULTS + "timeout_s = 5\n"
            '[agents.llm]\nmodel = "m"\ntimeout_s = 7\ndomains = ["support"]\n'
            '[agents.plain]\nfunction = "swarm_rules:plain"\n'
            '[agents.renamed]\nfunction = "swarm_rules:decorated"\n'
        )
    )
    assert (llm.model[:2], llm.timeout_s, llm.domains) == ("m@", 7, {"support"})
    assert (plain.model, plain.timeout_s, plain(Task(task="t"))) == ("plain", 5, "plain")
    assert (decorated.name, decorated.model, decorated.concurrency) == ("renamed", "own-2", 9)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "`agents` is required"),
        ("version = 2\nfuture = 1", "`version` is 2; this release reads version 1"),
        ('[agents.a]\nmodel = "m"', "`agents.a.base_url` is required"),
        (DEFAULTS + '[agents.a]\nmodel = "m"\ntemprature = 1', "`agents.a.temprature` is not a"),
        (DEFAULTS + 'modle = "m"\n[agents.a]', "`defaults.modle` is not a known key"),
        (DEFAULTS + 'samples = 1\n[agents.a]\nmodel = "m"', "`defaults.samples`: Input should be"),
        (DEFAULTS + '[agents.a]\nmodel = "m"\nconfidence = "vibes"', "`agents.a.confidence`"),
        (DEFAULTS + '[agents.a]\nmodel = "m"\nextra = {n = 2}', "`agents.a`: `extra` cannot set"),
        ('[agents.a]\nfunction = "absent:f"', "`agents.a.function`: importing absent raised"),
        ('[agents.a]\nfunction = "swarm_rules:f"', "`agents.a.function`: swarm_rules has no"),
    ],
)
def test_an_error_names_the_file_and_the_key(swarm, text, problem):
    path = swarm(text)
    with pytest.raises(InputError, match=re.escape(f"{path}: {problem}")):
        load_swarm(path)


def test_a_file_that_is_not_toml_is_named(swarm):
    with pytest.raises(InputError, match=r"\.toml is not TOML"):
        load_swarm(swarm("[agents"))


def test_only_the_chosen_agents_need_their_keys(swarm, monkeypatch):
    monkeypatch.setenv("A_KEY", "token")
    panel = read_swarm(
        swarm(
            DEFAULTS + 'model = "m"\n[agents.a]\nkey_env = "A_KEY"\n[agents.b]\nkey_env = "B_KEY"'
        )
    )
    assert panel.only(["a"]).keys() == {"a": "token"}
    with pytest.raises(InputError, match=r"`agents\.b\.key_env`: B_KEY is not set"):
        panel.keys()
    with pytest.raises(InputError, match="no agent 'c', only a, b"):
        panel.only(["c"])
