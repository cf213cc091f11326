"""`/health`, `/ready` and `/metrics`, from a thread, so that a long fold delays no probe."""

from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socket import SOCK_STREAM, getaddrinfo
from threading import Thread

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from votary.errors import VotaryError
from votary.kafka.worker.metrics import WorkerMetrics

Check = Callable[[], str | None]  # what is wrong, if anything

_CLIENT_TIMEOUT_S = 10


def serve_endpoint(
    host: str, port: int, metrics: WorkerMetrics, *, health: Check, readiness: Check
) -> ThreadingHTTPServer:
    checks = {"/health": health, "/ready": readiness}

    class Handler(BaseHTTPRequestHandler):
        timeout = _CLIENT_TIMEOUT_S

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._reply(HTTPStatus.OK, generate_latest(metrics.registry), CONTENT_TYPE_LATEST)
            elif path not in checks:
                self._reply(HTTPStatus.NOT_FOUND, b"try /health, /ready or /metrics\n")
            elif problem := checks[path]():
                self._reply(HTTPStatus.SERVICE_UNAVAILABLE, f"{problem}\n".encode())
            else:
                self._reply(HTTPStatus.OK, b"ok\n")

        def log_message(self, format: str, *args: object) -> None:
            """Probes come every few seconds, and would drown the log."""

        def _reply(self, status: int, body: bytes, kind: str = "text/plain; charset=utf-8") -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    try:

        class Server(ThreadingHTTPServer):
            address_family = getaddrinfo(host, port, type=SOCK_STREAM)[0][0]

        server = Server((host, port), Handler)
    except OSError as error:
        raise VotaryError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    Thread(target=server.serve_forever, name="endpoint", daemon=True).start()
    return server
