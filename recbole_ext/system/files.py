"""Writing that never leaves half a file or half a folder under its final name."""

import hashlib
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from recbole_ext.errors import InputError

PARTIAL = ".partial"
_MOST_LINKS = 40


def replacing(path: Path) -> AbstractContextManager[Path]:
    """Yield a path to write to. What is written replaces `path` only if the block succeeds.

    A link stays, and its target is replaced. A pipe or a device is written to directly.
    """
    if path.exists() and not (path.is_file() or path.is_dir()):
        return nullcontext(path)
    if _is_descriptor(path):
        return _appending(path)
    return _renaming(Path(os.path.realpath(path)) if path.is_symlink() else path)


def refuse_input_as_output(output: Path, inputs: Iterable[Path | None]) -> None:
    """By any name: a link to an input is that input, and so is a file of a Parquet folder."""
    if not output.is_file():
        return
    for path in filter(None, inputs):
        if path.exists() and (output.samefile(path) or path.resolve() in output.resolve().parents):
            raise InputError(
                f"--output would replace {output}, which is an input or part of the run"
            )


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "recbole-ext"


def fingerprint(value: Any) -> str:
    """A name for a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def missing_folders(folder: Path) -> list[Path]:
    """The folders that making this one would add, innermost first."""
    return [path for path in (folder, *folder.parents) if not path.exists()]


def remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def _renaming(path: Path) -> Iterator[Path]:
    made = missing_folders(path.parent)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}{PARTIAL}")
    try:
        yield scratch
        if scratch.is_file():
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
            if path.is_file():
                shutil.copymode(path, scratch)
        scratch.replace(path)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        scratch.unlink(missing_ok=True)
        remove_if_empty(made)


@contextmanager
def _appending(path: Path) -> Iterator[Path]:
    """The shell has opened this file, perhaps with `>>`, so it is neither emptied nor replaced."""
    with tempfile.TemporaryDirectory() as folder:
        yield (scratch := Path(folder, path.name))
        with scratch.open("rb") as source, path.open("ab") as sink:
            shutil.copyfileobj(source, sink)


def _is_descriptor(path: Path) -> bool:
    """Whether the path leads through an open file's number, as `/dev/stdout` does."""
    for _ in range(_MOST_LINKS):
        if os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return True
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return False


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")
