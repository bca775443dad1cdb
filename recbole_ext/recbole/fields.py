"""The fields of RecBole's batches beyond items: lists of any column, and features."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_ext.data.batches import FUTURE_BEHAVIOR, interaction_of
from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.features import COLUMN, Column, Table
from recbole_ext.data.histories import Histories
from recbole_ext.data.training_facts import in_seconds, value_range
from recbole_ext.settings.common import Settings


class Fields:
    def __init__(self, settings: Settings, catalogue: Catalogue) -> None:
        self.settings, self.catalogue, self.features = settings, catalogue, catalogue.features
        self._ids = {
            "user": (settings.USER_ID_FIELD, catalogue.users),
            "item": (settings.ITEM_ID_FIELD, catalogue.items),
        }
        self._side_tables: dict[str, Interaction | None] = {}

    @cached_property
    def of_events(self) -> Table:
        """The columns of events, without rows. Times are seconds since 1970, if they are dates."""
        time = self.settings.TIME_FIELD
        return ({time: Column("float", np.zeros(0))} if time else {}) | self.features["fields"]

    def described(self) -> dict[str, tuple[str, Column]]:
        """Each field's source and type."""
        settings, fields = self.settings, {}
        for source, (name, ids) in self._ids.items():
            table = self.features[source]
            fields[name] = f"{source}_id" if table else "inter", Column("token", np.zeros(0), ids)
            fields |= {name: (source, column) for name, column in table.items()}
        item = {settings.ITEM_ID_FIELD: fields[settings.ITEM_ID_FIELD][1]}
        for name, column in (item | self.of_events).items():
            kind = f"{column.kind.removesuffix('_seq')}_seq"
            lists = np.zeros((0, settings.MAX_ITEM_LIST_LENGTH, *column.values.shape[1:]))
            fields.setdefault(name, ("inter", column))
            fields[name + settings.LIST_SUFFIX] = "inter", Column(kind, lists, column.tokens)
        return fields

    def side_table(self, source: str) -> Interaction | None:
        """The features of each `user` or `item`, by number."""
        if source not in self._side_tables:
            (key, ids), table = self._ids[source], {}
            for name, column in self.features[source].items():
                if column.tokens:
                    table[name] = torch.from_numpy(column.values).long()
                else:
                    table[name] = self._floats(name, column.values, value_range(column.values))
            found = Interaction({key: torch.arange(len(ids))} | table) if table else None
            self._side_tables[source] = found
        return self._side_tables[source]

    def event_values(self, events: Histories, name: str) -> Tensor:
        """One column, for each event of these histories."""
        return self._values(events, name, events.events()[1])

    def training_rows(self, histories: Histories) -> Interaction:
        """Each history, with the event that follows it as its target."""
        targets = {self.settings.ITEM_ID_FIELD: histories.items[histories.ends]}
        targets[FUTURE_BEHAVIOR] = histories.behaviors[histories.ends, None]
        before = replace(histories, at=histories.times[histories.ends])
        batch = interaction_of(before, self.settings, **targets)
        return self.completed(batch, histories, self.of_targets(histories))

    def of_targets(self, histories: Histories) -> dict[str, Tensor]:
        """The columns of the event that follows each history."""
        return {name: self._values(histories, name, histories.ends) for name in self.of_events}

    def of_requests(self, histories: Histories) -> dict[str, Tensor]:
        """All that is known of an event to come: when its list is shown."""
        if not (name := self.settings.TIME_FIELD):
            return {}
        times = histories.last_values("times") if histories.at is None else histories.at
        return {name: self._times(times)}

    def completed(
        self, batch: Interaction, histories: Histories, own: Mapping[str, Tensor]
    ) -> Interaction:
        """Add to a batch each row's `own` fields, and a list for each column of its history."""
        window, fields = self.settings.MAX_ITEM_LIST_LENGTH, dict(own)
        recent = histories.last(window)
        rows, positions = recent.events()
        places = torch.from_numpy(rows), torch.from_numpy(positions - recent.starts[rows])
        for name in self.of_events:
            if name == self.settings.TIME_FIELD or COLUMN + name in histories.columns:
                values = self._values(histories, name, positions)
                lists = values.new_zeros(len(recent), window, *values.shape[1:])
                fields[name + self.settings.LIST_SUFFIX] = lists.index_put(places, values)
        return Interaction(batch.interaction | fields)

    def joined(self, batch: Interaction) -> Interaction:
        """Add the features of each row's user and target, from the files that have been read."""
        for source, (key, ids) in self._ids.items():
            if (
                source in self.features.tables
                and key in batch
                and (table := self.side_table(source))
            ):
                numbers = batch[key].cpu()
                found = table[numbers * (numbers < len(ids))].to(batch[key].device)
                batch = Interaction(found.interaction | batch.interaction)
        return batch

    def _values(self, events: Histories, name: str, positions: np.ndarray) -> Tensor:
        if name == self.settings.TIME_FIELD:
            return self._times(events.times[positions])
        values = events.columns[COLUMN + name][positions]
        if tokens := self.of_events[name].tokens:
            return torch.from_numpy(values * (values < len(tokens))).long()
        return self._floats(name, values, self.features["ranges"][COLUMN + name].values)

    def _times(self, times: np.ndarray) -> Tensor:
        seconds, name = in_seconds(times, self.catalogue.dated), str(self.settings.TIME_FIELD)
        return self._floats(name, seconds, self.features["ranges"]["times"].values)

    def _floats(self, name: str, values: np.ndarray, summary: np.ndarray) -> Tensor:
        """As in RecBole, a missing value is the mean, and a numerical feature has a bucket."""
        (least, most, mean), asked = summary, dict(self.settings)
        values = np.where(np.isnan(values), mean, values)
        if asked.get("normalize_all") or name in (asked.get("normalize_field") or ()):
            values = (values - least) / (most - least) if most > least else np.ones_like(values)
        if name in asked.get("numerical_features", ()):
            values = np.stack([values, np.ones_like(values)], axis=-1)
        return torch.from_numpy(values).float()
