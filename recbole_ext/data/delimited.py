"""Delimited text, read as columns of strings, with errors that name the file and the line."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recbole_ext import limits
from recbole_ext.data.compression import open_bytes
from recbole_ext.data.values import as_numpy
from recbole_ext.errors import InputError

_BLOCK_BYTES = 4 * limits.FIELD_BYTES
_UNUSED = "\x1f"  # Stands in for a separator of several characters, which no CSV parser takes.


class _Record(NamedTuple):
    line: int
    fields: list[str]
    lines: list[str]


@dataclass(frozen=True)
class DelimitedFile:
    """A CSV-quoted file, compressed or not. `names` stands in for a missing header row."""

    path: Path
    separator: str
    encoding: str = "utf-8"
    names: tuple[str, ...] | None = None
    title_rows: int = 0  # rows of text above the header

    @cached_property
    def header(self) -> list[str]:
        if self.names:
            return list(self.names)
        return [name.strip() for name in self._first_record.fields]

    @cached_property
    def _first_record(self) -> _Record:
        first = next(self._records(), None)
        if first is None:
            raise InputError(f"{self.path} is empty")
        return first

    def has_rows(self) -> bool:
        return next(self._records(), None) is not None

    def batches(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        """Stream the columns at these positions, trimmed. Blank lines are no rows."""
        if not self.has_rows():
            return
        header_rows = 0 if self.names else 1
        try:
            for batch in self._split_lines(columns) if self.separator[1:] else self._parse(columns):
                rows = [column[header_rows:] for column in batch]
                header_rows = 0
                if any(
                    (pc.max(pc.binary_length(c)).as_py() or 0) > limits.FIELD_BYTES for c in rows
                ):
                    raise self._too_long()
                rows = [pc.utf8_trim_whitespace(column) for column in rows]
                yield list(map(_unquoted, rows)) if self._one_row_a_line else rows
        except (pa.ArrowInvalid, UnicodeError) as error:
            raise self._explain(error) from None

    def _parse(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        return self._read(self.separator, len(self.header), columns)

    def _split_lines(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        for (lines,) in self._read(_UNUSED, 1, [0]):
            filled = lines.filter(pc.invert(pc.utf8_is_space(lines)))
            fields = pc.split_pattern(filled, self.separator)
            if np.any(as_numpy(pc.list_value_length(fields)) != len(self.header)):
                raise pa.ArrowInvalid("rows differ in their number of fields")
            yield [pc.list_element(fields, index) for index in columns]

    def _read(self, separator: str, width: int, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        names = [str(index) for index in range(width)]
        wanted = [names[index] for index in dict.fromkeys(columns)]
        quote = False if self._one_row_a_line else '"'
        with open_bytes(self.path) as stream:
            for batch in pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    column_names=names,
                    encoding=self.encoding,
                    block_size=_BLOCK_BYTES,
                    skip_rows=self._first_record.line - 1,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    quote_char=quote,
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())
                ),
            ):
                yield [batch[names[index]] for index in columns]

    def error(self, row: int, message: str) -> InputError:
        """An error about the row with this index among the data rows."""
        record = next(islice(self._rows(), row + (0 if self.names else 1), None))
        return InputError(f"{self.path}, line {record.line:,}: {message}")

    def _rows(self) -> Iterator[_Record]:
        return self._records(csv.QUOTE_NONE if self._one_row_a_line else csv.QUOTE_MINIMAL)

    def _records(self, quoting: Any = csv.QUOTE_MINIMAL) -> Iterator[_Record]:
        """The slow way through the file, which knows line numbers."""
        csv.field_size_limit(max(csv.field_size_limit(), limits.FIELD_BYTES))
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        consumed: list[str] = []
        separator = self.separator
        if separator[1:]:
            separator, quoting = _UNUSED, csv.QUOTE_NONE

        def remember(line: str) -> str:
            consumed.append(line)
            return line.replace(self.separator, separator)

        line, titles, width = 1, self.title_rows, None
        try:
            with open_bytes(self.path) as stream:
                # A quote that is open at the end of the file swallows this last line, and shows.
                lines = chain(io.TextIOWrapper(stream, encoding, newline=""), ["\n"])
                for fields in csv.reader(
                    map(remember, lines), delimiter=separator, quoting=quoting
                ):
                    # As Arrow has it: a line of the right number of empty fields is a row.
                    if "".join(consumed).strip() or len(fields) == width:
                        titles -= 1
                        if titles < 0:
                            width = width or len(self.names or fields)
                            yield _Record(line, fields, consumed.copy())
                    line += len(consumed)
                    consumed.clear()
        except UnicodeError:
            raise InputError(
                f"{self.path} is not {self.encoding} text; save it as UTF-8, or name its "
                "encoding, as in --encoding=cp1252"
            ) from None
        except csv.Error:
            raise self._too_long(f", line {line:,}") from None

    @cached_property
    def _one_row_a_line(self) -> bool:
        """Whether a quote that does not close is only text, as in TSV written without quoting."""
        if self.separator[1:]:
            return True
        try:
            self._check_quotes()
        except InputError:
            with suppress(InputError):
                widths = (len(record.fields) for record in self._records(csv.QUOTE_NONE))
                if self.separator == "\t" and set(widths) == {len(self.header)}:
                    return True
            raise
        return False

    def _check_quotes(self) -> None:
        """A stray opening quote would silently swallow the rows after it."""
        with open_bytes(self.path) as stream:
            if not any(b'"' in block for block in iter(lambda: stream.read(_BLOCK_BYTES), b"")):
                return
        for line, _, lines in self._records():
            if len(lines) > 1 and self._swallows_rows(lines):
                raise InputError(
                    f'{self.path}, line {line:,}: a field opens with " and does not close; '
                    'quote the whole field and write "" for each " in it'
                )

    def _swallows_rows(self, lines: list[str]) -> bool:
        """Whether these lines are one record only because a quote was left open."""
        try:
            next(csv.reader(lines, delimiter=self.separator, strict=True))
        except csv.Error:
            return True
        # Text is full of commas, but lines that each have a row's worth of tabs are rows.
        whole_rows = [text.count("\t") >= len(self.header) - 1 for text in lines]
        return self.separator == "\t" and whole_rows[0] and any(whole_rows[1:])

    def _explain(self, error: Exception) -> InputError:
        for line, fields, _ in self._rows():
            if len(fields) != len(self.header):
                return InputError(
                    f"{self.path}, line {line:,}: {len(fields)} fields, where "
                    f"{len(self.header)} separated by {self.separator!r} were expected"
                )
        return InputError(f"{self.path}: {error}")

    def _too_long(self, where: str = "") -> InputError:
        return InputError(
            f"{self.path}{where}: a field is longer than the limit of {limits.FIELD_BYTES:,} "
            'bytes, or opens with " and does not close'
        )


def _unquoted(cells: pa.Array) -> pa.Array:
    """Of cells that were read with their quotes, those that are properly quoted lose them."""
    quoted = pc.match_substring_regex(cells, '^"([^"]|"")*"$')
    inner = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"')
    return pc.if_else(quoted, pc.utf8_trim_whitespace(inner), cells)
