"""A file's bytes, unpacked as its name says."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from pandas.io.common import get_handle, infer_compression

from recbole_ext.errors import InputError

_BY_ARROW = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_DAMAGED = (OSError, EOFError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    try:
        with ExitStack() as stack:
            if infer_compression(path, "infer") not in ("zip", "xz", "tar"):
                stream = pa.input_stream(path, _BY_ARROW.get(path.suffix.lower()))
                yield stack.enter_context(stream)
                return
            try:
                handles = get_handle(path.absolute(), "rb", compression="infer", is_text=False)
            except (ValueError, RuntimeError) as error:  # Several files, or a password.
                raise InputError(f"{path}: {str(error)[:300]}; unpack it first") from None
            yield stack.enter_context(handles).handle
    except _DAMAGED as error:
        raise InputError(f"cannot read {path}: {error}") from None
