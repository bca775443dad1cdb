"""A dataset's folder, in which `convert` replaces only the files that it wrote."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from recbole_ext.data.digests import digest_of
from recbole_ext.errors import InputError
from recbole_ext.system.files import replacing

_RECORD = "# convert wrote .{} {}\n"
_RECORDS = re.compile(r"^# convert wrote \.(\w+) (\w+)\n", re.MULTILINE)


@dataclass(frozen=True)
class ConvertedFolder:
    """Comments in `NAME.yaml` hold a digest of each file that was written, that one included."""

    folder: Path

    def path(self, suffix: str) -> Path:
        return self.folder / f"{self.folder.name}.{suffix}"

    def check_replaceable(
        self, suffixes: list[str], overwrite: bool, inputs: Sequence[Path]
    ) -> None:
        for suffix in ("inter", "item", "yaml"):
            if not (path := self.path(suffix)).exists():
                continue
            is_ours = self._is_ours(suffix)
            if not is_ours and suffix not in suffixes:
                continue
            if any(each.exists() and each.samefile(path) for each in inputs):
                raise InputError(f"convert would replace {path}, which is an input")
            if not is_ours:
                raise InputError(
                    f"{path} exists, and convert has no record of writing it as it is now; "
                    "move it away, or choose another --name"
                )
            if not overwrite:
                raise InputError(f"{path} exists; choose another --name, or add --overwrite")

    def write(self, writers: Mapping[str, Callable[[IO[bytes]], None]], settings: str) -> None:
        """No file is replaced until all are written."""
        stale_items = "item" not in writers and self._is_ours("item")
        digests = {"yaml": _text_digest(settings)}
        with ExitStack() as stack:
            record = stack.enter_context(replacing(self.path("yaml")))
            for suffix, write in writers.items():
                scratch = stack.enter_context(replacing(self.path(suffix)))
                with scratch.open("wb") as file:
                    write(file)
                digests[suffix] = digest_of([scratch])
            comments = "".join(_RECORD.format(*pair) for pair in digests.items())
            record.write_text(settings + comments, encoding="utf-8")
            if stale_items:
                self.path("item").unlink()

    def _is_ours(self, suffix: str) -> bool:
        if not (self.path("yaml").is_file() and self.path(suffix).is_file()):
            return False
        text = self.path("yaml").read_text("utf-8", "replace")
        if not (recorded := dict(_RECORDS.findall(text)).get(suffix)):
            return False
        if suffix == "yaml":
            return bool(recorded == _text_digest(_RECORDS.sub("", text)))
        return bool(recorded == digest_of([self.path(suffix)]))


def _text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
