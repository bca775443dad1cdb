"""Opening a user's table, whatever its format, as a `Source`."""

import io
import json
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from recbole_ext.data.atomic import BATCH_ROWS, Frame, Source, TextFile, series_as_text
from recbole_ext.data.compression import open_bytes
from recbole_ext.data.delimited import DelimitedFile
from recbole_ext.data.times import is_recent_date
from recbole_ext.data.values import as_text, is_number, texts
from recbole_ext.errors import InputError, did_you_mean

Table: TypeAlias = pd.DataFrame | str | Path | Source

_SEPARATORS = ("\t", "::", ";", "|", ",")
_MOST_TITLE_ROWS = 8
_NO_HEADER = "if it has no header row, convert it with --no_header and columns by position, from 1"


class MissingColumn(InputError):
    """No way of reading a table has the columns that are needed."""


@dataclass(frozen=True)
class Dialect:
    separator: str | None = None  # tried before the usual ones
    encoding: str = "utf-8"
    no_header: bool = False  # The columns are then named by position, from 1.

    def header(self, fields: Sequence[object]) -> list[str]:
        return [str(n + 1 if self.no_header else field) for n, field in enumerate(fields)]


def open_table(table: Table, needed: Mapping[str, Sequence[str]], dialect: Dialect) -> Source:
    """The reading that has, for each flag in `needed`, a column of one of its names."""
    widest: Source | None = None
    for source in _readings(table, dialect):
        found = [find_any(source, names) for names in needed.values()]
        if all(found):
            if not dialect.no_header and _is_data(source, [name for name in found if name]):
                raise InputError(f"the first row of {source.name} looks like data; {_NO_HEADER}")
            return source
        if widest is None or len(source.types) > len(widest.types):
            widest = source
    if widest is None:
        raise InputError(f"{table} is empty")
    flag, names = next(pair for pair in needed.items() if not find_any(widest, pair[1]))
    hint = did_you_mean(names[0], widest.types)
    if not dialect.no_header and _is_data(widest, list(widest.types)):
        hint = f"; {_NO_HEADER}"
    raise MissingColumn(
        f"{widest.name} has no column {' or '.join(dict.fromkeys(names))}; {flag}. Its columns "
        f"are {', '.join(widest.types)[:500]}{hint}"
    )


def find_any(source: Source, names: Sequence[str]) -> str | None:
    return next(filter(None, map(source.find, names)), None)


def _is_data(source: Source, names: list[str]) -> bool:
    """Whether these column names are numbers or dates, other than a numbering of the columns."""
    header = list(source.types)
    if any(header == [str(n + first) for n in range(len(header))] for first in (0, 1)):
        return False
    names = [name for name in names if name[0].isdigit()]
    return bool(is_number(texts(names)).any()) or any(map(is_recent_date, names))


class ParquetFiles(Source):
    """One file, or a folder of them. A partition's key, as in `day=2026-03-01`, is a column."""

    def __init__(self, path: Path, dialect: Dialect) -> None:
        try:
            self._files = pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")
        except pa.ArrowException as error:
            raise InputError(f"cannot read {path} as Parquet: {error}") from None
        if not self._files.files:
            raise InputError(f"{path} holds no Parquet file")
        super().__init__(str(path), dialect.header(self._files.schema.names))

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.name}, row {row + 1:,}: {message}")

    def _batches(self, positions: list[int]) -> Iterator[list[pa.Array]]:
        names = [self._files.schema.names[position] for position in positions]
        try:
            for batch in self._files.to_batches(
                columns=list(dict.fromkeys(names)), batch_readahead=1, fragment_readahead=1
            ):
                yield [as_text(batch[name]) for name in names]
        except pa.ArrowException as error:
            raise InputError(f"cannot read {', '.join(names)} in {self.name}: {error}") from None


class JsonRecords(Source):
    """An object a line, or one array of objects. The first batch's keys are the columns."""

    def __init__(self, path: Path, dialect: Dialect) -> None:
        self._path = path
        self._encoding = "utf-8-sig" if dialect.encoding == "utf-8" else dialect.encoding
        self._keys = list(next(self._frames(), pd.DataFrame()).columns)
        super().__init__(str(path), [str(key) for key in self._keys])

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.name}, record {row + 1:,}: {message}")

    def _batches(self, positions: list[int]) -> Iterator[list[pa.Array]]:
        for frame in self._frames():
            frame = frame.reindex(columns=self._keys)
            yield [series_as_text(frame.iloc[:, position]) for position in positions]

    def _frames(self) -> Iterator[pd.DataFrame]:
        records = self._records()
        # As objects: pandas' own reader would round long ids in a column that has a null.
        while batch := list(islice(records, BATCH_ROWS // 8)):
            if not all(isinstance(record, dict) for record in batch):
                raise InputError(f"{self._path} must hold JSON objects, one for each row")
            yield pd.DataFrame(batch, dtype=object)

    def _records(self) -> Iterator[object]:
        where = ""
        try:
            with open_bytes(self._path) as stream:
                text = io.TextIOWrapper(stream, self._encoding)
                for number, line in enumerate(text, 1):
                    where = f", line {number:,}"
                    if line.lstrip().startswith("["):
                        yield from json.loads(line + text.read())
                    elif line.strip():
                        yield json.loads(line)
        except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
            raise InputError(f"cannot read {self._path}{where} as JSON lines: {error}") from None


def _workbook(path: Path, dialect: Dialect) -> Iterator[Source]:
    try:
        sheets = pd.read_excel(
            path, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    except (ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {path} as an Excel workbook: {error}") from None
    sheets = {name: sheet for name, sheet in sheets.items() if len(sheet)}
    if len({tuple(sheet.iloc[0]) for sheet in sheets.values()}) < len(sheets):
        raise InputError(f"{path} has several sheets with one header; save each as a file")
    for name, sheet in sheets.items():
        # Excel keeps 15 digits. As a float, a longer id is refused rather than merged.
        sheet = sheet.map(
            lambda cell: f"{cell:.17e}" if isinstance(cell, int) and cell >= 1e15 else cell
        )
        sheet.index += 1
        for titles in range(1 if dialect.no_header else min(_MOST_TITLE_ROWS + 1, len(sheet))):
            rows = sheet.iloc[0 if dialect.no_header else titles + 1 :]
            header = dialect.header(sheet.iloc[titles].tolist())
            yield Frame(rows.set_axis(header, axis=1), f"{path}, sheet {name}", titles)


def _delimited(path: Path, dialect: Dialect) -> Iterator[Source]:
    separators = dict.fromkeys(filter(None, [dialect.separator, *_SEPARATORS]))
    for titles in count():
        for separator in separators:
            file = DelimitedFile(path, separator, dialect.encoding, title_rows=titles)
            if titles > (0 if dialect.no_header else _MOST_TITLE_ROWS) or not file.has_rows():
                return
            names = tuple(dialect.header(file.header))
            yield TextFile(replace(file, names=names) if dialect.no_header else file)


# Each format gives the ways in which a file might be read, the likeliest first.
_FORMATS: dict[tuple[str, ...], Callable[[Path, Dialect], Iterator[Source] | list[Source]]] = {
    (".parquet", ".pq"): lambda path, dialect: [ParquetFiles(path, dialect)],
    (".jsonl", ".ndjson", ".json"): lambda path, dialect: [JsonRecords(path, dialect)],
    (".xlsx", ".xlsm"): _workbook,
}


def _readings(table: Table, dialect: Dialect) -> Iterator[Source] | list[Source]:
    if isinstance(table, Source):
        return [table]
    if isinstance(table, pd.DataFrame):
        return [Frame(table.set_axis(dialect.header(table.columns), axis=1), "the DataFrame")]
    if not isinstance(table, str | Path):
        raise InputError(f"expected a DataFrame or a path, not {type(table).__name__}")
    path = Path(table).expanduser()
    if path.is_dir():
        return [ParquetFiles(path, dialect)]
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    return next((f for k, f in _FORMATS.items() if suffixes & set(k)), _delimited)(path, dialect)
