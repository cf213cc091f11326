"""A real PostgreSQL server on 127.0.0.1, without containers.

    python -m tools.postgres [--port 5432] [--data DIR]

runs one until Ctrl-C. Tests and benchmarks use the class:

    with Server() as server:
        url = server.create("ledger")
        server.kill()
        server.start()  # same data, same address
"""

import argparse
import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from tools.broker import free_port
from tools.jars import CACHE

USER = "votary"
_START_TIMEOUT_S = 120


class PostgresUnavailable(RuntimeError):
    pass


def programs() -> Path:
    """Debian keeps the server's programs off the path."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if initdb := shutil.which("initdb") or (debian and debian[-1]):
        return Path(initdb).resolve().parent
    raise PostgresUnavailable("PostgreSQL is not installed; try `apt-get install postgresql`")


def _account() -> dict[str, Any]:
    """The server refuses to run as root."""
    if os.geteuid():
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Server:
    """With no `folder`, its data goes when it is closed. It trusts whoever reaches its port."""

    def __init__(
        self, folder: Path | None = None, *, port: int | None = None, fsync: bool = True
    ) -> None:
        self._programs = programs()
        self._is_temporary = folder is None
        self.folder = (folder or Path(tempfile.mkdtemp(prefix="votary-postgres-"))).resolve()
        self.port = port or free_port()
        self.log = self.folder / "server.log"
        self._settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "dynamic_shared_memory_type": "mmap",  # so that a kill leaves nothing outside `folder`
            "fsync": fsync,
        }
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        assert self._process is not None
        return self._process.pid

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://{USER}@127.0.0.1:{self.port}/{database}"

    def create(self, database: str) -> str:
        command = [self._programs / "createdb", "--maintenance-db", self.url(), database]
        subprocess.run(command, check=True)
        return self.url(database)

    def start(self) -> None:
        """Start, on the data of an earlier run if there is any, and wait until it serves."""
        data, account = self.folder / "data", _account()
        self.folder.mkdir(parents=True, exist_ok=True)
        if account:
            os.chown(self.folder, account["user"], account["group"])
        with self.log.open("ab") as log:
            options: dict[str, Any] = {"stdout": log, "stderr": log, "cwd": "/", **account}
            if not data.exists():
                flags = ["-U", USER, "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
                subprocess.run([self._programs / "initdb", *flags, data], check=False, **options)
            settings = [f"--{name}={value}" for name, value in self._settings.items()]
            command = [self._programs / "postgres", "-D", data, *settings]
            self._process = subprocess.Popen(command, **options)
        give_up_at = time.monotonic() + _START_TIMEOUT_S
        while not self._is_up():
            if self._process.poll() is not None or time.monotonic() > give_up_at:
                self.kill()
                raise RuntimeError(f"PostgreSQL did not start:\n{self.log.read_text()[-1000:]}")
            time.sleep(0.05)

    def _is_up(self) -> bool:
        """By its own word, as another server may be the one that answers on the port."""
        with suppress(OSError, IndexError):
            lines = (self.folder / "data" / "postmaster.pid").read_text().splitlines()
            return lines[0] == str(self.pid) and lines[7].strip() == "ready"
        return False

    def stop(self) -> None:
        """Shut down cleanly, and end the sessions."""
        self._end(signal.SIGINT)

    def kill(self) -> None:
        """End at once with nothing flushed, so that the next start must recover."""
        self._end(signal.SIGQUIT)

    def _end(self, how: signal.Signals) -> None:
        if self._process is not None:
            self._process.send_signal(how)
            self._process.wait()
            self._process = None

    def wait(self) -> int:
        return self._process.wait() if self._process else 0

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        if self._is_temporary:
            shutil.rmtree(self.folder)


def main() -> int:
    parser = argparse.ArgumentParser(description="Run a PostgreSQL server until Ctrl-C.")
    parser.add_argument("--port", type=int, default=5432)
    # For root the server runs as nobody, who may not be able to reach the checkout.
    usual = CACHE / "postgres" if os.geteuid() else Path("/var/tmp/votary-postgres")
    parser.add_argument("--data", type=Path, default=usual, help="kept between runs")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    server = None
    try:
        server = Server(arguments.data, port=arguments.port)
        server.start()
        print(f"PostgreSQL is at {server.url()}; its log is {server.log}.", flush=True)
        return server.wait()
    except RuntimeError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 0
    finally:
        if server is not None:
            server.stop()


if __name__ == "__main__":
    sys.exit(main())
