"""RecBole datasets over flat arrays: one with events, and one with only their vocabularies."""

import logging
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from recbole.data.dataset import SequentialDataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType

from recbole_ext import limits
from recbole_ext.config.config import Config
from recbole_ext.data.atomic import Source
from recbole_ext.data.download import find_dataset
from recbole_ext.data.events import (
    Layout,
    check_target_behavior,
    open_atomic,
    read_events,
    stable_order,
)
from recbole_ext.data.filters import filter_events, value_columns
from recbole_ext.data.histories import Histories
from recbole_ext.data.presplit import read_presplit
from recbole_ext.data.split import Split, leave_k_out
from recbole_ext.data.vocabulary import Vocabulary
from recbole_ext.errors import InputError

log = logging.getLogger(__name__)


class Catalogue(SequentialDataset):
    """What a model's constructor needs of a dataset, so that it can be built without the data."""

    def __init__(
        self, config: Config, users: Vocabulary, items: Vocabulary, behaviors: Vocabulary
    ) -> None:
        # RecBole's constructor would read the files; these are the steps of it that do not.
        self.config, self.dataset_name, self.logger = config, config["dataset"], log
        self._get_preset()
        self._get_field_from_config()
        self.user_feat = self.item_feat = None
        self.users, self.items, self.behaviors = users, items, behaviors
        source = FeatureSource.INTERACTION
        for field, vocabulary in ((self.uid_field, users), (self.iid_field, items)):
            self.set_field_property(field, FeatureType.TOKEN, source, 1)
            self.field2id_token[field] = vocabulary.tokens
        history, window = self.iid_field + config["LIST_SUFFIX"], config["MAX_ITEM_LIST_LENGTH"]
        self.set_field_property(history, FeatureType.TOKEN_SEQ, source, window)
        self.field2id_token[history] = items.tokens

    @property
    def target_behavior(self) -> int | None:
        """The target behavior's number, or None if every event is a target."""
        name = self.config["target_behavior"]
        return int(self.behaviors.numbers([name])[0]) or None

    @property
    def inter_feat(self) -> Interaction:
        raise InputError(
            f"{self.config['model']} reads the events when it is built, but a model here is built "
            "from the vocabularies alone, so that it sees nothing held out and loads without data"
        )

    def with_config(self, config: Config) -> "Catalogue":
        return Catalogue(config, self.users, self.items, self.behaviors)

    def token2id(self, field: str, tokens: str | list[str]) -> np.ndarray:
        vocabulary = self.users if field == self.uid_field else self.items
        numbers = vocabulary.numbers(np.atleast_1d(tokens))
        if not numbers.all():
            raise InputError(f"{np.atleast_1d(tokens)[numbers.argmin()]} is not a known {field}")
        return numbers.reshape(np.shape(tokens))

    def __str__(self) -> str:
        return f"{self.dataset_name}: {self.user_num - 1:,} users, {self.item_num - 1:,} items"


class EventDataset(Catalogue):
    """A dataset's atomic files, filtered, numbered and in time order."""

    def __init__(self, config: Config) -> None:
        self.folder = find_dataset(config)
        self._given_split: Split | None = None
        if config["benchmark_filename"]:
            users, items, self.sequences, self._given_split = read_presplit(self.folder, config)
            behaviors = Vocabulary([])
        else:
            users, items, behaviors, self.sequences = _read_sequences(self._path("inter"), config)
        super().__init__(config, users, items, behaviors)

    def build(self) -> Split:
        config = self.config
        return self._given_split or leave_k_out(
            self.sequences,
            config["target_len"],
            config["user_target_num_interval"] if self.target_behavior else None,
            hide_items=config["rm_held_out_items"],
        )

    @property
    def inter_feat(self) -> Interaction:
        rows, positions = self.sequences.events()
        users, items = self.sequences.users[rows], self.sequences.items[positions]
        return Interaction({self.uid_field: users, self.iid_field: items})

    @cached_property
    def item_text(self) -> pd.DataFrame:
        """The `.item` file's text columns, one row for each item number. Missing text is empty."""
        if not self._path("item").is_file():
            return pd.DataFrame(index=self.items.tokens)
        table = read_item_text(open_atomic(self._path("item"), self.config), self.config)
        if len(table.columns) and not self.items.numbers(table.index).any():
            raise InputError(f"{self._path('item')} describes none of the items in the .inter file")
        return table.reindex(self.items.tokens, fill_value="")

    def _path(self, suffix: str) -> Path:
        return self.folder / f"{self.folder.name}.{suffix}"


def read_item_text(file: Source, config: Config) -> pd.DataFrame:
    """The text columns of an item file, indexed by item id.

    Numbers are left out: those such as `sales_rank` record popularity after the fact.
    """
    key = file.require(config["ITEM_ID_FIELD"], "ITEM_ID_FIELD")
    wanted = (config["load_col"] or {}).get("item", ["*"])
    unwanted = {key, *map(file.find, (config["unload_col"] or {}).get("item", []))}
    if wanted == ["*"]:
        names = {name for name, kind in file.types.items() if kind.startswith("token")}
        if untyped := [
            name for name, kind in file.types.items() if not kind and name not in unwanted
        ]:
            log.warning(
                f"{file.name}: not reading {', '.join(untyped)}, which lack a `:token` type"
            )
    else:
        names = {file.require(name, "load_col") for name in wanted}
    columns = sorted(name for name in names - unwanted if not file.types[name].startswith("float"))
    rows = file.read([key, *columns])
    rows.ids(key)
    return rows.table.to_pandas().drop_duplicates(key).set_index(key)


def _read_sequences(
    path: Path, config: Config
) -> tuple[Vocabulary, Vocabulary, Vocabulary, Histories]:
    file = open_atomic(path, config)
    events, order, rows = read_events(file, Layout.of(config), value_columns(file, config))
    check_target_behavior(events, file, config)
    events = filter_events(events, order, file, rows, config)
    del rows
    users, items = Vocabulary.hashed(events.users.used()), Vocabulary.hashed(events.items.used())
    behaviors = Vocabulary(sorted(events.behaviors.used()) if events.behaviors else [])
    owners = events.users.numbered(users)
    lengths = np.bincount(owners)[1:]
    if lengths.max() > limits.HISTORY_EVENTS:
        raise InputError(
            f"{path}: user {users.tokens[lengths.argmax() + 1]} has {lengths.max():,} events, "
            f"past the limit of {limits.HISTORY_EVENTS:,}"
        )
    events = events[stable_order(owners)]
    sequences = Histories.from_lengths(
        events.items.numbered(items),
        events.behaviors.numbered(behaviors) if events.behaviors else np.ones_like(owners),
        events.has_behavior(config["target_behavior"]),
        np.arange(1, len(users)),
        lengths,
    )
    return users, items, behaviors, sequences
