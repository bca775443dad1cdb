"""What a model knows beside its training events: who and what exists."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from recbole_ext.data.features import Features
from recbole_ext.data.vocabulary import Vocabulary
from recbole_ext.errors import InputError


@dataclass(frozen=True)
class Catalogue:
    users: Vocabulary
    items: Vocabulary
    behaviors: Vocabulary
    target_name: str | None  # the target behavior
    dated: bool = False  # whether the events' times are real moments
    read_item_text: Callable[[], pd.DataFrame] = pd.DataFrame  # text columns, by item id
    features: Features = field(default_factory=Features, compare=False)  # for RecBole's models

    @property
    def n_items(self) -> int:
        """The size of an item table, padding included."""
        return len(self.items)

    @property
    def n_behaviors(self) -> int:
        """Likewise. Without behaviors, every event has number 1."""
        return max(2, len(self.behaviors))

    @property
    def target_behavior(self) -> int | None:
        """The target behavior's number, or None if every event is a target."""
        return int(self.behaviors.numbers([self.target_name or ""])[0]) or None

    @cached_property
    def item_text(self) -> pd.DataFrame:
        """The text columns, with one row for each item number. Missing text is empty."""
        table = self.read_item_text()
        if len(table.columns) and not self.items.numbers(table.index).any():
            raise InputError("the .item file describes none of the items in the .inter file")
        return table.reindex(self.items.tokens, fill_value="")
