"""An item's embedding: its codes, its vector and its id."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recbole_ext.model.gcb.settings import StepSettings
from recbole_ext.model.layers.item_table import ItemTable


class ItemEmbedding(nn.Module):
    """Training drops some items' id embeddings, so the model also knows items that have none."""

    def __init__(self, settings: StepSettings, n_items: int, vector_size: int) -> None:
        super().__init__()
        width, self.id_dropout = settings.hidden_size, settings.id_dropout_prob
        shape = settings.code_levels * settings.use_codes, settings.codebook_size, width
        self.codes = nn.Parameter(torch.randn(shape) * 0.02)
        self.vectors = nn.Linear(vector_size, width, bias=False)
        self.ids = ItemTable(torch.zeros(n_items, width))

    def forward(self, items: Tensor, vectors: Tensor, semantic_ids: Tensor) -> Tensor:
        """Unit vectors for distinct items, from the catalogue's tables. [n] -> [n, d]"""
        ids = self.ids(items)
        if self.training and self.id_dropout:
            ids = ids * (torch.rand(len(items), 1, device=items.device) >= self.id_dropout)
        total = ids + self.vectors(vectors.index_select(0, items))
        for codebook, codes in zip(self.codes, semantic_ids[items].T, strict=False):
            total = total + codebook.index_select(0, codes)
        return F.normalize(total, dim=1)
