"""One log stream for the long-running commands: ours and the libraries', through structlog."""

import logging
import sys
from time import monotonic

import structlog

_REPEAT_WINDOW_S = 10.0
_MAX_KINDS = 1024


class _RepeatFilter(logging.Filter):
    """While a broker is down, its clients log the same error thousands of times."""

    def __init__(self) -> None:
        super().__init__()
        self._last_logged: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if isinstance(record.msg, dict):
            return True
        kind, now = (record.pathname, record.lineno), monotonic()
        if kind in self._last_logged and now - self._last_logged[kind] < _REPEAT_WINDOW_S:
            return False
        if len(self._last_logged) >= _MAX_KINDS:
            self._last_logged.clear()
        self._last_logged[kind] = now
        return True


def configure_logging() -> None:
    """Log to standard error: for people on a terminal, and as JSON Lines anywhere else."""
    shared: list[structlog.typing.Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    rendering: list[structlog.typing.Processor] = (
        [structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)]
        if sys.stderr.isatty()
        else [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    )
    formatter = structlog.stdlib.ProcessorFormatter
    handler = logging.StreamHandler()
    handler.addFilter(_RepeatFilter())
    handler.setFormatter(
        formatter(
            foreign_pre_chain=[*shared, structlog.stdlib.add_logger_name],
            processors=[formatter.remove_processors_meta, *rendering],
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("votary").setLevel(logging.INFO)
    structlog.configure(
        processors=[*shared, formatter.wrap_for_formatter],
        logger_factory=lambda *_: logging.getLogger("votary"),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
