"""Progress bars, on standard error and only when it is a terminal."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(steps: Iterable[T], label: str, show: bool, total: int | None = None) -> Iterable[T]:
    bar: Iterable[T] = tqdm(
        steps, label, total, leave=False, disable=None if show else True, delay=0.5
    )
    return bar
