"""The history encoder: a causal T5-style stack with one position for each item."""

import torch
from torch import Tensor, nn

from recbole_ext.model.gcb.settings import StepSettings
from recbole_ext.model.layers.dropout import Dropout
from recbole_ext.model.layers.gelu import gelu
from recbole_ext.model.layers.linear import Linear
from recbole_ext.model.layers.packing import Packing

DISTANCES = 16


def distance_buckets(distances: Tensor) -> Tensor:
    """As in T5: exact up to 8, and logarithmic from there."""
    far = 8 + (2 * (distances.clamp(min=8) / 8).log2()).long()
    return torch.where(distances < 8, distances.clamp(min=0), far.clamp(max=DISTANCES - 1))


class Block(nn.Module):
    def __init__(self, width: int, heads: int, inner: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.project = Linear(width, 3 * width, False)
        self.merge = Linear(width, width, False)
        self.expand, self.shrink = Linear(width, inner, False), Linear(inner, width, False)
        self.dropout = Dropout(dropout)

    def forward(self, states: Tensor, bias: Tensor) -> Tensor:
        """[bins, width, d], [bins, heads, width, width] -> [bins, width, d]"""
        projected = self.project(self.attention_norm(states)).unflatten(2, (3, self.heads, -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4).contiguous()
        logits = torch.add(bias, queries @ keys.mT, alpha=keys.shape[-1] ** -0.5)
        mixed = self.dropout(logits.softmax(dim=-1)) @ values
        states = states + self.dropout(self.merge(mixed.transpose(1, 2).flatten(2)))
        hidden = self.dropout(gelu(self.expand(self.feed_norm(states))))
        output: Tensor = states + self.dropout(self.shrink(hidden))
        return output


class HistoryEncoder(nn.Module):
    """Positions are relative, so a prefix has the same state alone as inside a longer history."""

    def __init__(self, settings: StepSettings) -> None:
        super().__init__()
        width, heads = settings.hidden_size, settings.n_heads
        self.input_norm, self.output_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = Dropout(settings.input_dropout_prob)
        self.position_bias = nn.Parameter(torch.zeros(heads, DISTANCES))
        self.blocks = nn.ModuleList(
            Block(width, heads, settings.inner_size, settings.hidden_dropout_prob)
            for _ in range(settings.n_layers)
        )

    def forward(self, inputs: Tensor, packing: Packing) -> Tensor:
        """The state after each item. [bins, width, d] -> [bins * width, d]"""
        slots = torch.arange(inputs.shape[1], device=inputs.device)
        buckets = distance_buckets(slots[:, None] - slots)
        bias = self.position_bias.index_select(1, buckets.flatten()).unflatten(1, buckets.shape)
        # Adam moves a number by about the learning rate a step; these few must go further.
        bias = 8 * bias + packing.mask(causal=True)
        states = self.dropout(self.input_norm(inputs))
        for block in self.blocks:
            states = block(states, bias)
        output: Tensor = self.output_norm(states).flatten(0, 1)
        return output
