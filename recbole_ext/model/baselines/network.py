"""What the baselines' networks share: a query for each history, and a vector for each item."""

from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_ext.data.batches import FUTURE, Batches, PrefixBatches, WindowBatches
from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.histories import Histories
from recbole_ext.model.base import Choices
from recbole_ext.model.baselines.one_step import OneStepSettings, TrainedOneStep
from recbole_ext.model.layers.embedding_cache import CachedEmbeddings
from recbole_ext.model.layers.item_table import ItemTable
from recbole_ext.model.layers.matmul import dot_products, look_up
from recbole_ext.model.layers.packing import Packing, pack
from recbole_ext.model.layers.sampled_softmax import SampledSoftmax
from recbole_ext.settings.common import TrainingSettings
from recbole_ext.settings.types import (
    Count,
    Dropout,
    Learner,
    Positive,
    Share,
    Weight,
    Whole,
    check_heads,
)

_TRAINING_TARGETS = 2_400_000


class NetworkSettings(OneStepSettings, TrainingSettings):
    largest_batch: ClassVar[int] = 1024

    hidden_size: Count = 64
    """The width of embeddings and states."""
    n_layers: Count = 1
    """How many of the model's blocks are stacked."""
    hidden_dropout_prob: Dropout = 0.5
    """Dropout on inputs and inside the blocks."""

    epochs: Count | None = None
    learner: Learner = "adamw"
    learning_rate: Positive = 0.004
    weight_decay: Weight = 0.25
    warmup_steps: Whole = 100
    decay_share: Share = 0.7
    eval_step: Whole = 4


class SoftmaxSettings(NetworkSettings):
    negatives: Count | None = 1024
    """The items that a step draws for its softmax. Null takes the whole catalogue."""


class AttentionSettings(NetworkSettings):
    n_heads: Count = 2
    """Attention heads."""
    attn_dropout_prob: Dropout = 0.2
    """Dropout on attention weights."""

    def check(self) -> None:
        super().check()
        check_heads(self.hidden_size, self.n_heads)


class Network(TrainedOneStep, CachedEmbeddings):
    """It trains on one row for each prefix, so its layers may look both ways along a history."""

    settings: NetworkSettings
    is_thread_safe = True
    embedding_std: ClassVar[float] = 0.02
    most_epochs: ClassVar[int] = 14  # unless `epochs` is set

    def __init__(self, settings: NetworkSettings, catalogue: Catalogue, choices: Choices) -> None:
        super().__init__(settings, catalogue, choices)
        self.items = ItemTable(self.embedding_std * torch.randn(self.n_items, settings.hidden_size))
        self.softmax = SampledSoftmax(self.n_items, self.chosen("negatives"))

    def queries(self, interaction: Interaction) -> Tensor:
        """An item's score is its vector's dot product with this. -> [rows, width]"""
        raise NotImplementedError

    def embed_items(self, items: Tensor) -> Tensor:
        """The vectors by which items are scored. [n] -> [n, width]"""
        vectors: Tensor = self.items(items)
        return vectors

    def examples(self, interaction: Interaction) -> tuple[Tensor, Tensor]:
        """A training batch's queries and targets. -> [examples, width], [examples]"""
        return self.queries(interaction), interaction[self.ITEM_ID]

    def prepare(self, catalogue: Catalogue, train: Histories) -> None:
        self.softmax.prepare(train)

    def batches(self, train: Histories) -> Batches:
        return PrefixBatches(train, self.settings, steps=1)

    def default_epochs(self, n_targets: int) -> int:
        return int(np.clip(round(_TRAINING_TARGETS / n_targets), 3, self.most_epochs))

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        loss: Tensor = self.softmax(*self.examples(interaction), self.embed_items)
        return loss

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        return dot_products(self.queries(interaction), self.item_table())

    def item_table(self) -> Tensor:
        """Every item's vector, which is kept while the weights stand still. -> [items, width]"""
        if self.training or torch.is_grad_enabled():
            return self.embed_items(torch.arange(self.n_items, device=self.device))
        return self._kept_table()

    def item_embeddings(self, items: Tensor) -> tuple[Tensor, Tensor]:
        distinct, index = items.to(self.device).unique(return_inverse=True)
        return F.normalize(self.item_table()[distinct], dim=1), index

    def left_padded(self, interaction: Interaction) -> Tensor:
        """The histories with their latest item in the last column. -> [rows, window]"""
        items, lengths = interaction[self.ITEM_SEQ], interaction[self.ITEM_SEQ_LEN]
        columns = torch.arange(items.shape[1], device=items.device) + lengths[:, None]
        left: Tensor = items.gather(1, columns % items.shape[1])
        return left


class CausalNetwork(Network):
    """No state sees a later event, so every position of a window trains in one pass."""

    def states(self, interaction: Interaction, packing: Packing) -> Tensor:
        """The query after each event. -> [bins, slots, width]"""
        raise NotImplementedError

    def batches(self, train: Histories) -> Batches:
        return WindowBatches(train, self.settings, steps=1)

    def queries(self, interaction: Interaction) -> Tensor:
        packing = pack(interaction[self.ITEM_SEQ_LEN])
        return look_up(self.states(interaction, packing).flatten(0, 1), packing.last)

    def examples(self, interaction: Interaction) -> tuple[Tensor, Tensor]:
        packing = pack(interaction[self.ITEM_SEQ_LEN])
        targets = packing.take(interaction[FUTURE]).flatten()
        slots = targets.nonzero()[:, 0]
        return look_up(self.states(interaction, packing).flatten(0, 1), slots), targets[slots]
