"""SASRec that reads the same item vectors as GCB: the control for what the text alone is worth."""

import torch
import torch.nn.functional as F
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.histories import Histories
from recbole_ext.items.cooccurrence import neighbor_counts
from recbole_ext.items.vectors import ItemVectors, default_vector_size
from recbole_ext.model.base import Choices
from recbole_ext.model.baselines.network import AttentionSettings, CausalNetwork, SoftmaxSettings
from recbole_ext.model.layers.dropout import Dropout
from recbole_ext.model.layers.gelu import GELU
from recbole_ext.model.layers.linear import Linear
from recbole_ext.model.layers.matmul import look_up
from recbole_ext.model.layers.packing import Packing
from recbole_ext.model.layers.transformer import AddNorm, Attention, FeedForward, start_small
from recbole_ext.settings import types
from recbole_ext.settings.types import Count, Positive, Share


class TextSASRecSettings(SoftmaxSettings, AttentionSettings):
    inner_size: Count = 128
    """The width of feed-forward layers."""
    input_dropout_prob: types.Dropout = 0.5
    """Dropout on inputs."""
    id_dropout_prob: Share = 0.4
    """The chance that an item loses its id embedding in training, and is only its vector."""
    temperature: Positive = 0.07
    """Divides the cosine between a history and an item."""

    hidden_size: Count = 128
    hidden_dropout_prob: types.Dropout = 0.3
    learning_rate: Positive = 0.003
    weight_decay: types.Weight = 0.1


class Block(nn.Module):
    def __init__(self, settings: TextSASRecSettings) -> None:
        super().__init__()
        width, dropout = settings.hidden_size, settings.hidden_dropout_prob
        self.attention = Attention(width, settings.n_heads, settings.attn_dropout_prob)
        self.add = AddNorm(width, dropout)
        self.feed = FeedForward(width, settings.inner_size, dropout, GELU())

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        output: Tensor = self.feed(self.add(states, self.attention(states, states, mask)))
        return output


class TextSASRec(CausalNetwork):
    """RecBole's blocks. Items are embedded and scored as in GCB, without semantic IDs."""

    settings_class = TextSASRecSettings
    settings: TextSASRecSettings
    embedding_std = 0
    most_epochs = 10

    def __init__(
        self, settings: TextSASRecSettings, catalogue: Catalogue, choices: Choices
    ) -> None:
        super().__init__(settings, catalogue, choices)
        width, size = (
            settings.hidden_size,
            settings.vector_size or default_vector_size(self.n_items),
        )
        self.item_vectors = ItemVectors(settings, self.choices.setdefault("vector_size", size))
        self.projection = Linear(self.item_vectors.size, width, bias=False)
        self.positions = nn.Parameter(torch.zeros(self.max_seq_length, width))
        self.norm, self.dropout = nn.LayerNorm(width), Dropout(settings.input_dropout_prob)
        self.blocks = nn.ModuleList(Block(settings) for _ in range(settings.n_layers))
        start_small(self.blocks)

    def prepare(self, catalogue: Catalogue, train: Histories) -> None:
        super().prepare(catalogue, train)
        self.item_vectors.fit(catalogue, neighbor_counts(train, self.n_items))

    def get_item_vectors(self) -> ItemVectors:
        return self.item_vectors

    def embed_items(self, items: Tensor) -> Tensor:
        distinct, index = items.unique(return_inverse=True)
        ids, vectors = self.items(distinct), self.item_vectors.values.index_select(0, distinct)
        if self.training:
            # An item that has no vector is nothing without its id.
            drawn = torch.rand(len(ids), 1, device=ids.device) >= self.settings.id_dropout_prob
            ids = ids * (drawn | (vectors[:, :1] == 0))
        return look_up(F.normalize(ids + self.projection(vectors), dim=1, eps=1e-2), index)

    def states(self, interaction: Interaction, packing: Packing) -> Tensor:
        inputs = self.embed_items(packing.take(interaction[self.ITEM_SEQ]))
        states = self.dropout(self.norm(inputs + look_up(self.positions, packing.positions)))
        mask = packing.mask(causal=True)
        for block in self.blocks:
            states = block(states, mask)
        return F.normalize(states.float(), dim=2) / self.settings.temperature
