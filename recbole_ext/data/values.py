"""Ids, numbers and missing values, in columns of text."""

import unicodedata
from collections.abc import Iterable
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recbole_ext.errors import InputError

Strings: TypeAlias = pa.Array | pa.ChunkedArray

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_WHOLE_FLOAT = r"^(0|-?[1-9]\d*)(\.0+|,00?)$"
_MISSING = ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "(null)", "none", "nil"]
_MISSING += ["\\n", "-", "--", "?", "undefined", "unknown", "missing", "(not set)"]
_MISSING += ["#div/0!", "#value!", "#ref!", "#name?", "#num!"]


class BadValue(Exception):
    """A value that cannot be read. Whoever knows the file turns the row into a line number."""

    def __init__(self, column: Strings, wrong: np.ndarray, reason: str) -> None:
        self.row = int(wrong.argmax())
        text = column[self.row].as_py()
        super().__init__(f'"{text[:80]}" {reason}' if text else "is empty")


def as_numpy(column: Strings) -> np.ndarray:
    return np.asarray(column.to_numpy(zero_copy_only=False))


def may_hold(column: Strings, characters: bytes) -> bool:
    """False if no cell has any of these. A scan of the bytes is far quicker than a pattern."""
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    texts = (bytes(chunk.buffers()[2] or b"") for chunk in chunks)
    return any(character in text for text in texts for character in characters)


def as_text(column: pa.Array) -> pa.Array:
    """A typed column as a text file would hold it: 7.0 is "7", and null or NaN is empty."""
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    kind = column.type
    if pa.types.is_dictionary(kind):
        return as_text(column.dictionary_decode())
    if pa.types.is_floating(kind):
        return _floats_as_text(as_numpy(column))
    if kind == pa.binary(16):
        return texts(value and UUID(bytes=value) for value in column.to_pylist())
    if pa.types.is_nested(kind):
        return texts(column.to_pylist())
    if pa.types.is_timestamp(kind):
        column = column.cast(pa.timestamp(kind.unit))  # UTC
    return pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))


def texts(values: Iterable[Any]) -> pa.Array:
    """`as_text` for Python objects of any types."""
    return pa.array([_text(value) for value in values], pa.string())


def _text(value: Any) -> str:
    if isinstance(value, str | int):
        return str(value).strip()
    if isinstance(value, float | np.floating):
        if value.is_integer():
            return str(int(value)) if _is_exact(value) else f"{value:.17e}"
        return "" if np.isnan(value) else str(value)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple | np.ndarray):
        return ", ".join(filter(None, map(_text, value)))
    return "" if pd.isna(value) else str(value).strip()


def _is_exact(floats: Any) -> Any:
    """Whether the next whole number is a different float."""
    return np.spacing(np.abs(floats)) <= 1


def _floats_as_text(floats: np.ndarray) -> pa.Array:
    with np.errstate(invalid="ignore"):
        whole, exact = np.floor(floats) == floats, _is_exact(floats)
    if (whole & ~exact).any():
        return texts(floats)
    text = pa.array(np.where(whole, floats, 0).astype(np.int64)).cast(pa.string())
    if whole.all():
        return text
    others = pa.array(floats, from_pandas=True).cast(pa.string()).fill_null("")
    return pc.if_else(whole, text, others)


def is_missing(column: Strings) -> np.ndarray:
    """The cells that are empty, or hold a usual spelling of "missing"."""
    return as_numpy(pc.is_in(pc.ascii_lower(column), pa.array(_MISSING)))


def parse_ids(column: Strings) -> Strings:
    """Ids are text, except that one which has been through a float is an integer again."""
    refuse_inexact(column)
    return whole_floats_as_integers(column)


def whole_floats_as_integers(column: Strings) -> Strings:
    """`7.0` becomes `7` and `nan` empty, unless an id such as `7.5` shows that points matter."""
    if not may_hold(column, b".,"):
        return column
    if any(_matches(part, r"^-?\d+[.,]\d*[1-9]\d*$").any() for part in (column[:100], column)):
        return column
    if not _matches(column, _WHOLE_FLOAT).any():
        return column
    integers = pc.replace_substring_regex(column, _WHOLE_FLOAT, r"\1")
    return pc.if_else(pc.equal(pc.ascii_lower(column), "nan"), "", integers)


def refuse_inexact(ids: Strings) -> None:
    """Past 2^53, different ids are one float."""
    if may_hold(ids, b".+"):
        refuse_rounded(ids)
        inexact = _matches(
            ids, r"^-?(\d(\.\d+)?[eE]\+\d+|(9(00[7-9]|0[1-9]\d|[1-9]\d\d)|\d{5,})\d{12}\.0+)$"
        )
        if inexact.any():
            raise BadValue(
                ids, inexact, "is a float too large to be exact; keep ids as text or integers"
            )


def split_values(column: Strings, separator: str) -> Strings:
    """A `token_seq` or `float_seq` column as lists."""
    lists = pc.split_pattern_regex(column, f"\\x{ord(separator):02x}+")
    chunks = [
        pa.ListArray.from_arrays(chunk.offsets, whole_floats_as_integers(chunk.values))
        for chunk in (lists.chunks if isinstance(lists, pa.ChunkedArray) else [lists])
    ]
    return pa.chunked_array(chunks, lists.type)


def refuse_rounded(column: Strings) -> None:
    """A spreadsheet saves a long number as 1.43322E+12, which makes different ones equal."""
    if may_hold(column, b"E"):
        rounded = _matches(column, r"^\d([.,]\d{1,5})?E\+\d\d$")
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
    return _matches(column, _NUMBER)


def plain_numbers(column: Strings) -> Strings:
    """Numbers as people write them, such as `1.299,50 €`, in plain form. Other cells are empty."""
    bare = pc.replace_substring_regex(
        pc.utf8_normalize(column, "NFKC"), r"^\p{Sc}\s*|[\s\p{Zs}]*\p{Sc}$", ""
    )
    readings = []
    for point, group in (".,", ",."):
        marks = rf"[{group}'\p{{Zs}}]"
        grouped = _matches(bare, rf"^-?[1-9]\d{{0,2}}({marks}\d{{3}})+([{point}]\d*)?$")
        plain = pc.if_else(grouped, pc.replace_substring_regex(bare, marks, ""), bare)
        plain = pc.replace_substring(plain, point, ".")
        readings.append((plain, is_number(plain)))
    # `1,299` is read with the mark that the column's other cells use.
    commas = _matches(bare, r",(\d\d?|\d{4,})$").sum() > _matches(bare, r"\.(\d\d?|\d{4,})$").sum()
    (first, fits), (second, also_fits) = readings[::-1] if commas else readings
    return pc.if_else(fits, first, pc.if_else(also_fits, second, ""))


def _matches(column: Strings, pattern: str) -> np.ndarray:
    return as_numpy(pc.match_substring_regex(column, pattern))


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
