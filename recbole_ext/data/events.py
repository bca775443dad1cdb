"""Reading an `.inter` file into columns of events, in time order."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbole_ext.data.atomic import AtomicFile, Rows, Source
from recbole_ext.data.times import Times, describe_strays, read_times, stray_times
from recbole_ext.data.values import (
    BadValue,
    Strings,
    as_numpy,
    composed,
    parse_numbers,
    refuse_respellings,
)
from recbole_ext.data.vocabulary import Vocabulary
from recbole_ext.errors import InputError
from recbole_ext.settings.common import Settings
from recbole_ext.settings.intervals import within

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Coded:
    """A column of text as numbers into its distinct values."""

    codes: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, column: Strings) -> "Coded":
        encoded = pc.dictionary_encode(column)
        if isinstance(encoded, pa.ChunkedArray):
            encoded = encoded.combine_chunks()
        return cls(as_numpy(encoded.indices), as_numpy(encoded.dictionary))

    def __getitem__(self, rows: np.ndarray) -> "Coded":
        return replace(self, codes=self.codes[rows])

    def composed(self) -> "Coded":
        """With the values that differ only in how their accents are encoded made one."""
        merged = Coded.of(pa.array(map(composed, self.values), pa.string()))
        return merged[self.codes]

    def compacted(self) -> "Coded":
        """Without the values that no row holds."""
        used = self.counts() > 0
        if used.all():
            return self
        return Coded((np.cumsum(used, dtype=np.int32) - 1)[self.codes], self.values[used])

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.values))

    def used(self) -> np.ndarray:
        return np.asarray(self.values[self.counts() > 0])

    def among(self, values: np.ndarray | list[str]) -> np.ndarray:
        found = pc.is_in(pa.array(self.values, pa.string()), pa.array(values, pa.string()))
        return np.asarray(as_numpy(found)[self.codes])

    def numbered(self, vocabulary: Vocabulary) -> np.ndarray:
        return np.asarray(vocabulary.numbers(self.values).astype(np.int32)[self.codes])


@dataclass(frozen=True)
class Events:
    users: Coded
    items: Coded
    behaviors: Coded | None
    times: Times | None = None

    def __len__(self) -> int:
        return len(self.users.codes)

    def __getitem__(self, rows: np.ndarray) -> "Events":
        behaviors = self.behaviors[rows] if self.behaviors else None
        times = Times(self.times.values[rows], self.times.dated) if self.times else None
        return Events(self.users[rows], self.items[rows], behaviors, times)

    def time_order(self) -> np.ndarray:
        return stable_order(self.times.values) if self.times else np.arange(len(self))

    def has_behavior(self, behavior: str | None) -> np.ndarray:
        """Without behaviors, or without one to look for, every event counts."""
        if self.behaviors is None or behavior is None:
            return np.ones(len(self), dtype=bool)
        return self.behaviors.among([behavior])


def open_atomic(path: Path, settings: Settings) -> AtomicFile:
    return AtomicFile(path, settings.field_separator, settings.encoding)


@dataclass(frozen=True)
class Layout:
    """Which column holds what. The behavior's is used if it is there."""

    user: str
    item: str
    time: str | None
    behavior: str | None
    rating_behaviors: dict[str, str] | None

    @classmethod
    def of(cls, settings: Settings) -> "Layout":
        ratings = settings.rating_behaviors
        behavior = settings.RATING_FIELD if ratings else settings.BEHAVIOR_FIELD
        return cls(
            settings.USER_ID_FIELD,
            settings.ITEM_ID_FIELD,
            settings.TIME_FIELD,
            behavior,
            ratings,
        )


def read_events(
    source: Source, layout: Layout, extra_columns: list[str]
) -> tuple[Events, np.ndarray, Rows]:
    """The events in file order, the order that sorts them by time, and the rows behind them."""
    user = source.require(layout.user, "USER_ID_FIELD")
    item = source.require(layout.item, "ITEM_ID_FIELD")
    time = layout.time and source.require(layout.time, "TIME_FIELD (null takes file order)")
    behavior = source.find(layout.behavior)
    rows = source.read([name for name in (user, item, time, behavior, *extra_columns) if name])
    behaviors = None
    if behavior and (intervals := layout.rating_behaviors):
        behaviors = rows.parse(behavior, lambda ratings: behaviors_from_ratings(ratings, intervals))
    elif behavior:
        behaviors = Coded.of(rows.ids(behavior)).composed()
    users, items = Coded.of(rows.ids(user)), Coded.of(rows.ids(item))
    events = Events(users, items, behaviors, rows.parse(time, read_times) if time else None)
    if events.times and (stray := stray_times(events.times)).any():
        log.warning(f"{source.name}: {describe_strays(events.times, stray)}")
    return events, events.time_order(), rows


def stable_order(keys: np.ndarray) -> np.ndarray:
    """The order that sorts `keys`, with equal ones as they stand."""
    return np.argsort(keys, kind="stable")


def behaviors_from_ratings(column: Strings, intervals: dict[str, str]) -> Coded:
    ratings = parse_numbers(column)
    matches = np.array([within(ratings, interval) for interval in intervals.values()])
    if (wrong := matches.sum(axis=0) != 1).any():
        raise BadValue(column, wrong, "must lie in exactly one interval of rating_behaviors")
    return Coded(matches.argmax(axis=0), np.array(list(intervals), dtype=object))


def check_target_behavior(events: Events, file: AtomicFile, settings: Settings) -> None:
    """Refuse behavior settings that this file cannot honor."""
    target, field = settings.target_behavior, settings.BEHAVIOR_FIELD
    if settings.rating_behaviors:
        file.require(settings.RATING_FIELD, "RATING_FIELD")
    elif field and (field != "behavior" or target not in ("buy", None)):
        file.require(field, "BEHAVIOR_FIELD")
    if events.behaviors:
        refuse_respellings(events.behaviors.values, file.path)
    if len(events) and events.behaviors and not events.has_behavior(target).any():
        found = ", ".join(sorted(events.behaviors.used())[:20])
        raise InputError(
            f"target_behavior is {target}, but the behaviors in {file.path} are {found}"
        )
