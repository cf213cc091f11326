"""Servers on this machine that last as long as a `with` block."""

import contextlib
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import httpx

from votary import VotaryError

_START_TIMEOUT_S = 120


@contextlib.contextmanager
def serving(command: Sequence[str | Path], log: Path) -> Iterator[str]:
    """Start `command` on a free port, and give its address once /health answers."""
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with (
        log.open("wb") as output,
        subprocess.Popen([*command, "--port", str(port)], stdout=output, stderr=output) as server,
    ):
        try:
            give_up_at = time.monotonic() + _START_TIMEOUT_S
            while not _is_healthy(url):
                if server.poll() is not None or time.monotonic() > give_up_at:
                    said = log.read_text(errors="replace")[-1500:]
                    raise VotaryError(f"{command[0]} did not start:\n{said}")
                time.sleep(0.1)
            yield url
        finally:
            server.terminate()


def _is_healthy(url: str) -> bool:
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False
