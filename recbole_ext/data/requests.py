"""The histories that a user asks recommendations for, from lists, a table or an atomic file."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from recbole_ext import limits
from recbole_ext.data.atomic import AtomicFile, Frame, Source
from recbole_ext.data.events import Coded, Events, Layout, read_events
from recbole_ext.data.times import Times, read_times
from recbole_ext.data.values import BadValue
from recbole_ext.errors import InputError
from recbole_ext.settings.common import Settings

Event = str | int | tuple[str | int, str]
Request: TypeAlias = (
    Sequence[Sequence[Event]] | dict[Any, Sequence[Event]] | pd.DataFrame | str | Path | AtomicFile
)


def read_request(request: Request, settings: Settings) -> tuple[Events, bool]:
    """The events in time order, and whether their users have names."""
    if isinstance(request, str | Path):
        request = AtomicFile(Path(request))
    if isinstance(request, pd.DataFrame):
        request = Frame(request, "the table of histories")
    if isinstance(request, Source):
        events, order, _ = read_events(request, _layout(request, settings), [])
        return events[order], True
    return _from_lists(request), isinstance(request, dict)


def read_moments(at: Any, users: np.ndarray) -> Times:
    """A time for each of these users, from one time, a list in their order, or a mapping."""
    if isinstance(at, dict | pd.Series):
        by_user = pd.Series(at).rename(index=str)
        if missing := set(map(str, users)) - set(by_user.index):
            raise InputError(f"at has no time for user {min(missing)}")
        at = by_user[list(map(str, users))]
    values = list(at) if np.ndim(at) else [at] * len(users)
    if len(values) != len(users):
        raise InputError(f"at has {len(values):,} times for {len(users):,} histories")
    try:
        return read_times(pa.array([str(value) for value in values], pa.string()))
    except BadValue as error:
        raise InputError(f"at {error}") from None


def read_ids(ids: Iterable[Any], name: str) -> np.ndarray:
    """Item ids, as text, from the argument of this name."""
    if isinstance(ids, str | Path | pd.DataFrame):
        raise InputError(f"{name} takes a list of item ids")
    return _coded(list(ids)).values


def read_item_table(items: pd.DataFrame | str | Path, settings: Settings) -> Source:
    is_table = isinstance(items, pd.DataFrame)
    return Frame(items, "the table of items") if is_table else AtomicFile(Path(items))


def _layout(source: Source, settings: Settings) -> Layout:
    """The training files' columns, except that times may be absent and behaviors named outright."""
    layout = Layout.of(settings)
    behavior, time = settings.BEHAVIOR_FIELD or "behavior", layout.time or "timestamp"
    if source.find(behavior):
        layout = replace(layout, behavior=behavior, rating_behaviors=None)
    return replace(layout, time=source.find(time))


def _from_lists(request: Sequence[Sequence[Event]] | dict[Any, Sequence[Event]]) -> Events:
    histories = list(request.values() if isinstance(request, dict) else request)
    if any(
        isinstance(history, str | bytes) or not hasattr(history, "__len__") for history in histories
    ):
        raise InputError('give a list of histories, each a list of items, as in [["a", "b"]]')
    lengths = np.array([len(history) for history in histories], dtype=np.int64)
    limits.check_count("a history's length", lengths.max(initial=1), limits.HISTORY_EVENTS)
    names = (
        np.array([str(name) for name in request], dtype=object)
        if isinstance(request, dict)
        else np.arange(len(histories))
    )
    users = Coded(np.repeat(np.arange(len(histories)), lengths), names)
    events: list[Any] = [event for history in histories for event in history]
    shapes = {len(event) if isinstance(event, tuple | list) else 0 for event in events}
    if shapes <= {0}:
        return Events(users, _coded(events), None)
    if shapes != {2}:
        raise InputError(
            "either every event is an item, or every event is an (item, behavior) pair"
        )
    items, behaviors = zip(*events, strict=True)
    return Events(users, _coded(items), _coded(behaviors).composed())


def _coded(values: Sequence[Any]) -> Coded:
    return Coded.of(pa.array([str(value).strip() for value in values], pa.string()))
