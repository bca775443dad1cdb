"""The record, kept in an output folder, of which files there are ours."""

import json
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path

from recbole_ext.errors import InputError
from recbole_ext.system.files import write_json

FILE = ".recbole-ext.json"
CONFIG, LOG, REPORT, CHECKPOINTS = "config.yaml", "run.log", "report.html", "checkpoints"
_SIGNED_BYTES = 1 << 20


@dataclass
class Draft:
    """A run that has begun and not finished. It writes in a work folder of its own."""

    number: int
    data_digest: str | None = None
    visible: list[str] = field(default_factory=list)  # what it writes beside the user's files
    sealed: dict[str, str] = field(default_factory=dict)  # signatures of those that are complete

    @property
    def work(self) -> str:
        return f"recbole-ext-unfinished-{self.number}"


@dataclass
class Record:
    """Names are relative to the folder, with forward slashes."""

    files: dict[str, str] = field(default_factory=dict)  # the finished run's, with signatures
    data_digest: str | None = None  # of the finished run's data
    drafts: list[Draft] = field(default_factory=list)  # the last is the one to resume
    # Set while the last draft moves into place: the earlier files that go, with signatures.
    outgoing: dict[str, str] | None = None

    @classmethod
    def load(cls, folder: Path) -> "Record":
        try:
            values = json.loads((folder / FILE).read_bytes())
            record = cls(**values | {"drafts": [Draft(**draft) for draft in values["drafts"]]})
            names = [*record.files, *(record.outgoing or ())]
            names += [name for draft in record.drafts for name in (draft.work, *draft.visible)]
            if any(Path(name).anchor or ".." in Path(name).parts or not name for name in names):
                raise ValueError
        except (ValueError, TypeError, KeyError):
            raise InputError(f"{folder / FILE} is damaged; delete it, and try again") from None
        return record

    def save(self, folder: Path) -> None:
        if self.files or self.drafts:
            write_json(folder / FILE, asdict(self))
        else:
            (folder / FILE).unlink(missing_ok=True)


def signature(path: Path) -> str | None:
    """Enough to tell that a file was edited or replaced, without reading gigabytes."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return f"{path.stat().st_size}:{zlib.crc32(file.read(_SIGNED_BYTES)):08x}"


def files_under(folder: Path, name: str = "") -> list[str]:
    """The file of this name, or every file below it if it is a folder."""
    paths = [folder / name, *sorted((folder / name).rglob("*"))]
    return [path.relative_to(folder).as_posix() for path in paths if path.is_file()]
