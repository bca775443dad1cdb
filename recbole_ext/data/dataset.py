"""A dataset's atomic files, from which a split takes and numbers the events that it needs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from recbole_ext import limits
from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.events import (
    Events,
    Layout,
    check_target_behavior,
    open_atomic,
    read_events,
    stable_order,
)
from recbole_ext.data.feature_files import loaded_columns, read_column, read_side_file
from recbole_ext.data.features import COLUMN, Features, Table
from recbole_ext.data.filters import Filters, value_columns
from recbole_ext.data.histories import Histories, spans
from recbole_ext.data.item_file import read_item_text
from recbole_ext.data.sources.download import find_dataset
from recbole_ext.data.vocabulary import Vocabulary
from recbole_ext.errors import InputError
from recbole_ext.settings.common import Settings


@dataclass(frozen=True)
class DetailedEvents(Events):
    """Events with the other columns of their file, for a model class that may read them."""

    details: Table = field(default_factory=dict)

    def __getitem__(self, rows: np.ndarray) -> "DetailedEvents":
        details = {name: column[rows] for name, column in self.details.items()}
        return DetailedEvents(**vars(super().__getitem__(rows)), details=details)


class EventLog(NamedTuple):
    events: Events  # in file order, unfiltered
    order: np.ndarray  # the rows in time order
    filters: Filters


class Dataset:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.folder = settings, find_dataset(settings)
        self._first_seen: dict[str, np.ndarray] = {}

    def path(self, suffix: str) -> Path:
        return self.folder / f"{self.folder.name}.{suffix}"

    def read(self) -> EventLog:
        settings, file = self.settings, open_atomic(self.path("inter"), self.settings)
        details = loaded_columns(file, "inter", settings) if settings.reads_event_columns else []
        columns = [*value_columns(file, settings), *details]
        events, order, rows = read_events(file, Layout.of(settings), columns)
        check_target_behavior(events, file, settings)
        if details:
            table = {name: read_column(file, rows, name, settings) for name in details}
            events = DetailedEvents(**vars(events), details=table)
        return EventLog(events, order, Filters.of(events, file, rows, settings))

    def read_filtered(self) -> tuple[Catalogue, Histories]:
        """Every user's sequence, after filters that look at the whole log."""
        events, order, filters = self.read()
        order, kept = filters.apply(order), np.zeros(len(events), dtype=bool)
        kept[order] = True
        for name, column in (("users", events.users), ("items", events.items)):
            self._first_seen[name] = column.values[pd.unique(column.codes[kept])]
        events = events[order]
        del order, filters
        catalogue = self.catalogue_of(events)
        return catalogue, sequences_of(events, catalogue)

    def file_order(self, name: str, vocabulary: Vocabulary) -> np.ndarray:
        """RecBole's numbers for the `users` or `items` of `read_filtered`, which break its ties."""
        return Vocabulary(self._first_seen.get(name, [])).numbers(vocabulary.tokens)

    def catalogue_of(self, events: Events, earlier: Catalogue | None = None) -> Catalogue:
        """The ids in these events. Those of an `earlier` catalogue keep their numbers."""
        nothing = Vocabulary([])
        earlier = earlier or Catalogue(nothing, nothing, nothing, None)
        behaviors = set(events.behaviors.used()) if events.behaviors else set()
        users = earlier.users.extended(events.users.used())
        items = earlier.items.extended(events.items.used())
        features, known = self.features_of(users, items), earlier.features.tables.get("fields", {})
        features.tables["fields"] = {
            name: column.described(known.get(name)) for name, column in _details(events).items()
        }
        return Catalogue(
            users,
            items,
            Vocabulary([*earlier.behaviors.ids, *sorted(behaviors - set(earlier.behaviors.ids))]),
            self.settings.target_behavior,
            bool(events.times and events.times.dated),
            self.item_text_reader(),
            features,
        )

    def features_of(self, users: Vocabulary, items: Vocabulary) -> Features:
        """The `.user` and `.item` files, each read only for a model that asks for it."""
        return Features(
            {
                suffix: partial(read_side_file, self.path(suffix), ids, self.settings)
                for suffix, ids in (("user", users), ("item", items))
            }
        )

    def item_text_reader(self) -> Callable[[], pd.DataFrame]:
        """The `.item` file is read only by a run that needs it."""
        return partial(_item_text, self.path("item"), self.settings)


def sequences_of(events: Events, catalogue: Catalogue) -> Histories:
    """One history for each of the catalogue's users, from events in time order."""
    owners = events.users.numbered(catalogue.users)
    lengths = np.bincount(owners, minlength=len(catalogue.users))[1:]
    if lengths.max() > limits.HISTORY_EVENTS:
        raise InputError(
            f"user {catalogue.users.tokens[lengths.argmax() + 1]} has {lengths.max():,} events, "
            f"past the limit of {limits.HISTORY_EVENTS:,}"
        )
    events, behaviors = events[stable_order(owners)], catalogue.behaviors
    details = {
        COLUMN + name: column.numbered(catalogue.features["fields"][name].tokens).values
        for name, column in _details(events).items()
    }
    return Histories.from_lengths(
        np.arange(1, len(catalogue.users)),
        lengths,
        items=events.items.numbered(catalogue.items),
        behaviors=events.behaviors.numbered(behaviors)
        if events.behaviors
        else np.ones_like(owners),
        is_target=events.has_behavior(catalogue.target_name),
        times=events.times.values if events.times else spans(0 * lengths, lengths)[1].astype(float),
        **details,
    )


def _details(events: Events) -> Table:
    return events.details if isinstance(events, DetailedEvents) else {}


def _item_text(path: Path, settings: Settings) -> pd.DataFrame:
    return (
        read_item_text(open_atomic(path, settings), settings) if path.is_file() else pd.DataFrame()
    )
