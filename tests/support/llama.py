"""A real language model, SmolLM2-135M-Instruct, behind a real llama.cpp server.

`python -m tests.support.llama` fetches both ahead of the tests.
"""

import fcntl
import os

import pytest

from examples.llm_panel import set_up
from examples.llm_panel.servers import serving

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_FLAGS = ("--threads", "1", "--parallel", "1", "--ctx-size", "2048", "--cache-ram", "0")


def pytest_collection_modifyitems(items):
    for item in items:
        if "llama" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.llm)


def fetch():
    """The server's path and the model's. One process at a time fetches what is missing."""
    set_up.CACHE.mkdir(parents=True, exist_ok=True)
    with (set_up.CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        server = set_up.find_llama_server(set_up.CACHE)
        set_up.install_packages(set_up.CACHE)
        return server, set_up.fetch_gguf(MODEL, set_up.CACHE)


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """The server's `base_url`, which ends in /v1. It answers to any model name."""
    if not (os.environ.get("CI") or os.environ.get("VOTARY_TEST_LLM")):
        pytest.skip("it takes 1.5 GB for a model and llama.cpp; set VOTARY_TEST_LLM=1 to run it")
    server, model = fetch()
    log = tmp_path_factory.mktemp("llama") / "server.log"
    with serving([server, "--model", model, *_FLAGS], log) as url:
        yield f"{url}/v1"


if __name__ == "__main__":
    fetch()
