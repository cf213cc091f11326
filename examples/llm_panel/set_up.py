"""Fetches what the example needs into one folder, and skips what is already there."""

import hashlib
import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

from votary import VotaryError

CACHE = Path(__file__).parents[2] / ".cache" / "llm-panel"
_REQUIREMENTS = Path(__file__).parents[2] / "requirements" / "llm-example.txt"
_CHECKPOINT_FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


class MissingError(VotaryError):
    """Something that the example needs, and cannot get by itself."""


def install_packages(cache: Path) -> None:
    """Into `cache`, and last on the import path, so the environment stays as it is."""
    if importlib.util.find_spec("openai") is None:
        raise MissingError('the `openai` package is missing: run pip install ".[llm]"')
    folder = cache / f"packages-{hashlib.sha256(_REQUIREMENTS.read_bytes()).hexdigest()[:8]}"
    if not (folder / "complete").exists():
        pip = [sys.executable, "-m", "pip", "install", "--upgrade", "--no-compile"]
        pip += ["--target", str(folder)]
        _run("install the example's Python packages", [*pip, "-r", str(_REQUIREMENTS)])
        (folder / "complete").touch()
    sys.path.append(str(folder))


def find_llama_server(cache: Path) -> str:
    folder = cache / "llama.cpp"
    if found := shutil.which("llama-server") or shutil.which("llama-server", path=folder / "bin"):
        return found
    installer = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
    if installer is None:
        raise MissingError(
            "llama.cpp is missing: put its `llama-server` on PATH, or install micromamba, mamba"
            " or conda and this example will fetch it"
        )
    create = [installer, "create", "--yes", "--prefix", str(folder), "--override-channels"]
    _run("install llama.cpp", [*create, "--channel", "conda-forge", "llama.cpp=*=cpu*"])
    return str(folder / "bin" / "llama-server")


def fetch_checkpoint(model: str, cache: Path) -> Path:
    import httpx2
    from huggingface_hub import snapshot_download

    try:
        return Path(
            snapshot_download(model, allow_patterns=_CHECKPOINT_FILES, cache_dir=cache / "hub")
        )
    except (OSError, httpx2.HTTPError) as error:
        raise MissingError(f"cannot download {model} from huggingface.co: {error}") from None


def fetch_gguf(model: str, cache: Path) -> Path:
    from examples.llm_panel.gguf_export import export

    target = cache / f"{model.rpartition('/')[2]}.gguf"
    if not target.exists():
        print(f"Download and convert {model} ...", flush=True)
        export(fetch_checkpoint(model, cache), target)
    return target


def _run(purpose: str, command: list[str]) -> None:
    print(f"{purpose[0].upper()}{purpose[1:]} ...", flush=True)
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        said = (result.stdout + result.stderr)[-1500:]
        raise MissingError(f"cannot {purpose}; `{' '.join(command)}` said:\n{said}")
