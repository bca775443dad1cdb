"""The ways in which dates are written, as text or as digits such as 31012026."""

from contextlib import suppress
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recbole_ext.data.values import BadValue, Strings, as_numpy, may_hold
from recbole_ext.errors import InputError

ISO = "ISO8601"
EXCEL = "excel"  # a spreadsheet's count of days, which only its user can tell from other numbers
HINT = 'write ISO dates, or give convert the layout, as in --time_format="%d/%m/%Y %H:%M"'

_DATES = [
    *(order.replace("/", mark) for order in ("%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d") for mark in "/.-"),
    *("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y"),
]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %H:%M:%S %Z", " %I:%M %p", " %I:%M:%S %p"]
_ORDERS = ("%Y%m%d", "%d%m%Y", "%m%d%Y")
_DIGIT_LAYOUTS = {
    6: ["%y%m%d", "%d%m%y", "%m%d%y"],
    8: list(_ORDERS),
    10: ["%Y%m%d%H"],
    12: [order + "%H%M" for order in _ORDERS],
    14: [order + "%H%M%S" for order in _ORDERS],
}


def parse_dates(column: Strings, layout: str) -> np.ndarray:
    """Nanoseconds since 1970. A time without a zone is UTC."""
    dates, valid = _parse(column, layout)
    if not valid.all():
        kind = "an ISO date" if layout == ISO else f"a date as {layout}"
        raise BadValue(column, ~valid, f"is not {kind}, as the other times are; {HINT}")
    return dates


def _parse(column: Strings, layout: str) -> tuple[np.ndarray, np.ndarray]:
    if layout == ISO and may_hold(column, b"UG"):
        column = pc.replace_substring_regex(column, " ?(UTC|GMT)$", "")
    if width := next((n for n, layouts in _DIGIT_LAYOUTS.items() if layout in layouts), None):
        column = pc.utf8_lpad(column, width, "0")  # As a number, 01022026 has lost its zero.
    try:
        dates = pd.to_datetime(column.to_pandas(), format=layout, utc=True, errors="coerce")
    except ValueError as error:
        raise InputError(f"--time_format cannot be {layout}: {error}") from None
    # pandas reads "now" and "today" in any layout.
    valid = dates.dt.year.between(1678, 2261).to_numpy() & ~as_numpy(pc.ascii_is_alpha(column))
    return dates.where(valid).dt.as_unit("ns").array.asi8, valid


def fits(text: str, layout: str) -> bool:
    return bool(_parse(pa.array([text]), layout)[1][0])


def layouts_of(text: str) -> list[str]:
    """The usual layouts, other than ISO's, that could have written this date."""
    return [date + time for date in _DATES for time in _TIMES if _year(text, date + time)]


def one_reading(readings: dict[str, np.ndarray], first: str) -> tuple[str, np.ndarray]:
    """The layout that read every date, and those dates. Layouts that disagree are refused."""
    layout, dates = next(iter(readings.items()))
    if any((other != dates).any() for other in readings.values()):
        options = " or ".join(f'--time_format="{layout}"' for layout in readings)
        reason = f"may have the day or the month first; write ISO dates, or give convert {options}"
        raise BadValue(pa.array([first]), np.array([True]), reason)
    return layout, dates


def digits_as_dates(numbers: np.ndarray, typical: float) -> tuple[str, np.ndarray] | None:
    """The layout and dates of numbers that are dates without separators, if these are."""
    text = f"{typical:.0f}"
    text = text.zfill(len(text) + len(text) % 2)
    usual = _DIGIT_LAYOUTS.get(len(text), [])
    layouts = [layout for layout in usual if 1969 <= _year(text, layout) < 2100]
    if not layouts or (numbers % 1).any():
        return None
    distinct, rows = np.unique(numbers.astype(np.int64), return_inverse=True)
    column = pa.array(distinct).cast(pa.string())
    parsed = {layout: _parse(column, layout) for layout in layouts}
    readings = {layout: dates for layout, (dates, valid) in parsed.items() if valid.all()}
    # Six digits are as likely a counter. It matters only if as dates they sort otherwise.
    if len(text) == 6 and all((np.diff(dates) > 0).all() for dates in readings.values()):
        return None
    if readings:
        layout, dates = one_reading(readings, column[rows[0]].as_py())
        return layout, dates[rows]
    for layout, (_, valid) in parsed.items():
        if not layout.startswith("%Y") and valid[rows].mean() > 0.9:
            parse_dates(column.take(rows), layout)  # Names the row that is no date.
    return None


def _year(text: str, layout: str) -> int:
    with suppress(ValueError):
        return datetime.strptime(text, layout).year
    return 0
