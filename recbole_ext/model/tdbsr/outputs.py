"""From the trend's state and the diversity's features to item logits (Eq. 14, 16 and 17)."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recbole_ext.model.layers.item_table import ItemTable
from recbole_ext.model.layers.linear import Linear
from recbole_ext.model.tdbsr.diversity import max_features, max_scores
from recbole_ext.model.tdbsr.events import Slots
from recbole_ext.model.tdbsr.settings import TDBSRSettings


class Diversity(NamedTuple):
    features: Tensor  # [cells, 2d]
    slots: Slots


class Mix(nn.Module):
    """Eq. 17, on logits. Lambda weighs the trend."""

    def __init__(self, settings: TDBSRSettings) -> None:
        super().__init__()
        weight = torch.tensor(settings.trend_weight).logit(eps=1e-6)
        self.logit = nn.Parameter(weight, settings.learn_trend_weight and settings.use_idem)

    def forward(self, trend: Tensor, diversity: Tensor, present: Tensor) -> Tensor:
        """A row with no diversity event gets nothing from that side."""
        weight = self.logit.sigmoid()
        return weight * trend.float() + ((1 - weight) * present)[:, None] * diversity


class FreeOutputs(nn.Module):
    """The paper's: each side has an output matrix of its own."""

    def __init__(self, settings: TDBSRSettings, n_items: int) -> None:
        super().__init__()
        width = 2 * settings.embedding_size
        self.trend, self.mix = Linear(width, n_items), Mix(settings)
        if settings.use_idem:
            self.diversity = Linear(width, n_items)

    def forward(self, state: Tensor, diversity: Diversity | None) -> Tensor:
        """-> [rows, items]"""
        logits: Tensor = self.trend(state)
        if diversity:
            best = max_scores(diversity.features, self.diversity.weight, diversity.slots)
            logits = self.mix(logits, best + self.diversity.bias, diversity.slots.counts() > 0)
        return logits.float()


class TiedOutputs(nn.Module):
    """Cosines to the item embeddings. IDEM pools before them, so a history is one query vector."""

    def __init__(self, settings: TDBSRSettings, n_items: int) -> None:
        super().__init__()
        size, self.temperature = settings.embedding_size, settings.temperature
        self.trend, self.mix = Linear(2 * size, size), Mix(settings)
        if settings.use_idem:
            self.diversity = Linear(2 * size, size)
        self.bias = ItemTable(torch.zeros(n_items, 1))

    def forward(self, state: Tensor, diversity: Diversity | None) -> Tensor:
        """An item's logit is this times its direction, plus its bias. -> [rows, d]"""
        query = F.normalize(self.trend(state).float(), dim=1)
        if diversity:
            pooled = F.normalize(self.diversity(max_features(*diversity)).float(), dim=1)
            query = self.mix(query, pooled, diversity.slots.counts() > 0)
        return query / self.temperature
