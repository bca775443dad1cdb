"""What a time is, wherever one comes in."""

from typing import NamedTuple

import numpy as np

from recbole_ext.data.values import Strings, is_number, parse_dates, parse_numbers, refuse_rounded

SECOND = 10**9
# Unix times from 1973 to 2255 have a size of their own in each unit.
_EARLIEST, _LATEST = 10**17, 9 * 10**18
_UNITS = (SECOND, 10**6, 10**3, 1)


class Times(NamedTuple):
    """Moments as int64 nanoseconds since 1970, or else plain float64 numbers, such as positions."""

    values: np.ndarray
    dated: bool


def read_times(column: Strings) -> Times:
    """ISO dates, Unix times in any one unit, or other numbers that order the events."""
    reason = "is neither a number nor an ISO date, or not of the same kind as the first row's"
    if not is_number(column[:1]).all():
        return Times(parse_dates(column, "ISO8601", reason), True)
    refuse_rounded(column)
    numbers = parse_numbers(column, reason)
    typical = float(np.median(numbers[:: len(numbers) // 1000 + 1])) if len(numbers) else 0
    for unit in _UNITS:
        if typical * unit >= _EARLIEST and float(np.abs(numbers).max()) * unit < _LATEST:
            return Times(_nanoseconds(numbers, unit), True)
    return Times(numbers.astype(np.float64), False)


def as_numbers(times: Times) -> np.ndarray:
    """The numbers to write to a file, which `read_times` reads back exactly."""
    if not times.dated:
        return times.values
    return np.asarray(times.values // next(u for u in _UNITS if not (times.values % u).any()))


def _nanoseconds(numbers: np.ndarray, unit: int) -> np.ndarray:
    if numbers.dtype.kind != "f":
        return numbers.astype(np.int64) * unit
    # A float holds a Unix time to about a microsecond; any further digits are noise.
    whole = np.floor(numbers)
    fraction = np.round((numbers - whole) * unit, -3)
    return np.asarray(whole.astype(np.int64) * unit + fraction.astype(np.int64))
