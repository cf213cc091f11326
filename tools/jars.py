"""Fetch the jars that a pom.xml names, once, into `.cache/`."""

import fcntl
import hashlib
import shutil
import subprocess
from pathlib import Path

CACHE = Path(__file__).resolve().parents[1] / ".cache"
_COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


class JavaUnavailable(RuntimeError):
    """Java, Maven or the jars cannot be had on this machine."""


def class_path(pom: Path) -> str:
    """Return a Java class path that holds the dependencies of `pom`."""
    if not shutil.which("java"):
        raise JavaUnavailable("java is not on PATH; install Java 17 or later")
    folder = CACHE / "jars" / hashlib.sha256(pom.read_bytes()).hexdigest()[:16]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            # Renamed when complete, so an interrupted download is never taken for a cache.
            partial = folder.with_suffix(".partial")
            _download(pom, partial)
            partial.rename(folder)
    return str(folder / "*")


def _download(pom: Path, folder: Path) -> None:
    if not shutil.which("mvn"):
        raise JavaUnavailable("mvn is not on PATH; install Maven, which fetches Kafka's jars")
    shutil.rmtree(folder, ignore_errors=True)
    command = ["mvn", "-B", "-q", "-f", str(pom), _COPY_DEPENDENCIES, f"-DoutputDirectory={folder}"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise JavaUnavailable(f"Maven could not fetch the jars of {pom}:\n{result.stdout[-1500:]}")
