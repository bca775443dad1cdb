"""Two counts that need no times: what followed what, and what users met last."""

import numpy as np
import torch
from torch import Tensor

from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.histories import Histories
from recbole_ext.items.cooccurrence import follower_counts
from recbole_ext.ranking.features.base import Evidence, Feature, Request, rows_of

_GAP_WEIGHTS = (1, 0.4, 0.3, 0.2)
_RECENT = 3
_MOST_PAIRS = 1 << 23


class Followers(Feature):
    """High if a candidate often came after one of the latest three items, and seldom before."""

    buffers_fitted = ("pairs", "strengths")
    pairs: Tensor  # [pairs], ascending: an item's number in the high bits, a follower's in the low
    strengths: Tensor  # [pairs]

    def fit(self, catalogue: Catalogue, train: Histories) -> None:
        counts = follower_counts(train, catalogue.n_items, _GAP_WEIGHTS).log1p()
        table = (counts - 0.5 * counts.T).tocsr().sorted_indices().tocoo()
        kept = np.sort(np.argsort(-np.abs(table.data), kind="stable")[:_MOST_PAIRS])
        pairs = table.row[kept].astype(np.int64) << 32 | table.col[kept]
        self.pairs = torch.from_numpy(np.append(pairs, np.iinfo(np.int64).max))
        self.strengths = torch.from_numpy(np.pad(table.data[kept], (0, 1))).float()

    def read(self, request: Request) -> Evidence:
        def describe(items: Tensor) -> Tensor:
            wanted = request.latest[:, :_RECENT, None] << 32 | items[:, None]
            found = torch.from_numpy(np.searchsorted(self.pairs.numpy(), wanted.numpy()))
            strengths = self.strengths[found] * (self.pairs[found] == wanted)
            return (strengths * 0.5 ** torch.arange(_RECENT)[:, None]).sum(dim=1)[:, :, None]

        return Evidence(describe)


class Lateness(Feature):
    """Above zero for an item that users meet nearer the end of their events than is usual."""

    buffers_fitted = ("lateness",)
    lateness: Tensor  # [items]

    def fit(self, catalogue: Catalogue, train: Histories) -> None:
        rows, positions = train.events()
        items, nearness = train.items[positions], 0.5 ** (train.ends[rows] - 1 - positions)
        found = np.bincount(items, nearness, catalogue.n_items)
        usual = nearness.mean() * np.bincount(items, minlength=catalogue.n_items)
        self.lateness = torch.from_numpy(np.log1p(found) - np.log1p(usual)).float()

    def read(self, request: Request) -> Evidence:
        return Evidence(lambda items: rows_of(self.lateness[:, None], items))
