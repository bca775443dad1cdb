"""Which items came near the history's latest items in training: after, before, and of late."""

import numpy as np
import scipy.sparse
import torch

from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.clock import event_ages
from recbole_ext.data.histories import Histories
from recbole_ext.items.cooccurrence import follower_counts
from recbole_ext.items.counts import NeighborTable, entries_of, strongest_in_each_row
from recbole_ext.model.sparse_scores import Cells
from recbole_ext.ranking.features.base import Evidence, Feature, Request
from recbole_ext.settings.common import Settings

_GAP_WEIGHTS = tuple(np.arange(1, 11) ** -0.5)
_HALF_LIFE = 0.03  # as a share of the events
_NEIGHBORS, _LATEST, _CANDIDATES = 80, 12, 30


class Covisits(Feature):
    """Proposes what followed those items, and what was met beside them of late."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.table = NeighborTable()

    def fit(self, catalogue: Catalogue, train: Histories) -> None:
        n_items = catalogue.n_items
        after = follower_counts(train, n_items, _GAP_WEIGHTS)
        fading = 0.5 ** (event_ages(train) / np.float32(_HALF_LIFE))
        recent = follower_counts(train, n_items, _GAP_WEIGHTS, fading)
        before, recent = after.T.tocsr(), (recent + 0.5 * recent.T).tocsr()
        popularity = (train.item_counts(n_items) + 1).astype(np.float32)
        strength = (after + 0.5 * before + 8 * recent) @ scipy.sparse.diags(popularity**-0.25)
        rows, items = strongest_in_each_row(strength.tocsr(), _NEIGHBORS)
        after, before, recent = (entries_of(t, rows, items) for t in (after, before, recent))
        channels = [
            np.log1p(after),
            np.log1p(recent),
            np.log1p(before),
            (after + before) / np.sqrt(popularity[rows] * popularity[items]),
            recent / (np.bincount(rows, recent, n_items)[rows] + 2) * 10,
        ]
        self.table.fill(n_items, rows, items, np.stack(channels, axis=1).astype(np.float16))

    def read(self, request: Request) -> Evidence:
        found = self.table.of(request.latest[:, :_LATEST].numpy())
        cells = Cells.of(found.rows, found.items, len(request.histories))
        back = torch.from_numpy(found.back).float()[:, None]
        # Once led by the very last item, and once spread over all of them.
        totals = cells.sum(torch.cat([found.values / (back + 1) ** 2, found.values * 0.9**back], 1))
        leading = totals[:, :2] + 0.1 * totals[:, 5:7]
        lists = [cells.best(s, _CANDIDATES, request.item_filter).items for s in leading.unbind(1)]
        values = (totals * 20).log1p()
        return Evidence(lambda items: cells.look_up(values, items), lists)
