"""The `convert` command."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbole_ext.data.atomic import write_rows, write_table
from recbole_ext.data.delimited import DelimitedFile
from recbole_ext.data.sources.tables import Table, open_table, position
from recbole_ext.data.sources.times import TimeReader
from recbole_ext.data.values import (
    BadValue,
    as_numpy,
    is_number,
    refuse_respellings,
    refuse_rounded,
)
from recbole_ext.errors import InputError
from recbole_ext.settings.types import Encoding, Separator
from recbole_ext.settings.types import convert as as_type
from recbole_ext.system.files import replacing
from recbole_ext.system.progress import progress

FIELDS = {
    "user": "user_id:token",
    "item": "item_id:token",
    "time": "timestamp:float",
    "behavior": "behavior:token",
    "rating": "rating:float",
}
# Public logs that have no header: their columns, and the behavior of a file that holds only one.
KNOWN_FILES = {
    "UserBehavior": (("user", "item", "category", "behavior", "time"), None),
    "yoochoose-clicks": (("user", "time", "item", "category"), "click"),
    "yoochoose-buys": (("user", "time", "item", "price", "quantity"), "buy"),
}
_MOST_BEHAVIORS = 1000


@dataclass
class Report:
    """Every row that was read is either written or counted in `left_out`."""

    folder: Path
    read: dict[str, int] = field(default_factory=dict)
    written: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    behaviors: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [f"Read {rows:,} rows from {path}" for path, rows in self.read.items()]
        lines += [f"Left out {rows:,} {reason}" for reason, rows in self.left_out.items()]
        lines.append(f"Wrote {self.written:,} events to {self.folder}")
        command = ["recbole-ext", "--model=GCB", f"--dataset={self.folder.name}"]
        if self.folder.parent != Path("dataset"):
            command.append(f"--data_path={self.folder.parent}")
        if self.behaviors:
            counts = self.behaviors.most_common()
            lines.append("Behaviors: " + ", ".join(f"{name} {n:,}" for name, n in counts[:20]))
            command[1] = "--model=TDBSR"
            if "buy" not in self.behaviors:
                command.append(f"--target_behavior={counts[-1][0]}")
        return "\n".join([*lines, *self.notes, f"To train: {shlex.join(command)}"])


@dataclass
class Converter:
    """`columns` names the events' columns, by the keys of `FIELDS`."""

    columns: dict[str, str]
    time_format: str | None = None
    separator: str | None = None
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        self.separator = as_type("--separator", self.separator, Separator | None)
        self.encoding = as_type("--encoding", self.encoding, Encoding)

    def convert(
        self,
        events: Sequence[Path],
        folder: Path,
        items: Path | None = None,
        item_key: str | None = None,
        item_columns: Sequence[str] = (),
        overwrite: bool = False,
    ) -> Report:
        """Write `folder`'s `.inter` and `.item`. After an error, it is as it was."""
        inter, report = folder / f"{folder.name}.inter", Report(folder)
        item_file = folder / f"{folder.name}.item"
        for path in [*events, *filter(None, [items])]:
            if not path.is_file():
                raise InputError(f"there is no file {path}")
        for path in [inter, item_file] if items else [inter]:
            if path.exists() and not overwrite:
                raise InputError(f"{path} exists; choose another --name, or add --overwrite")
        logs = [self._open_log(path) for path in dict.fromkeys(events)]
        roles = [
            [role for role in FIELDS if role in found or (role == "behavior" and fixed)]
            for _, found, fixed in logs
        ]
        if any(each != roles[0] for each in roles):
            raise InputError("the event files must all have the same kinds of column")
        described = items and self._read_items(items, item_key, item_columns, report)
        with replacing(inter) as scratch, scratch.open("wb") as file:
            write_rows(file, [[FIELDS[role]] for role in roles[0]])
            for table, found, fixed in logs:
                self._copy_events(table, found, fixed, file, report)
            if not report.written:
                reasons = "".join(f"; {n:,} {reason}" for reason, n in report.left_out.items())
                raise InputError(f"there is no event to write{reasons}")
            if described:
                write_table(item_file, described)
        return report

    def _open_log(self, path: Path) -> tuple[Table, dict[str, int], str | None]:
        """The file, the position of each role's column, and its one behavior if that is known."""
        names, behavior = KNOWN_FILES.get(path.name.partition(".")[0], (None, None))
        if names and not self.columns:
            found = {role: names.index(role) for role in FIELDS if role in names}
            return DelimitedFile(path, ",", names=names), found, behavior
        usual = {role: name.partition(":")[0] for role, name in FIELDS.items()}
        needed = {role: usual[role] for role in ("user", "item", "time")} | self.columns
        table = open_table(path, needed, self.separator, self.encoding)
        places = {
            role: position(table, name)
            for role, name in ({"behavior": "behavior"} | needed).items()
        }
        return table, {role: place for role, place in places.items() if place is not None}, None

    def _copy_events(
        self,
        table: Table,
        found: dict[str, int],
        fixed: str | None,
        file: IO[bytes],
        report: Report,
    ) -> None:
        read_times = TimeReader(self.time_format)
        for rows, columns in _complete_rows(table, found, report):
            role = "time"
            try:
                columns["time"] = read_times(columns["time"])
                for role in ("user", "item"):
                    refuse_rounded(columns[role])
            except BadValue as error:
                raise table.error(rows[error.row], f"{table.header[found[role]]} {error}") from None
            if fixed:
                columns["behavior"] = pa.repeat(fixed, len(rows))
            if "behavior" in columns:
                counts = pc.value_counts(columns["behavior"]).to_pylist()
                report.behaviors.update({count["values"]: count["counts"] for count in counts})
                refuse_respellings(report.behaviors, table.path)
            if len(report.behaviors) > _MOST_BEHAVIORS:
                raise InputError(f"--behavior names a column of over {_MOST_BEHAVIORS:,} values")
            write_rows(file, [columns[role] for role in FIELDS if role in columns])
            report.written += len(rows)

    def _read_items(
        self, path: Path, key: str | None, wanted: Sequence[str], report: Report
    ) -> dict[str, pa.Array]:
        """Unless `wanted` names them, columns of numbers become floats, which GCB ignores."""
        key = key or self.columns.get("item", "item_id")
        table = open_table(path, {"item_key": key}, self.separator, self.encoding)
        for name in wanted:
            open_table(path, {"item_key": key, "item_columns": name}, self.separator, self.encoding)
        names = [name for name in wanted or table.header if name and name.lower() != key.lower()]
        places = [place for name in (key, *names) if (place := position(table, name)) is not None]
        batches = list(table.batches(places))
        ids, *values = (
            pa.chunked_array([b[n] for b in batches], pa.string()) for n in range(len(places))
        )
        report.read[str(path)] = len(ids)
        blank = as_numpy(pc.equal(ids, ""))
        repeated = ids.to_pandas().duplicated().to_numpy() & ~blank
        report.left_out += Counter(
            {
                "item rows with no id": int(blank.sum()),
                "item rows that repeat an id": int(repeated.sum()),
            }
        )
        kept = ~blank & ~repeated
        columns = {FIELDS["item"]: ids.filter(kept)}
        for name, column in zip(names, values, strict=True):
            numeric = not wanted and (is_number(column) | as_numpy(pc.equal(column, ""))).all()
            one_line = pc.replace_substring_regex(column.filter(kept), r"\s+", " ")
            label = "item_id_2" if name == "item_id" else " ".join(name.replace(":", " ").split())
            columns[f"{label}:{'float' if numeric else 'token_seq'}"] = one_line
        text = [label.partition(":")[0] for label in columns if label.endswith("token_seq")]
        report.notes.append(
            f"Wrote {kept.sum():,} items, with the text of {', '.join(text) or 'no column'}"
        )
        return columns


def _complete_rows(
    table: Table, found: dict[str, int], report: Report
) -> Iterator[tuple[np.ndarray, dict[str, pa.Array]]]:
    """Each batch's rows that have every value, and their indices in the file."""
    name = str(table.path)
    report.read[name] = table.title_rows
    report.left_out += Counter({"rows above the header": table.title_rows})
    for batch in progress(table.batches(list(found.values())), table.path.name, show=True):
        complete = np.ones(len(batch[0]), dtype=bool)
        for place, column in zip(found.values(), batch, strict=True):
            missing = as_numpy(pc.equal(column, "")) & complete
            report.left_out += Counter({f"rows with no {table.header[place]}": int(missing.sum())})
            complete &= ~missing
        rows = report.read[name] - table.title_rows + np.flatnonzero(complete)
        report.read[name] += len(complete)
        if len(rows):
            yield (
                rows,
                {
                    role: c if complete.all() else c.filter(complete)
                    for role, c in zip(found, batch, strict=True)
                },
            )
