"""CSV, TSV and Parquet files as streams of text columns."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from recbole_ext.data.delimited import DelimitedFile
from recbole_ext.data.values import as_text
from recbole_ext.errors import InputError, did_you_mean

_SEPARATORS = ",\t;|"
_MOST_TITLE_ROWS = 8


class ParquetFile:
    """What `DelimitedFile` offers, for Parquet."""

    title_rows = 0

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = pyarrow.parquet.ParquetFile(path)
        except pa.ArrowInvalid as error:
            raise InputError(f"{path}: {error}") from None
        self.header: list[str] = self._file.schema_arrow.names

    def batches(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        names = [self.header[index] for index in columns]
        for batch in self._file.iter_batches(1 << 17, columns=list(dict.fromkeys(names))):
            try:
                yield [as_text(batch[name]) for name in names]
            except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
                raise InputError(
                    f"{self.path}: a column is neither text, numbers nor times ({error})"
                ) from None

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.path}, row {row + 1:,}: {message}")


Table = DelimitedFile | ParquetFile


def open_table(path: Path, needed: dict[str, str], separator: str | None, encoding: str) -> Table:
    """The reading of the file whose header has the needed columns, which come by their flags."""
    best: Table | None = None
    for table in _readings(path, separator, encoding):
        if all(position(table, name) is not None for name in needed.values()):
            return table
        if best is None or len(table.header) > len(best.header):
            best = table
    assert best
    flag, name = next((f, n) for f, n in needed.items() if position(best, n) is None)
    raise InputError(
        f"{path} has no column {name}; name the right one with --{flag}. Its columns are "
        f"{', '.join(best.header)[:500]}{did_you_mean(name, best.header)}"
    )


def position(table: Table, name: str) -> int | None:
    """Case matters only where it tells two columns apart."""
    found = [index for index, column in enumerate(table.header) if column == name]
    found = found or [i for i, column in enumerate(table.header) if column.lower() == name.lower()]
    if len(found) > 1:
        raise InputError(f"{table.path} has {len(found)} columns named {name}; rename all but one")
    return found[0] if found else None


def _readings(path: Path, separator: str | None, encoding: str) -> Iterator[Table]:
    if path.suffix.lower() in (".parquet", ".pq"):
        yield ParquetFile(path)
        return
    for titles in range(_MOST_TITLE_ROWS + 1):
        for each in separator or _SEPARATORS:
            table = DelimitedFile(path, each, encoding, title_rows=titles)
            if titles and not table.has_header():
                return
            yield table
