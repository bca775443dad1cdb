"""Baselines that need no training."""

from collections.abc import Iterator

import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_ext.config.config import Config
from recbole_ext.data.dataset import Catalogue, EventDataset
from recbole_ext.data.histories import Histories
from recbole_ext.model import item_table
from recbole_ext.model.base import MultiStepRecommender
from recbole_ext.model.ranking import RankedLists, best_distinct


class Popularity(MultiStepRecommender):
    """The items with the most target events in training, for everyone and at every step."""

    counts: Tensor  # [items]
    order: Tensor  # [items - 1], the most popular first

    def __init__(self, config: Config, dataset: Catalogue) -> None:
        super().__init__(config, dataset)
        self.register_buffer("counts", torch.zeros(self.n_items))
        self.register_buffer("order", torch.arange(1, self.n_items))
        self.has_shortlists = self.n_items > item_table.LARGE_CATALOGUE

    def prepare(self, dataset: EventDataset, train: Histories) -> None:
        self.counts.copy_(torch.from_numpy(train.targets_only().item_counts(self.n_items)))
        self.order.copy_(self.counts[1:].argsort(descending=True, stable=True) + 1)

    def step_scores(self, interaction: Interaction) -> Iterator[Tensor]:
        history = interaction[self.ITEM_SEQ]
        for _ in range(self.steps):
            yield self.counts.repeat(len(history), 1).scatter_reduce_(
                1, *self._promoted(history), "amax"
            )

    def shortlists(self, interaction: Interaction, size: int) -> Iterator[RankedLists]:
        items, scores = self._promoted(interaction[self.ITEM_SEQ])
        popular = self.order[:size].expand(len(items), -1)
        scores, items = torch.cat([scores, self.counts[popular]], 1), torch.cat([items, popular], 1)
        return iter([best_distinct(scores, items, size)] * self.steps)

    def _promoted(self, history: Tensor) -> RankedLists:
        """The items that go before the popular ones, best first."""
        return RankedLists(history[:, :0], self.counts.new_zeros(len(history), 0))


class Recency(Popularity):
    """The window's distinct items, of any behavior, latest first; and then popular ones."""

    def _promoted(self, history: Tensor) -> RankedLists:
        places = torch.arange(history.shape[1], 0, -1, device=history.device)
        return RankedLists(
            history.flip(1), (places + self.counts[self.order[0]]).expand_as(history)
        )
