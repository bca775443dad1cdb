"""HITM (Eq. 4 to 10), ABIP (Eq. 11), and the gate that joins them (Eq. 12 and 13)."""

import torch
from torch import Tensor, nn

from recbole_ext.model.layers.dropout import Dropout
from recbole_ext.model.layers.linear import Linear
from recbole_ext.model.tdbsr.events import Slots
from recbole_ext.model.tdbsr.mixer import Mixer
from recbole_ext.model.tdbsr.settings import TDBSRSettings


def _mixer(settings: TDBSRSettings, length: int, token_inner: int) -> Mixer:
    width, blocks = 2 * settings.embedding_size, settings.n_layers
    return Mixer(length, width, blocks, settings.n_heads, token_inner, settings.inner_size)


class InterestTrend(nn.Module):
    """HITM: mixes the trend's events, and pools them by attention."""

    def __init__(self, settings: TDBSRSettings) -> None:
        super().__init__()
        self.mixer = _mixer(settings, settings.MAX_ITEM_LIST_LENGTH, settings.token_inner_size)
        self.attention = Linear(2 * settings.embedding_size, 1, bias=False)
        self.dropout = Dropout(settings.dropout_prob)

    def forward(self, events: Tensor, slots: Slots) -> Tensor:
        """[cells, 2d] -> [rows, 2d], zero for a row with no trend"""
        mixed = self.mixer(events, slots)
        logits = mixed.new_full((slots.n_rows, slots.length), -1e9)
        logits[slots.rows, slots.columns] = self.attention(mixed)[:, 0].to(logits.dtype)
        pooled: Tensor = self.dropout(slots.sum(slots.take(logits.softmax(dim=1))[:, None] * mixed))
        return pooled


class AuxiliaryIntent(nn.Module):
    """ABIP: mixes the latest events of each auxiliary behavior, and averages the last of each."""

    def __init__(self, settings: TDBSRSettings) -> None:
        super().__init__()
        self.length = settings.intent_length
        self.mixer = _mixer(settings, self.length, min(settings.token_inner_size, 4 * self.length))

    def forward(
        self, vectors: Tensor, behaviors: Tensor, kinds: Tensor, kind_vectors: Tensor
    ) -> Tensor:
        """[rows, length, d], [rows, length], [kinds], [kinds, d] -> [rows, 2d], zero if none"""
        matches = (behaviors[:, None] == kinds[:, None]).flatten(0, 1)  # [rows * kinds, length]
        later = matches.sum(dim=1, keepdim=True) - matches.cumsum(dim=1)
        chosen = Slots.where(matches & (later < self.length))
        cells = Slots(chosen.rows // len(kinds), chosen.columns, *behaviors.shape)
        events = torch.cat(
            [kind_vectors.index_select(0, chosen.rows % len(kinds)), cells.take(vectors)], 1
        )
        age = chosen.take(later)
        # A behavior that a row lacks gets no place in the mixer's grid.
        present, groups = chosen.rows.unique_consecutive(return_inverse=True)
        length = min(self.length, cells.length)
        mixed = self.mixer(events, Slots(groups, length - 1 - age, max(1, len(present)), length))
        is_last = (age == 0).to(mixed.dtype)[:, None]
        return cells.sum(mixed * is_last) / cells.sum(is_last).clamp(min=1)


class Gate(nn.Module):
    def __init__(self, width: int, bias: float) -> None:
        super().__init__()
        self.linear = Linear(2 * width, width)
        self.linear.bias.data += bias

    def forward(self, trend: Tensor, intent: Tensor) -> Tensor:
        gate: Tensor = self.linear(torch.cat([trend, intent], dim=1)).sigmoid()
        return gate * trend + (1 - gate) * intent
