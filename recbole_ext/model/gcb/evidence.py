"""What the reranker knows without training: which items followed which, and which are alike."""

import numpy as np
import torch
from torch import Tensor

from recbole_ext.data.histories import Histories
from recbole_ext.model.products import look_up
from recbole_ext.semantic_id.cooccurrence import follower_counts
from recbole_ext.tensors import Fitted

_GAP_WEIGHTS = (1, 0.4, 0.3, 0.2)
_RECENT = 3
_LIKENESS = 0.7
_MOST_PAIRS = 1 << 23


class Evidence(Fitted):
    """A regularized network forgets rare pairs and exact likenesses; these two terms do not."""

    pairs: Tensor  # [pairs], ascending: an item's number in the high bits, a follower's in the low
    strengths: Tensor  # [pairs]

    def __init__(self) -> None:
        super().__init__("pairs", "strengths")

    def fit(self, train: Histories, n_items: int) -> None:
        """A pair is strong if it often came in this order, and seldom in the other."""
        counts = follower_counts(train, n_items, _GAP_WEIGHTS).log1p()
        table = (counts - 0.5 * counts.T).tocsr().sorted_indices().tocoo()
        kept = np.sort(np.argsort(-np.abs(table.data), kind="stable")[:_MOST_PAIRS])
        pairs = table.row[kept].astype(np.int64) << 32 | table.col[kept]
        self.pairs = torch.from_numpy(np.append(pairs, np.iinfo(np.int64).max))
        self.strengths = torch.from_numpy(np.append(table.data[kept], 0)).float()

    def forward(self, seen: Tensor, items: Tensor, vectors: Tensor) -> Tensor:
        """`seen` is the history, latest first. [rows, window], [rows, beams] -> [rows, beams]"""
        recent = seen[:, :_RECENT]
        back = torch.arange(recent.shape[1], device=seen.device)[:, None]
        wanted = recent[:, :, None] << 32 | items[:, None]
        found = torch.searchsorted(self.pairs, wanted)
        follows = (self.strengths[found] * (self.pairs[found] == wanted) * 0.5**back).sum(dim=1)
        taste = (look_up(vectors, recent) * 0.8**back).sum(dim=1)
        alike = (look_up(vectors, items) @ taste[:, :, None])[:, :, 0]
        return follows + _LIKENESS * alike
