"""RecBole's atomic files: delimited text under a header of `name:type` fields."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recbole_ext.data.delimited import DelimitedFile
from recbole_ext.data.values import BadValue, Strings, as_numpy, as_text, refuse_rounded
from recbole_ext.errors import InputError, did_you_mean
from recbole_ext.system.files import replacing

T = TypeVar("T")
TYPES = ("token", "token_seq", "float", "float_seq")


class Source(ABC):
    """Named, typed columns that are read as text."""

    name: str
    types: dict[str, str]

    def find(self, column: str | None) -> str | None:
        """The column's name as this source spells it. Case matters only if it tells two apart."""
        if column is None or column in self.types:
            return column
        return next((name for name in self.types if name.lower() == column.lower()), None)

    def require(self, column: str, setting: str) -> str:
        if found := self.find(column):
            return found
        raise InputError(
            f"{self.name} has no column {column}, which {setting} names; it has "
            f"{', '.join(self.types)}{did_you_mean(column, self.types)}"
        )

    def read(self, columns: Sequence[str]) -> "Rows":
        names = list(dict.fromkeys(columns))
        return Rows(pa.table(dict(zip(names, self._columns(names), strict=True))), self)

    @abstractmethod
    def error(self, row: int, message: str) -> InputError: ...

    @abstractmethod
    def _columns(self, names: list[str]) -> list[Strings]: ...


class AtomicFile(Source):
    """A column without a type is read only if a setting names it."""

    def __init__(self, path: Path, separator: str = "\t", encoding: str = "utf-8") -> None:
        if not path.is_file():
            raise InputError(f"there is no file {path}")
        self.path, self.name, self.types = path, str(path), {}
        self._file = DelimitedFile(path, separator, encoding)
        self._positions: dict[str, int] = {}
        any_typed = any(":" in field for field in self._file.header)
        for position, field in enumerate(self._file.header):
            name, colon, kind = (part.strip() for part in field.partition(":"))
            if not field:
                continue
            if not name or (kind.lower() not in TYPES and (colon or not any_typed)):
                raise InputError(
                    f"{path}: the header field {field[:80]!r} is not `name:type` with a type among "
                    f"{', '.join(TYPES)}. Fields are separated by {separator!r} (field_separator); "
                    "`convert` makes atomic files from a CSV"
                )
            if name in self.types:
                raise InputError(f"{path}: the column {name} appears twice")
            self.types[name], self._positions[name] = kind.lower(), position

    def error(self, row: int, message: str) -> InputError:
        return self._file.error(row, message)

    def _columns(self, names: list[str]) -> list[Strings]:
        batches = list(self._file.batches([self._positions[name] for name in names]))
        return [pa.chunked_array([b[n] for b in batches], pa.string()) for n in range(len(names))]


class Frame(Source):
    """A DataFrame in the place of an atomic file. Its names may carry `:type` or not."""

    def __init__(self, frame: pd.DataFrame, name: str) -> None:
        fields = [str(column).partition(":") for column in frame.columns]
        self.name, self.types = name, {column: kind or "token" for column, _, kind in fields}
        if len(self.types) < len(fields):
            raise InputError(f"{name} has two columns of one name")
        self._frame = frame.set_axis(list(self.types), axis="columns")

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.name}, row {self._frame.index[row]}: {message}")

    def _columns(self, names: list[str]) -> list[Strings]:
        # Mixed Python objects are the one kind of column that Arrow cannot take as it is.
        columns = (self._frame[name] for name in names)
        return [as_text(pa.array(c.astype("string") if c.dtype == object else c)) for c in columns]


class Rows:
    """Text columns, without the rows of empty cells that spreadsheets leave."""

    def __init__(self, table: pa.Table, source: Source) -> None:
        self._source = source
        self._filled = np.any([as_numpy(pc.not_equal(c, "")) for c in table.columns], axis=0)
        self.table = table if self._filled.all() else table.filter(self._filled)

    def ids(self, column: str) -> Strings:
        """A column in which no cell may be empty."""
        return self.parse(column, _filled)

    def parse(self, column: str, parser: Callable[[Strings], T]) -> T:
        try:
            return parser(self.table[column])
        except BadValue as error:
            raise self.error(error.row, f"{column} {error}") from None

    def error(self, row: int, message: str) -> InputError:
        return self._source.error(int(np.flatnonzero(self._filled)[row]), message)


def _filled(column: Strings) -> Strings:
    empty = as_numpy(pc.equal(column, ""))
    if empty.any():
        raise BadValue(column, empty, "")
    refuse_rounded(column)
    return column


def write_table(path: Path, columns: Mapping[str, Strings | np.ndarray]) -> None:
    """Write a tab-separated file under a header of the columns' names."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        write_rows(file, [[name] for name in columns])
        write_rows(file, list(columns.values()))


def write_rows(file: IO[bytes], columns: Sequence[Strings | np.ndarray | list[str]]) -> None:
    """Append tab-separated rows. Unlike Arrow's writer, quote only the cells that need it."""
    cells = [_quoted(pa.array(column).cast(pa.string()).fill_null("")) for column in columns]
    rows = pc.binary_join_element_wise(*cells, "\t")
    for chunk in pa.chunked_array(rows if isinstance(rows, pa.ChunkedArray) else [rows]).chunks:
        if len(chunk):
            file.write(
                pc.binary_join(pa.ListArray.from_arrays([0, len(chunk)], chunk), "\n")[
                    0
                ].as_buffer()
            )
            file.write(b"\n")


def _quoted(cells: Strings) -> Strings:
    needed = pc.match_substring_regex(cells, '["\t\r\n]')
    if not pc.any(needed).as_py():
        return cells
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(needed, quoted, cells)
