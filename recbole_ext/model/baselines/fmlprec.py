"""FMLP-Rec: Zhou et al., "Filter-enhanced MLP is All You Need for Sequential Recommendation"."""

from typing import Literal

import torch
import torch.nn.functional as F
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_ext.data.catalogue import Catalogue
from recbole_ext.model.base import Choices
from recbole_ext.model.baselines.network import Network, SoftmaxSettings
from recbole_ext.model.layers.dropout import Dropout
from recbole_ext.model.layers.gelu import GELU
from recbole_ext.model.layers.sampled_softmax import uniform_negatives
from recbole_ext.model.layers.transformer import AddNorm, FeedForward, start_small
from recbole_ext.settings.types import Count, Window


class FilterSettings(SoftmaxSettings):
    inner_size: Count = 256
    """The width of feed-forward layers."""

    MAX_ITEM_LIST_LENGTH: Window = 20


class FilterNetwork(Network):
    """Blocks that filter a left-padded window along its positions, padding included."""

    def __init__(self, settings: FilterSettings, catalogue: Catalogue, choices: Choices) -> None:
        super().__init__(settings, catalogue, choices)
        width = settings.hidden_size
        self.positions = nn.Parameter(0.02 * torch.randn(self.max_seq_length, width))
        self.norm, self.dropout = nn.LayerNorm(width), Dropout(settings.hidden_dropout_prob)
        self.blocks = nn.ModuleList(self.block() for _ in range(settings.n_layers))
        start_small(self)

    def block(self) -> nn.Module:
        """Build a block. It is called with the states, the mask, and its first output position."""
        raise NotImplementedError

    def queries(self, interaction: Interaction) -> Tensor:
        items = self.left_padded(interaction)
        states: Tensor = self.dropout(self.norm(self.items(items) + self.positions))
        for block in self.blocks:
            # Only the last position of the last block is ever read.
            states = block(states, items > 0, -1 if block is self.blocks[-1] else 0)
        return states[:, 0]


class FMLPRecSettings(FilterSettings):
    loss_type: Literal["CE", "BCE"] = "CE"
    """A softmax, or the release's binary cross-entropy with one negative."""


class FilterBlock(nn.Module):
    def __init__(self, settings: FMLPRecSettings) -> None:
        super().__init__()
        width, dropout = settings.hidden_size, settings.hidden_dropout_prob
        frequencies = settings.MAX_ITEM_LIST_LENGTH // 2 + 1
        self.filter = nn.Parameter(0.02 * torch.randn(frequencies, width, 2))
        self.add = AddNorm(width, dropout)
        self.feed = FeedForward(width, settings.inner_size, dropout, GELU())

    def forward(self, states: Tensor, real: Tensor, first: int) -> Tensor:
        """[rows, window, d] -> [rows, the positions from `first`, d]"""
        weights, window = torch.view_as_complex(self.filter), states.shape[1]
        if first == -1:  # One position of a circular convolution is a weighted sum.
            kernel = torch.fft.irfft(weights, window, dim=0).flip(0)
            filtered = (states * kernel).sum(dim=1, keepdim=True)
        else:
            filtered = torch.fft.irfft(torch.fft.rfft(states.float(), dim=1) * weights, window, 1)
        output: Tensor = self.feed(self.add(states[:, first:], filtered))
        return output


class FMLPRec(FilterNetwork):
    settings_class = FMLPRecSettings
    settings: FMLPRecSettings

    def block(self) -> nn.Module:
        return FilterBlock(self.settings)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        if self.settings.loss_type == "CE":
            return super().calculate_loss(interaction)
        queries, targets = self.examples(interaction)
        positive = (queries * self.items(targets)).sum(dim=1)
        negative = (queries * self.items(uniform_negatives(targets, self.n_items))).sum(dim=1)
        loss: Tensor = (F.softplus(-positive) + F.softplus(negative)).mean()
        return loss
