"""A dataset's atomic files, from which a split takes and numbers the events that it needs."""

from collections.abc import Callable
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
from recbole_ext.data.filters import Filters, value_columns
from recbole_ext.data.histories import Histories, spans
from recbole_ext.data.item_file import read_item_text
from recbole_ext.data.sources.download import find_dataset
from recbole_ext.data.vocabulary import Vocabulary
from recbole_ext.errors import InputError
from recbole_ext.settings.common import Settings


class EventLog(NamedTuple):
    events: Events  # in file order, unfiltered
    order: np.ndarray  # the rows in time order
    filters: Filters


class Dataset:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.folder = settings, find_dataset(settings)

    def path(self, suffix: str) -> Path:
        return self.folder / f"{self.folder.name}.{suffix}"

    def read(self) -> EventLog:
        settings, file = self.settings, open_atomic(self.path("inter"), self.settings)
        events, order, rows = read_events(file, Layout.of(settings), value_columns(file, settings))
        check_target_behavior(events, file, settings)
        return EventLog(events, order, Filters.of(events, file, rows, settings))

    def read_filtered(self) -> tuple[Catalogue, Histories]:
        """Every user's sequence, after filters that look at the whole log."""
        events, order, filters = self.read()
        events = events[filters.apply(order)]
        del order, filters
        catalogue = self.catalogue_of(events)
        return catalogue, sequences_of(events, catalogue)

    def catalogue_of(self, events: Events, earlier: Catalogue | None = None) -> Catalogue:
        """The ids in these events. Those of an `earlier` catalogue keep their numbers."""
        nothing = Vocabulary([])
        earlier = earlier or Catalogue(nothing, nothing, nothing, None)
        behaviors = set(events.behaviors.used()) if events.behaviors else set()
        return Catalogue(
            earlier.users.extended(events.users.used()),
            earlier.items.extended(events.items.used()),
            Vocabulary([*earlier.behaviors.ids, *sorted(behaviors - set(earlier.behaviors.ids))]),
            self.settings.target_behavior,
            bool(events.times and events.times.dated),
            self.item_text_reader(),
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
    return Histories.from_lengths(
        np.arange(1, len(catalogue.users)),
        lengths,
        items=events.items.numbered(catalogue.items),
        behaviors=events.behaviors.numbered(behaviors)
        if events.behaviors
        else np.ones_like(owners),
        is_target=events.has_behavior(catalogue.target_name),
        times=events.times.values if events.times else spans(0 * lengths, lengths)[1].astype(float),
    )


def _item_text(path: Path, settings: Settings) -> pd.DataFrame:
    return (
        read_item_text(open_atomic(path, settings), settings) if path.is_file() else pd.DataFrame()
    )
