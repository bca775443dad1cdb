"""What the reranker knows beside the network: what followed what, what is alike, what is new."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_ext.data.histories import Histories
from recbole_ext.semantic_id.cooccurrence import follower_counts
from recbole_ext.tensors import Fitted

COMPARED = 20  # the latest items of a history that a candidate is compared with
_GAP_WEIGHTS = (1, 0.4, 0.3, 0.2)
_RECENT = 3
_MOST_PAIRS = 1 << 23


class Evidence(Fitted):
    """A regularized network forgets rare pairs and exact likenesses; these terms do not."""

    pairs: Tensor  # [pairs], ascending: an item's number in the high bits, a follower's in the low
    strengths: Tensor  # [pairs]
    lateness: Tensor  # [items]

    def __init__(self) -> None:
        super().__init__("pairs", "strengths", "lateness")

    def fit(self, train: Histories, n_items: int) -> None:
        """A pair is strong if it often came in this order, and seldom in the other."""
        counts = follower_counts(train, n_items, _GAP_WEIGHTS).log1p()
        table = (counts - 0.5 * counts.T).tocsr().sorted_indices().tocoo()
        kept = np.sort(np.argsort(-np.abs(table.data), kind="stable")[:_MOST_PAIRS])
        pairs = table.row[kept].astype(np.int64) << 32 | table.col[kept]
        self.pairs = torch.from_numpy(np.append(pairs, np.iinfo(np.int64).max))
        self.strengths = torch.from_numpy(np.pad(table.data[kept], (0, 1))).float()
        self.lateness = torch.from_numpy(_lateness(train, n_items)).float()

    def extend(self, n_new: int) -> None:
        self.lateness = F.pad(self.lateness, (0, n_new))

    def forward(self, seen: Tensor, items: Tensor, cosines: Tensor) -> Tensor:
        """`seen` is the history, latest first; `cosines` has one of each kind for each pair.

        [rows, seen], [rows, beams], [kinds, rows, beams, seen] -> [rows, beams]
        """
        wanted = seen[:, None, :_RECENT] << 32 | items[:, :, None]
        found = torch.searchsorted(self.pairs, wanted)
        back = torch.arange(wanted.shape[2], device=seen.device)
        follows = (self.strengths[found] * (self.pairs[found] == wanted) * 0.5**back).sum(dim=2)
        alike = cosines.masked_fill(seen[:, None] == 0, -1).amax(dim=3).sum(dim=0)
        return follows + alike + self.lateness[items]


def _lateness(train: Histories, n_items: int) -> np.ndarray:
    """Above zero for an item that users meet nearer the end of their events than is usual."""
    rows, positions = train.events()
    items, nearness = train.items[positions], 0.5 ** (train.ends[rows] - 1 - positions)
    found = np.bincount(items, nearness, n_items)
    usual = nearness.mean() * np.bincount(items, minlength=n_items)
    return np.asarray(np.log1p(found) - np.log1p(usual))
