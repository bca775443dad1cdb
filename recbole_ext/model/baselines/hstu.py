"""HSTU: Zhai et al., "Actions Speak Louder than Words"."""

import numpy as np
import torch
import torch.nn.functional as F
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_ext.data.batches import Batches, WindowBatches
from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.histories import Histories
from recbole_ext.data.training_facts import in_seconds
from recbole_ext.model.base import Choices
from recbole_ext.model.baselines.network import CausalNetwork, SoftmaxSettings
from recbole_ext.model.layers.dropout import Dropout
from recbole_ext.model.layers.linear import Linear
from recbole_ext.model.layers.matmul import look_up
from recbole_ext.model.layers.packing import Packing
from recbole_ext.model.layers.transformer import split_heads
from recbole_ext.settings.types import Count, Positive

SECONDS = "event_seconds"  # [rows, window], since the window's first event
TIME_BUCKETS = 129


class HSTUSettings(SoftmaxSettings):
    n_heads: Count = 2
    """Attention heads."""
    head_size: Count = 32
    """The width of each."""
    temperature: Positive = 0.05
    """Divides the cosine between a history and an item."""

    hidden_size: Count = 128
    n_layers: Count = 2
    learning_rate: Positive = 0.003


def with_seconds(batch: Interaction, histories: Histories, window: int) -> Interaction:
    recent = histories.last(window)
    times = recent.padded(recent.times, window)
    seconds = in_seconds(times - times[:, :1], dated=times.dtype.kind == "i")
    batch[SECONDS] = torch.from_numpy(seconds)
    return batch


class TimedWindows(WindowBatches):
    def rows(self, indices: np.ndarray) -> Interaction:
        window = self.settings.MAX_ITEM_LIST_LENGTH
        return with_seconds(super().rows(indices), self._windows[indices], window)


class HSTUBlock(nn.Module):
    def __init__(self, settings: HSTUSettings) -> None:
        super().__init__()
        width, inner = settings.hidden_size, settings.n_heads * settings.head_size
        self.heads, self.window = settings.n_heads, settings.MAX_ITEM_LIST_LENGTH
        self.project, self.output = Linear(width, 4 * inner, False), Linear(inner, width)
        self.distance_bias = nn.Parameter(0.02 * torch.randn(self.window))
        self.time_bias = nn.Parameter(0.02 * torch.randn(TIME_BUCKETS))
        self.dropout = Dropout(settings.hidden_dropout_prob)
        nn.init.normal_(self.project.weight, std=0.02)
        nn.init.xavier_uniform_(self.output.weight)

    def forward(self, states: Tensor, distances: Tensor, gaps: Tensor, visible: Tensor) -> Tensor:
        """[bins, n, d], [n, n], [bins, 1, n, n] twice -> [bins, n, d]"""
        gate, *parts = F.silu(self.project(F.layer_norm(states, states.shape[2:]))).chunk(4, dim=2)
        values, queries, keys = (split_heads(part, self.heads) for part in parts)
        bias = look_up(self.distance_bias, distances) + look_up(self.time_bias, gaps)
        weights = F.silu(queries @ keys.mT + bias) * (visible / self.window)
        mixed = (weights @ values).transpose(1, 2).flatten(2)
        gated = gate * F.layer_norm(mixed, mixed.shape[2:], eps=1e-6)
        output: Tensor = states + self.output(self.dropout(gated))
        return output


class HSTU(CausalNetwork):
    """Gaps are counted from each query's own event. The release counts them from its target."""

    settings_class = HSTUSettings
    settings: HSTUSettings
    most_epochs = 12

    def __init__(self, settings: HSTUSettings, catalogue: Catalogue, choices: Choices) -> None:
        super().__init__(settings, catalogue, choices)
        positions = torch.empty(self.max_seq_length, settings.hidden_size)
        self.positions = nn.Parameter(nn.init.xavier_normal_(positions))
        self.dropout = Dropout(settings.hidden_dropout_prob)
        self.blocks = nn.ModuleList(HSTUBlock(settings) for _ in range(settings.n_layers))

    def batches(self, train: Histories) -> Batches:
        return TimedWindows(train, self.settings, steps=1)

    def interaction(self, histories: Histories) -> Interaction:
        batch = with_seconds(super().interaction(histories), histories, self.max_seq_length)
        return batch.to(self.device)

    def embed_items(self, items: Tensor) -> Tensor:
        return F.normalize(self.items(items), dim=1)

    def states(self, interaction: Interaction, packing: Packing) -> Tensor:
        inputs = self.items(packing.take(interaction[self.ITEM_SEQ]))
        inputs = inputs * self.settings.hidden_size**0.5
        states = self.dropout(inputs + look_up(self.positions, packing.positions))
        slots = torch.arange(states.shape[1], device=states.device)
        seconds = packing.take(interaction[SECONDS])[:, None]
        gaps = (seconds[..., None] - seconds[:, :, None]).float().abs().clamp(min=1).log() / 0.301
        distances, gaps = (slots[:, None] - slots).abs(), gaps.clamp(max=TIME_BUCKETS - 1).long()
        visible = packing.mask(causal=True) == 0
        for block in self.blocks:
            states = block(states, distances, gaps, visible)
        return F.normalize(states.float(), dim=2) / self.settings.temperature
