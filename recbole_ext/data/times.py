"""What a time is, wherever one comes in."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recbole_ext.data import dates
from recbole_ext.data.values import BadValue, Strings, is_number, parse_numbers, refuse_rounded

SECOND = 10**9
_DAY = 86_400 * SECOND
# Unix times from 1973 to 2255 have a size of their own in each unit.
_EARLIEST, _LATEST = 10**17, 9 * 10**18
_UNITS = (SECOND, 10**6, 10**3, 1)
# Where 1990 and 2100 fall in each unit. Only between those is a lone number's unit plain.
_MODERN = np.array([[6.3e17 / unit, 4.1e18 / unit] for unit in _UNITS]).ravel()
_NEITHER = "is neither a number nor a date, or not of the same kind as the first row's"


class Times(NamedTuple):
    """Moments as int64 nanoseconds since 1970, or else plain float64 numbers, such as positions."""

    values: np.ndarray
    dated: bool


class TimeReader:
    """Reads a column a batch at a time. What its times mean is settled by all of them."""

    def __init__(self, layout: str | None = None) -> None:
        self.layout = layout  # for `strptime`. Afterwards, the one that was used, if any
        self._first = ""
        self._readings: dict[str | None, list[np.ndarray]] = {}  # by layout, or None for numbers

    def add(self, column: Strings) -> None:
        if len(column) == 0:
            return
        if not self._readings:
            self._readings = {layout: [] for layout in self._layouts(column[:1])}
            self._first = column[0].as_py()
        for layout, parts in list(self._readings.items()):
            try:
                parts.append(dates.parse_dates(column, layout) if layout else _numbers(column))
            except BadValue:
                del self._readings[layout]
                if not self._readings:
                    raise

    def finish(self) -> Times:
        """A `BadValue` from here counts its row from the first batch."""
        readings, self._readings = self._readings or {None: [np.empty(0)]}, {}
        if None not in readings:
            whole = {str(layout): np.concatenate(parts) for layout, parts in readings.items()}
            layout, values = dates.one_reading(whole, self._first)
            self.layout = None if layout == dates.ISO else layout
            return Times(values, True)
        numbers = np.concatenate(readings.pop(None))
        sample = np.sort(numbers[:: len(numbers) // 1000 + 1])
        typical = float(sample[len(sample) // 2]) if len(sample) else 0
        if self.layout == dates.EXCEL and 0 < typical < 100_000:
            days = numbers.astype(np.float64).clip(0, 100_000) - 25_569  # 1970, counted from 1900
            return Times(np.round(days * 86_400_000).astype(np.int64) * 10**6, True)
        self.layout, values = dates.digits_as_dates(numbers, typical) or (None, numbers)
        return Times(values, True) if self.layout else _from_numbers(numbers, typical)

    def _layouts(self, first: Strings) -> list[str | None]:
        text = first[0].as_py()
        given = None if self.layout == dates.EXCEL else self.layout
        if given and dates.fits(text, given):
            return [given]
        if is_number(first).all():
            return [None]
        if dates.fits(text, dates.ISO):
            return [dates.ISO]
        if layouts := [given] if given else dates.layouts_of(text):
            return [*layouts]
        raise BadValue(first, np.array([True]), f"is neither a number nor a date; {dates.HINT}")


def read_times(column: Strings) -> Times:
    """Dates, Unix times in any unit, or other numbers that order the events."""
    reader = TimeReader()
    reader.add(column)
    return reader.finish()


def is_recent_date(text: str) -> bool:
    """Whether a cell of an unknown column is a time, rather than a price or a code."""
    try:
        (value,), dated = read_times(pa.array([text]))
    except BadValue:
        return bool(dates.layouts_of(text)) or (text.isdigit() and len(text) > 6)
    return bool(dated and 0.8e18 < value < 2.2e18)


def stray_times(times: Times) -> np.ndarray:
    """The events whose dates lie far outside the period that holds most of the log."""
    if not times.dated or len(times.values) < 3:
        return np.zeros(len(times.values), dtype=bool)
    sample = np.sort(times.values[:: len(times.values) // 10_000 + 1])
    tenth = -(-len(sample) // 10)
    first, last = float(sample[tenth]), float(sample[-tenth - 1])
    margin = max(10 * (last - first), 60 * _DAY)
    return np.asarray((times.values < first - margin) | (times.values > last + margin))


def describe_strays(times: Times, stray: np.ndarray) -> str:
    days = np.unique(times.values[stray] // _DAY).astype("datetime64[D]").astype(str).tolist()
    usual = times.values[~stray]
    first, last = (np.datetime64(int(time // _DAY), "D") for time in (usual.min(), usual.max()))
    return f"{stray.sum():,} events have stray times, far outside {first} to {last}: " + ", ".join(
        days if len(days) <= 6 else [*days[:3], "...", *days[-3:]]
    )


def as_numbers(times: Times) -> np.ndarray:
    """The numbers to write to a file, which `read_times` reads back exactly."""
    if not times.dated:
        return times.values
    return np.asarray(times.values // next(u for u in _UNITS if not (times.values % u).any()))


def _numbers(column: Strings) -> np.ndarray:
    refuse_rounded(column)
    return parse_numbers(column, _NEITHER)


def _from_numbers(numbers: np.ndarray, typical: float) -> Times:
    unit = next((unit for unit in _UNITS if _EARLIEST <= typical * unit < _LATEST), None)
    if unit is None:
        return Times(numbers.astype(np.float64), False)
    ends = np.array([numbers.min(), numbers.max()], dtype=np.float64)
    if np.ptp(np.searchsorted(_MODERN, ends)) == 0 and ends[1] * unit < _LATEST:
        return Times(_nanoseconds(numbers, unit), True)
    units = _units(numbers, unit)
    beyond = np.abs(numbers.astype(np.float64)) * units >= _LATEST
    if beyond.mean() > 0.1:
        return Times(numbers.astype(np.float64), False)
    values = _nanoseconds(np.where(beyond, 0, numbers), units)
    values[beyond] = np.where(numbers[beyond] > 0, _LATEST - SECOND, SECOND - _LATEST)
    return Times(values, True)


def _units(numbers: np.ndarray, usual: int) -> np.ndarray | int:
    """Each number's own unit, where they cluster as modern times in several units do."""
    bands = np.searchsorted(_MODERN, numbers).astype(np.int8)  # odd within a unit's modern times
    counts = np.bincount(bands, minlength=len(_MODERN) + 1)
    # A counter that passes through several units' ranges also has numbers between them.
    if np.count_nonzero(counts[1::2]) < 2 or counts[2:-1:2].sum() > 0.01 * len(numbers):
        return usual
    units = np.full(len(counts), usual, dtype=np.int64)
    units[1::2] = _UNITS
    return np.asarray(units[bands])


def _nanoseconds(numbers: np.ndarray, unit: np.ndarray | int) -> np.ndarray:
    if numbers.dtype.kind != "f":
        return np.asarray(numbers.view(np.int64) * unit)
    # A float holds a Unix time to about a microsecond; any further digits are noise.
    whole = np.floor(numbers)
    fraction = np.round((numbers - whole) * unit, -3)
    return np.asarray(whole.astype(np.int64) * unit + fraction.astype(np.int64))
