"""An item's embedding: its codes, its vector and its id."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recbole_ext.model.gcb.settings import StepSettings
from recbole_ext.model.layers.item_table import ItemTable
from recbole_ext.model.layers.linear import Linear

_BORROWED = 0.75


class ItemEmbedding(nn.Module):
    """Training drops some items' id embeddings, so the model also knows items that have none."""

    def __init__(self, settings: StepSettings, n_items: int, vector_size: int) -> None:
        super().__init__()
        width, self.id_dropout = settings.hidden_size, settings.id_dropout_prob
        shape = settings.code_levels * settings.use_codes, settings.codebook_size, width
        self.codes = nn.Parameter(torch.randn(shape) * 0.02)
        self.vectors = Linear(vector_size, width, bias=False)
        self.ids = ItemTable(torch.zeros(n_items, width))

    def forward(self, items: Tensor, vectors: Tensor, semantic_ids: Tensor) -> Tensor:
        """Unit vectors for distinct items, from the catalogue's tables. [n] -> [n, d]"""
        ids = self.ids(items)
        if self.training and self.id_dropout:
            ids = ids * (torch.rand(len(items), 1, device=items.device) >= self.id_dropout)
        return F.normalize(ids + self._content(items, vectors, semantic_ids), dim=1)

    def grow(self, n_items: int) -> None:
        if room := n_items - len(self.ids.weight):
            self.ids = ItemTable(F.pad(self.ids.weight.data, (0, 0, 0, room)))

    def point(self, items: Tensor, towards: Tensor, vectors: Tensor, semantic_ids: Tensor) -> None:
        """Set these items' id embeddings so that the whole points mostly this way. [n], [n, d]"""
        content = self._content(items, vectors, semantic_ids)
        wanted = F.normalize(towards) * content.norm(dim=1, keepdim=True)
        self.ids.weight.data[items] = _BORROWED * (wanted - content)

    def _content(self, items: Tensor, vectors: Tensor, semantic_ids: Tensor) -> Tensor:
        total: Tensor = self.vectors(vectors.index_select(0, items))
        for codebook, codes in zip(self.codes, semantic_ids[items].T, strict=False):
            total = total + codebook.index_select(0, codes)
        return total
