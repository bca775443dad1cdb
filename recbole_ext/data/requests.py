"""The histories that a user asks recommendations for, from lists, a table or an atomic file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from recbole_ext import limits
from recbole_ext.data.atomic import AtomicFile, Frame, Source
from recbole_ext.data.dataset import Catalogue
from recbole_ext.data.events import Coded, Events, Layout, read_events, stable_order
from recbole_ext.data.histories import Histories
from recbole_ext.errors import InputError

Event = str | int | tuple[str | int, str]
Request: TypeAlias = (
    Sequence[Sequence[Event]] | dict[Any, Sequence[Event]] | pd.DataFrame | str | Path | AtomicFile
)


@dataclass(frozen=True)
class Requested:
    names: pa.Array  # [histories]: what the `user_id` column will say
    histories: Histories  # without the events on unknown items
    unknown_items: int  # the events that were left out


def read_request(request: Request, catalogue: Catalogue, needs_behaviors: bool) -> Requested:
    """Histories keep the order in which their users first appear."""
    if isinstance(request, str | Path):
        request = AtomicFile(Path(request))
    if isinstance(request, pd.DataFrame):
        request = Frame(request, "the table of histories")
    if isinstance(request, Source):
        events, order, _ = read_events(request, _layout(request, catalogue), [])
        events, named = events[order], True
    else:
        events, named = _from_lists(request), isinstance(request, dict)
    events = events[stable_order(events.users.codes)]
    limits.check_count(
        "a history's length", events.users.counts().max(initial=1), limits.HISTORY_EVENTS
    )

    behaviors = _behaviors(events, catalogue, needs_behaviors)
    target, items = catalogue.target_behavior, events.items.numbered(catalogue.items)
    known, names = items > 0, events.users.values
    histories = Histories.from_lengths(
        items[known],
        behaviors[known],
        behaviors[known] == target if target else np.ones(known.sum(), dtype=bool),
        catalogue.users.numbers(names) if named else np.zeros(len(names), dtype=np.int64),
        events.users[known].counts(),
    )
    return Requested(
        pa.array(names, pa.string() if named else pa.int64()), histories, int((~known).sum())
    )


def _layout(source: Source, catalogue: Catalogue) -> Layout:
    """The training files' columns, except that times may be absent and behaviors named outright."""
    layout = Layout.of(catalogue.config)
    behavior, time = catalogue.config["BEHAVIOR_FIELD"] or "behavior", layout.time or "timestamp"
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


def _behaviors(events: Events, catalogue: Catalogue, needed: bool) -> np.ndarray:
    """Behavior numbers. To a model that reads none, an event without one is a target event."""
    known = catalogue.behaviors
    if events.behaviors is None and needed and len(known) > 2 and len(events):
        raise InputError(
            f"{catalogue.config['model']} needs each event's behavior ({', '.join(known.ids)}), "
            f"as (item, behavior) pairs or in a {catalogue.config['BEHAVIOR_FIELD']} column"
        )
    if events.behaviors is None or len(known) == 1:
        return np.full(len(events), catalogue.target_behavior or 1)
    if strange := set(events.behaviors.used()) - set(known.ids):
        raise InputError(f"the behavior {min(strange)} is not among {', '.join(known.ids)}")
    return events.behaviors.numbered(known)
