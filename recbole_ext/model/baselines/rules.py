"""Baselines that need no training."""

from collections.abc import Iterator

import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_ext.config.config import Config
from recbole_ext.data.dataset import Catalogue, EventDataset
from recbole_ext.data.histories import Histories
from recbole_ext.model.base import MultiStepRecommender


class Popularity(MultiStepRecommender):
    """The items with the most target events in training, for everyone and at every step."""

    counts: Tensor

    def __init__(self, config: Config, dataset: Catalogue) -> None:
        super().__init__(config, dataset)
        self.register_buffer("counts", torch.zeros(self.n_items))

    def prepare(self, dataset: EventDataset, train: Histories) -> None:
        self.counts.copy_(torch.from_numpy(train.targets_only().item_counts(self.n_items)))

    def step_scores(self, interaction: Interaction) -> Iterator[Tensor]:
        for _ in range(self.steps):
            yield self._scores(interaction[self.ITEM_SEQ])

    def _scores(self, history: Tensor) -> Tensor:
        return self.counts.repeat(len(history), 1)


class Recency(Popularity):
    """The window's distinct items, of any behavior, latest first; and then popular ones."""

    def _scores(self, history: Tensor) -> Tensor:
        order = torch.arange(1, history.shape[1] + 1, device=history.device) + self.counts.max()
        return (
            super()._scores(history).scatter_reduce_(1, history, order.expand_as(history), "amax")
        )
