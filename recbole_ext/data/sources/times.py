"""A column of times, batch by batch, as the text of Unix numbers."""

from contextlib import suppress
from datetime import datetime

import numpy as np
import pyarrow as pa

from recbole_ext.data.times import read_times
from recbole_ext.data.values import BadValue, is_number, parse_dates
from recbole_ext.errors import InputError

_NUMBERS, _ISO = "numbers", "ISO8601"
_DATES = [
    *(order.replace("/", mark) for order in ("%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d") for mark in "/.-"),
    *("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y"),
]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %H:%M:%S %Z", " %I:%M %p", " %I:%M:%S %p"]
_HINT = 'name its layout with --time_format, as in --time_format="%d/%m/%Y %H:%M"'


class TimeReader:
    """The first batch settles how times are written, and every later row must agree."""

    def __init__(self, layout: str | None) -> None:
        self.layout = layout

    def __call__(self, column: pa.Array) -> pa.Array:
        self.layout = self.layout or _settle(column)
        if self.layout == _NUMBERS:
            if not is_number(column[:1]).all():
                raise BadValue(column, np.array([True]), "is not a number, as earlier times are")
            read_times(column)
            return column
        try:
            nanoseconds = parse_dates(
                column, self.layout, f"is not a date as {self.layout}; {_HINT}"
            )
        except ValueError as error:
            raise InputError(f"--time_format cannot be {self.layout}: {error}") from None
        if not (nanoseconds % 10**9).any():
            return pa.array(nanoseconds // 10**9).cast(pa.string())
        return (
            pa.array(nanoseconds)
            .cast(pa.decimal128(19))
            .view(pa.decimal128(19, 9))
            .cast(pa.string())
        )


def _settle(column: pa.Array) -> str:
    first = column[0].as_py()
    if is_number(column[:1]).all():
        return _NUMBERS
    with suppress(BadValue):
        parse_dates(column[:1], _ISO, "")
        return _ISO
    layouts = [date + time for date in _DATES for time in _TIMES if _fits(first, date + time)]
    readings = {}
    for layout in layouts:
        with suppress(BadValue):
            readings[parse_dates(column, layout, "").tobytes()] = layout
    if len(readings) > 1:
        options = " or ".join(f'--time_format="{layout}"' for layout in readings.values())
        raise BadValue(
            column, np.array([True]), f"may have the day or the month first; set {options}"
        )
    if not layouts:
        raise BadValue(column, np.array([True]), f"is neither a number nor a known date; {_HINT}")
    return next(iter(readings.values()), layouts[0])


def _fits(text: str, layout: str) -> bool:
    with suppress(ValueError):
        return bool(datetime.strptime(text, layout))
    return False
