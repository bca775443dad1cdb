"""RecBole's interval notation, such as "[5,inf)" or "(0,2];[4,5]"."""

import re

import numpy as np

_NUMBER = r"\s*([-+]?(?:inf|[\d.]+(?:e[-+]?\d+)?))\s*"
_INTERVAL = re.compile(rf"\s*([\[(]){_NUMBER},{_NUMBER}([\])])\s*", re.IGNORECASE)


def within(values: np.ndarray, intervals: str) -> np.ndarray:
    """Which values lie in any of the intervals. Raises `ValueError` on a malformed one."""
    inside = np.zeros(values.shape, dtype=bool)
    for text in intervals.split(";"):
        match = _INTERVAL.fullmatch(text)
        if not match or float(match[2]) > float(match[3]):
            raise ValueError('expected an interval such as "[5,inf)"')
        low, high = float(match[2]), float(match[3])
        above = values >= low if match[1] == "[" else values > low
        below = values <= high if match[4] == "]" else values < high
        inside |= above & below
    return inside
