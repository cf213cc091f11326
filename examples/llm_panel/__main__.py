"""Three small language models start uncalibrated, and learn from reviews until they can decide."""

import argparse
import asyncio
import contextlib
import os
import signal
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import structlog
from threadpoolctl import threadpool_limits

from examples.llm_panel import set_up
from examples.llm_panel.panel import Result, ask_all, build_panel
from examples.llm_panel.servers import serving
from examples.llm_panel.words import labelled_words
from votary import VotaryError
from votary.messages import encode

_SERVED = {
    "smollm2-135m": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "smollm2-360m": "HuggingFaceTB/SmolLM2-360M-Instruct",
}
_IN_PROCESS = "google/flan-t5-small"
_LLAMA_FLAGS = ("--threads", "1", "--parallel", "1", "--ctx-size", "512", "--cache-ram", "0")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m examples.llm_panel", description=__doc__)
    parser.add_argument("--tasks", type=int, default=500, help="how many words (default 500)")
    parser.add_argument("--max-error", type=float, default=0.05, help="the target (default 0.05)")
    parser.add_argument("--seed", type=int, default=0, help="shuffles the words")
    parser.add_argument("--out", type=Path, help="write the outcomes, as JSON Lines")
    parser.add_argument("--cache", type=Path, default=set_up.CACHE, help="where downloads go")
    arguments = parser.parse_args()
    if arguments.tasks < 1 or not 0 < arguments.max_error < 1:
        parser.error("--tasks must be 1 or more, and --max-error between 0 and 1")
    if arguments.out and arguments.out.suffix.lower() == ".csv":
        parser.error("--out is written as JSON Lines, so name a .jsonl file")
    try:
        with Path(arguments.out or os.devnull).open("wb") as out:
            results = _run(arguments.cache, arguments.tasks, arguments.max_error, arguments.seed)
            out.writelines(encode(result.outcome) + b"\n" for result in results)
    except (VotaryError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 3 if isinstance(error, set_up.MissingError) else 1
    except KeyboardInterrupt:
        return 130
    return 0 if _report(results, arguments.max_error) else 1


def _run(cache: Path, tasks: int, max_error: float, seed: int) -> list[Result]:
    set_up.install_packages(cache)
    llama_server = set_up.find_llama_server(cache)
    model_files = {name: set_up.fetch_gguf(model, cache) for name, model in _SERVED.items()}
    flan_checkpoint = set_up.fetch_checkpoint(_IN_PROCESS, cache)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def start(name: str, *command: str | Path) -> str:
            return stack.enter_context(serving(command, folder / f"{name}.log"))

        servers = {
            name: start(name, llama_server, "--model", path, *_LLAMA_FLAGS)
            for name, path in model_files.items()
        }
        url = start("votary", sys.executable, "-m", "votary", "serve", "--data", folder / "data")
        print(f"The console is at {url} while this runs.", flush=True)
        panel = build_panel(servers, flan_checkpoint)
        stack.enter_context(threadpool_limits(1))  # the servers need the other cores
        return asyncio.run(ask_all(panel, url, labelled_words(seed)[:tasks], max_error))


def _report(results: Sequence[Result], max_error: float) -> bool:
    right = Counter[str]()
    for result in results:
        for vote in result.outcome.votes:
            right[vote.agent] += vote.answer == result.truth
    print("\nAlone, each model was right on:")
    for name, count in sorted(right.items()):
        print(f"  {name:14}{count / len(results):7.1%}")
    decided = [number for number, result in enumerate(results, 1) if result.is_decided]
    if not decided:
        print("\nNothing was decided: the target needs more evidence. Raise --tasks.")
        return False
    wrong = sum(result.is_wrong for result in results)
    print(
        f"\nThe first decision came at task {decided[0]}. From there the panel decided"
        f" {len(decided)} of {len(results) - decided[0] + 1} tasks and got {wrong} wrong:"
        f" {wrong / len(decided):.1%}, against a target of {max_error:.1%}."
    )
    return wrong <= max_error * len(decided)


if __name__ == "__main__":
    # The example has a service of its own, so settings for another deployment must not reach it.
    for variable in [name for name in os.environ if name.startswith("VOTARY_")]:
        del os.environ[variable]
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))
    sys.exit(main())
