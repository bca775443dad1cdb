"""Baselines that need no training: the lists that a shop could make without a model."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from recbole_ext import limits
from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.histories import Histories
from recbole_ext.items.cooccurrence import follower_counts
from recbole_ext.items.counts import (
    TRENDING_HALF_LIFE,
    NeighborTable,
    decayed_sales,
    entries_of,
    popularity_order,
    strongest_in_each_row,
)
from recbole_ext.model.base import Choices, MultiStepRecommender
from recbole_ext.model.lists import ItemFilter, RankedLists, best_distinct
from recbole_ext.model.sparse_scores import Cells, first_allowed
from recbole_ext.settings.common import Settings
from recbole_ext.settings.types import Positive


class Rule(MultiStepRecommender):
    """The items that a rule picks for a history, and then best-sellers. All steps get one list."""

    reads_any_history = is_thread_safe = True
    counts: Tensor  # [items], sales
    order: Tensor  # [items - 1], the best-selling first

    def __init__(self, settings: Settings, catalogue: Catalogue, choices: Choices) -> None:
        super().__init__(settings, catalogue, choices)
        self.register_buffer("counts", torch.zeros(self.n_items))
        self.register_buffer("order", torch.arange(1, self.n_items))

    def prepare(self, catalogue: Catalogue, train: Histories) -> None:
        self.counts.copy_(decayed_sales(train, self.n_items, [self.half_life()])[0])
        self.order.copy_(popularity_order(self.counts))

    def half_life(self) -> float:
        """How fast a sale fades, as a share of the events."""
        return TRENDING_HALF_LIFE

    def picks(self, histories: Histories) -> tuple[Cells, Tensor] | None:
        """The items that go before the best-sellers, with positive scores."""
        return None

    def rank(self, histories: Histories, topk: int, item_filter: ItemFilter) -> RankedLists:
        items = first_allowed(self.order, topk, len(histories), item_filter)
        scores = self.counts[items]
        if picks := self.picks(histories):
            cells, values = picks
            picked = cells.best(values, topk, item_filter)
            # Kept below every pick, best-sellers are scored by their place.
            scores = -torch.arange(1.0, topk + 1).expand_as(items)
            items, scores = (
                torch.cat([picked.items, items], 1),
                torch.cat([picked.scores, scores], 1),
            )
        return RankedLists.stack([best_distinct(scores, items, topk)] * self.steps)


class Popularity(Rule):
    """The items with the most target events in training."""

    def half_life(self) -> float:
        return np.inf


class TrendingSettings(Settings):
    half_life: Positive | Literal["auto"] = "auto"
    """The share of all events after which a sale counts half. `auto` tries four."""


class Trending(Rule):
    """Recent best-sellers."""

    settings_class = TrendingSettings

    @classmethod
    def training_options(cls, settings: Settings, train: Histories) -> list[Choices]:
        assert isinstance(settings, TrendingSettings)
        if settings.half_life != "auto":
            return [{}]
        return [{"half_life": TRENDING_HALF_LIFE * factor} for factor in (1, 5, 1 / 5, 1 / 25)]

    def half_life(self) -> float:
        chosen = self.chosen("half_life")
        return TRENDING_HALF_LIFE if chosen == "auto" else chosen


class Recency(Popularity):
    """The window's distinct items, of any behavior, latest first; and then popular ones."""

    def picks(self, histories: Histories) -> tuple[Cells, Tensor]:
        cells, back = _own_items(window := histories.last(self.max_seq_length))
        return cells, torch.from_numpy(window.lengths)[cells.rows] - cells.min(back)

    def rank(self, histories: Histories, topk: int, item_filter: ItemFilter) -> RankedLists:
        """A popular item's score is its count, and the window's items have more than any."""
        items, scores = super().rank(histories, topk, item_filter)
        counts = self.counts[items.clamp(max=self.n_items - 1)]
        scores = torch.where(scores > 0, scores + self.counts[self.order[0]], counts)
        return RankedLists(items, scores.masked_fill(items == 0, -torch.inf))


class BuyAgain(Rule):
    """The items of the user's own target events: the most often, and then the latest, first."""

    def picks(self, histories: Histories) -> tuple[Cells, Tensor]:
        cells, back = _own_items(histories.last(limits.COUNTED_EVENTS).targets_only())
        return cells, cells.sum(torch.ones_like(back)) + 1 / (2 + cells.min(back))


class SequentialRules(Rule):
    """What came soon after the user's latest items in training, weighted by both distances."""

    REACH, FOLLOWERS = 10, 100

    def __init__(self, settings: Settings, catalogue: Catalogue, choices: Choices) -> None:
        super().__init__(settings, catalogue, choices)
        self.followers = NeighborTable()

    def prepare(self, catalogue: Catalogue, train: Histories) -> None:
        super().prepare(catalogue, train)
        weights = 1 / np.log10(np.arange(1, self.REACH + 1) + 1.7)
        counts = follower_counts(train, self.n_items, list(weights))
        rows, items = strongest_in_each_row(counts, self.FOLLOWERS)
        self.followers.fill(self.n_items, rows, items, entries_of(counts, rows, items)[:, None])

    def picks(self, histories: Histories) -> tuple[Cells, Tensor]:
        found = self.followers.of(histories.latest_items(self.REACH))
        cells = Cells.of(found.rows, found.items, len(histories))
        return cells, cells.sum(found.values[:, 0] / torch.from_numpy(found.back + 1) ** 2)


def _own_items(histories: Histories) -> tuple[Cells, Tensor]:
    """The histories' distinct items, and how far back each event is."""
    rows, positions = histories.events()
    back = torch.from_numpy(histories.ends[rows] - 1 - positions).float()
    return Cells.of(rows, histories.items[positions], len(histories)), back
