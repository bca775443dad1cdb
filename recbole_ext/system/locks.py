"""One writer at a time in a folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from recbole_ext.errors import InputError

LOCK = ".recbole-ext.lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The operating system holds the lock, so it ends with the process, even a killed one."""
    path = folder / LOCK
    busy = InputError(f"another run is writing to {folder}; wait for it, or choose another folder")
    lock = FileLock(path, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise busy from None
    try:
        if not path.exists():  # Its last holder removed it while we were opening it.
            raise busy
        try:
            yield
        finally:
            # Removed while held, or it might be the next holder's. On Windows, filelock does it.
            if os.name == "posix":
                with suppress(OSError):
                    path.unlink()
    finally:
        lock.release()
