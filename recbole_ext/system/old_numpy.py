"""The names that RecBole uses and NumPy has dropped, for RecBole's code alone."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np


class OldNumpy:
    """Stands in for the `np` of one function or module. NumPy itself is left as it is."""

    float, long = float, np.int64

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)


def with_old_numpy(function: Any) -> Callable[..., Any]:
    """The same function, but for what `np` means in it."""
    names = function.__globals__ | {"np": OldNumpy()}
    return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
