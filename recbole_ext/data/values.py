"""Numbers and times from columns of text."""

import unicodedata
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recbole_ext.errors import InputError

Strings: TypeAlias = pa.Array | pa.ChunkedArray

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


class BadValue(Exception):
    """A value that cannot be read. Whoever knows the file turns the row into a line number."""

    def __init__(self, column: Strings, wrong: np.ndarray, reason: str) -> None:
        self.row = int(wrong.argmax())
        text = column[self.row].as_py()
        super().__init__(f'"{text[:80]}" {reason}' if text else "is empty")


def as_numpy(column: Strings) -> np.ndarray:
    return np.asarray(column.to_numpy(zero_copy_only=False))


def as_text(column: Strings) -> Strings:
    """A typed column as a text file would hold it: 7.0 is "7", and a missing value is empty."""
    if pa.types.is_floating(column.type) and pc.all(pc.equal(pc.floor(column), column)).as_py():
        column = column.cast(pa.int64(), safe=False)
    return pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))


def split_values(column: Strings, separator: str) -> Strings:
    """A `token_seq` or `float_seq` column as lists."""
    return pc.split_pattern_regex(column, f"\\x{ord(separator):02x}+")


def refuse_rounded(column: Strings) -> None:
    """A spreadsheet saves a long number as 1.43322E+12, which makes different ones equal."""
    if pc.any(pc.match_substring(column, "E+")).as_py():
        rounded = as_numpy(pc.match_substring_regex(column, r"^\d([.,]\d{1,5})?E\+\d\d$"))
        if rounded.any():
            raise BadValue(column, rounded, "was rounded by a spreadsheet; export it in full")


def composed(name: str) -> str:
    """An accent may be a character of its own or part of its letter, and looks the same."""
    return unicodedata.normalize("NFC", name)


def refuse_respellings(behaviors: Iterable[str], where: object) -> None:
    """Kept apart, `Buy` and `buy` would silently take targets from each other."""
    spellings: dict[str, str] = {}
    for name in map(composed, behaviors):
        plain = unicodedata.normalize("NFKC", name).casefold().strip(".\0")
        if (other := spellings.setdefault(plain, name)) != name:
            raise InputError(
                f"{where} has the behaviors {other!r} and {name!r}; spell each one way"
            )


def is_number(column: Strings) -> np.ndarray:
    return as_numpy(pc.match_substring_regex(column, _NUMBER))


def parse_numbers(column: Strings, reason: str = "is not a number") -> np.ndarray:
    """Integers if all are, since float64 cannot tell nanosecond timestamps apart."""
    try:
        whole = pc.all(pc.ascii_is_decimal(column)).as_py()
        if whole and pc.max(pc.binary_length(column)).as_py() <= 19:
            return as_numpy(column.cast(pa.uint64()))
        numbers = as_numpy(column.cast(pa.float64()))
    except pa.ArrowInvalid:
        raise BadValue(column, ~is_number(column), reason) from None
    if not np.isfinite(numbers).all():
        raise BadValue(column, ~np.isfinite(numbers), reason)
    return numbers


def parse_dates(column: Strings, layout: str, reason: str) -> np.ndarray:
    """Nanoseconds since 1970. A time without a zone is UTC."""
    dates = pd.to_datetime(column.to_pandas(), format=layout, utc=True, errors="coerce")
    # pandas reads "now" and "today" in any layout.
    wrong = dates.isna().to_numpy() | as_numpy(pc.ascii_is_alpha(column))
    wrong |= ~dates.dt.year.between(1678, 2261).to_numpy()
    if wrong.any():
        raise BadValue(column, wrong, reason)
    return np.asarray(dates.dt.as_unit("ns").astype("int64"))
