"""An item's embedding: its codes, its vector and its id."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recbole_ext.config.config import Config
from recbole_ext.model.item_table import ItemTable
from recbole_ext.semantic_id.tokenizer import ItemTokenizer


class ItemEmbedding(nn.Module):
    """Training drops some items' id embeddings, so the model also knows items that have none."""

    def __init__(self, config: Config, n_items: int) -> None:
        super().__init__()
        width, self.id_dropout = config["hidden_size"], config["id_dropout_prob"]
        shape = config["code_levels"] * config["use_codes"], config["codebook_size"], width
        self.codes = nn.Parameter(torch.randn(shape) * 0.02)
        self.vectors = nn.Linear(config["vector_size"], width, bias=False)
        self.ids = ItemTable(torch.zeros(n_items, width))

    def forward(self, items: Tensor, tokenizer: ItemTokenizer) -> Tensor:
        """Unit vectors for distinct items. [n] -> [n, d]"""
        ids = self.ids(items)
        if self.training and self.id_dropout:
            ids = ids * (torch.rand(len(items), 1, device=items.device) >= self.id_dropout)
        total = ids + self.vectors(tokenizer.vectors.index_select(0, items))
        for codebook, codes in zip(self.codes, tokenizer.codes[items].T, strict=False):
            total = total + codebook.index_select(0, codes)
        return F.normalize(total, dim=1)
