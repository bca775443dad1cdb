"""STOSA: Fan et al., "Sequential Recommendation via Stochastic Self-Attention"."""

from typing import Literal

import torch
import torch.nn.functional as F
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_ext.data.catalogue import Catalogue
from recbole_ext.model.base import Choices
from recbole_ext.model.baselines.network import AttentionSettings, CausalNetwork, SoftmaxSettings
from recbole_ext.model.layers.dropout import Dropout
from recbole_ext.model.layers.item_table import ItemTable
from recbole_ext.model.layers.linear import Linear
from recbole_ext.model.layers.matmul import look_up
from recbole_ext.model.layers.packing import Packing
from recbole_ext.model.layers.sampled_softmax import uniform_negatives
from recbole_ext.model.layers.transformer import AddNorm, FeedForward, split_heads, start_small
from recbole_ext.settings import types
from recbole_ext.settings.types import Count, Weight


class STOSASettings(SoftmaxSettings, AttentionSettings):
    inner_size: Count = 64
    """The width of feed-forward layers."""
    loss_type: Literal["CE", "BPR"] = "CE"
    """A softmax over minus the distances, or the paper's BPR with one negative."""
    pvn_weight: Weight = 0.005
    """Lambda: the weight of the loss that keeps a target nearer the output than to a negative."""
    update_means: bool = True
    """False discards each layer's means, as the released code does."""

    attn_dropout_prob: types.Dropout = 0.0


def positive(values: Tensor) -> Tensor:
    return F.elu(values) + 1


def as_point(means: Tensor, variances: Tensor) -> Tensor:
    """Where squared Euclidean distance is the Gaussians' squared 2-Wasserstein distance.

    Deviations start near 1, and taking that away keeps their digits.
    """
    return torch.cat([means, variances.clamp(min=1e-24).sqrt() - 1], dim=-1)


class Stream(nn.Module):
    """A layer's maps for the means, or for the variances."""

    def __init__(self, settings: STOSASettings) -> None:
        super().__init__()
        width = settings.hidden_size
        self.value, self.output = Linear(width, width), Linear(width, width)
        self.feed = FeedForward(width, settings.inner_size, settings.hidden_dropout_prob, nn.ELU())


class WassersteinLayer(nn.Module):
    def __init__(self, settings: STOSASettings) -> None:
        super().__init__()
        width, self.heads = settings.hidden_size, settings.n_heads
        self.mean_pairs = Linear(width, 2 * width)  # queries and keys
        self.variance_pairs = Linear(width, 2 * width)
        self.means = Stream(settings) if settings.update_means else None
        self.variances = Stream(settings)
        self.dropout = Dropout(settings.attn_dropout_prob)
        self.add = AddNorm(width, settings.hidden_dropout_prob)

    def forward(self, means: Tensor, variances: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        queries, keys = as_point(
            split_heads(self.mean_pairs(means), 2 * self.heads),
            split_heads(positive(self.variance_pairs(variances)), 2 * self.heads),
        ).chunk(2, dim=1)
        # Minus the distance, but for the query's own norm, which a softmax ignores.
        nearness = 2 * queries @ keys.mT - keys.square().sum(dim=3)[:, :, None]
        weights = torch.add(mask, nearness, alpha=(means.shape[2] // self.heads) ** -0.5)
        weights = self.dropout(weights.softmax(dim=3))
        if self.means:
            means = self._update(self.means, means, weights, self.means.value(means))
        values = positive(self.variances.value(variances))
        return means, positive(self._update(self.variances, variances, weights.square(), values))

    def _update(self, stream: Stream, states: Tensor, weights: Tensor, values: Tensor) -> Tensor:
        mixed = (weights @ split_heads(values, self.heads)).transpose(1, 2).flatten(2)
        output: Tensor = stream.feed(self.add(states, stream.output(mixed)))
        return output


class STOSA(CausalNetwork):
    settings_class = STOSASettings
    settings: STOSASettings
    most_epochs = 12

    def __init__(self, settings: STOSASettings, catalogue: Catalogue, choices: Choices) -> None:
        super().__init__(settings, catalogue, choices)
        width = settings.hidden_size
        self.item_variances = ItemTable(0.02 * torch.randn(self.n_items, width))
        self.positions = nn.Parameter(0.02 * torch.randn(2, self.max_seq_length, width))
        self.norm, self.dropout = nn.LayerNorm(width), Dropout(settings.hidden_dropout_prob)
        self.layers = nn.ModuleList(WassersteinLayer(settings) for _ in range(settings.n_layers))
        start_small(self)

    def states(self, interaction: Interaction, packing: Packing) -> Tensor:
        """[2o, -1], whose product with an item's [j, |j|^2] is |o|^2 less the distance."""
        items, mask = packing.take(interaction[self.ITEM_SEQ]), packing.mask(causal=True)
        means, variances = (
            F.elu(self.dropout(self.norm(table(items) + look_up(positions, packing.positions))))
            for table, positions in zip(
                (self.items, self.item_variances), self.positions, strict=True
            )
        )
        variances = variances + 1
        for layer in self.layers:
            means, variances = layer(means, variances, mask)
        return F.pad(2 * as_point(means, variances), (0, 1), value=-1)

    def embed_items(self, items: Tensor) -> Tensor:
        points = self._points(items)
        return torch.cat([points, points.square().sum(dim=1, keepdim=True)], dim=1)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        queries, targets = self.examples(interaction)
        outputs, wanted = queries[:, :-1] / 2, self._points(targets)
        unwanted = self._points(uniform_negatives(targets, self.n_items))
        missed = _distance(outputs, wanted)
        if self.settings.loss_type == "CE":
            loss: Tensor = self.softmax(queries, targets, self.embed_items)
        else:
            loss = F.softplus(missed - _distance(outputs, unwanted)).mean()
        return loss + self.settings.pvn_weight * F.relu(missed - _distance(wanted, unwanted)).mean()

    def _points(self, items: Tensor) -> Tensor:
        return as_point(self.items(items), positive(self.item_variances(items)))


def _distance(first: Tensor, second: Tensor) -> Tensor:
    return (first - second).square().sum(dim=1)
