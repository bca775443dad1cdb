"""The histories that a user asks recommendations for, from lists, a table or a file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from recbole_ext import limits
from recbole_ext.data.atomic import Source
from recbole_ext.data.coding import Coded
from recbole_ext.data.events import Events
from recbole_ext.data.formats import Table
from recbole_ext.data.later_files import read_histories
from recbole_ext.data.times import Times, read_times
from recbole_ext.data.values import BadValue, as_numpy, parse_ids, texts
from recbole_ext.errors import InputError
from recbole_ext.settings.common import Settings

Event = str | int | float | tuple[str | int | float, str]
Lists: TypeAlias = Sequence[Sequence[Event]] | Mapping[Any, Sequence[Event]] | pd.Series
Request: TypeAlias = Lists | Table


def read_request(request: Request, settings: Settings) -> tuple[Events, bool]:
    """The events in time order, and whether their users have names."""
    if isinstance(request, pd.DataFrame | str | Path | Source):
        return read_histories(request, settings), True
    if not isinstance(request, Mapping | pd.Series):
        histories = list(request)
        return _from_lists(histories, np.arange(len(histories))), False
    users, histories = _by_user(request, "histories")
    return _from_lists(histories, users), True


def read_moments(at: Any, users: np.ndarray) -> Times:
    """A time for each of these users, from one time, a list in their order, or a mapping."""
    if isinstance(at, Mapping | pd.Series):
        by_user = dict(zip(*_by_user(at, "at"), strict=True))
        if missing := set(map(str, users)) - set(by_user):
            raise InputError(f"at has no time for user {min(missing)}")
        at = [by_user[str(user)] for user in users]
    each = np.ndim(at) > 0
    if each and len(at) != len(users):
        raise InputError(f"at has {len(at):,} times for {len(users):,} histories")
    try:
        values, dated = read_given_times(list(at) if each else [at])
    except InputError as error:
        raise InputError(f"at {error}") from None
    return Times(values if each else values.repeat(len(users)), dated)


def read_given_times(values: Sequence[Any]) -> Times:
    """Times that come as arguments, to which no flag of `convert` applies."""
    column = texts(values)
    try:
        return read_times(column)
    except BadValue as error:
        text = column[error.row].as_py()[:80]
        raise InputError(f'"{text}" is not a Unix time or an ISO date') from None


def read_ids(ids: Iterable[Any], name: str) -> np.ndarray:
    """Item ids, as text, from the argument of this name."""
    if isinstance(ids, str | Path | pd.DataFrame):
        raise InputError(f"{name} takes a list of item ids")
    found = Coded.of(_ids(ids, name)).values
    return np.asarray(found[found != ""])


def _by_user(values: Any, name: str) -> tuple[np.ndarray, list[Any]]:
    """The ids and values of a mapping, or of a Series by its index."""
    is_series = isinstance(values, pd.Series)
    users = as_numpy(_ids(values.index.to_numpy() if is_series else values, name))
    distinct = set(users)
    if "" in distinct:
        raise InputError(f"{name} has a user with no id")
    if len(distinct) < len(users):
        raise InputError(f"{name} has user {users[pd.Index(users).duplicated()][0]} twice")
    return users, values.tolist() if is_series else list(values.values())


def _ids(values: Iterable[Any], name: str) -> pa.Array:
    try:
        return parse_ids(texts(values))
    except BadValue as error:
        raise InputError(f"in {name}, the id {error}") from None


def _from_lists(histories: list[Any], names: np.ndarray) -> Events:
    if any(
        isinstance(history, str | bytes) or not hasattr(history, "__len__") for history in histories
    ):
        raise InputError('give a list of histories, each a list of items, as in [["a", "b"]]')
    lengths = np.array([len(history) for history in histories], dtype=np.int64)
    limits.check_count("a history's length", lengths.max(initial=1), limits.HISTORY_EVENTS)
    users = Coded(np.repeat(np.arange(len(histories)), lengths), names)
    items: Sequence[Any] = [event for history in histories for event in history]
    shapes = {len(event) if isinstance(event, tuple | list | np.ndarray) else 0 for event in items}
    behaviors = None
    if shapes == {2}:
        items, kinds = zip(*items, strict=True)
        behaviors = Coded.of(_ids(kinds, "histories")).composed()
    elif shapes - {0}:
        raise InputError(
            "either every event is an item, or every event is an (item, behavior) pair"
        )
    events = Events(users, Coded.of(_ids(items, "histories")), behaviors)
    if "" in events.items.values:  # None and NaN are no items.
        events = events[~events.items.among([""])]
        return replace(events, items=events.items.compacted())
    return events
