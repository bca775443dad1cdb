"""Where the package's log goes: standard error, and a run's own file."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler, MemoryHandler
from pathlib import Path

_LOGGER = logging.getLogger("recbole_ext")


class _Formatter(logging.Formatter):
    """A warning or an error says that it is one, so that a job's log can be searched for them."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        return f"{self.formatTime(record, '%H:%M:%S')}  {level}{record.message}"


_FORMAT = _Formatter()


@contextmanager
def _attached(handler: logging.Handler) -> Iterator[None]:
    level = _LOGGER.level
    handler.setFormatter(_FORMAT)
    _LOGGER.addHandler(handler)
    _LOGGER.setLevel(logging.INFO)
    try:
        yield
    finally:
        _LOGGER.setLevel(level)
        _LOGGER.removeHandler(handler)
        handler.close()


@contextmanager
def to_stderr(level: str = "info") -> Iterator[None]:
    """Adds nothing if the program has set up logging, or this is already on."""
    handler = logging.NullHandler() if _LOGGER.hasHandlers() else logging.StreamHandler()
    handler.setLevel(level.upper())
    with _attached(handler):
        yield


@contextmanager
def recording() -> Iterator[list[logging.LogRecord]]:
    """What this thread logs within the block, which goes where it would go anyway as well."""
    records: list[logging.LogRecord] = []
    handler, thread = BufferingHandler(sys.maxsize), threading.get_ident()
    handler.buffer = records
    handler.addFilter(lambda _: threading.get_ident() == thread)
    with _attached(handler):
        yield records
        handler.buffer = []  # Closing would empty it.


class RunLog(MemoryHandler):
    """Holds its lines until the run has a folder, so that a run refused early leaves none."""

    def __init__(self) -> None:
        super().__init__(capacity=1)

    def write_to(self, path: Path) -> None:
        file = logging.FileHandler(path, encoding="utf-8")
        file.setFormatter(_FORMAT)
        self.setTarget(file)
        self.flush()

    def close(self) -> None:
        file = self.target
        super().close()
        if file:
            file.close()


@contextmanager
def to_run_log() -> Iterator[RunLog]:
    handler = RunLog()
    with _attached(handler):
        yield handler
