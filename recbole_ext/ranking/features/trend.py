"""What sells now. Time is counted in events, so that no unit is assumed."""

import numpy as np
import torch
from torch import Tensor

from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.histories import Histories
from recbole_ext.items.counts import decayed_sales, popularity_order
from recbole_ext.model.sparse_scores import first_allowed
from recbole_ext.ranking.features.base import Evidence, Feature, Request, rows_of

_WINDOWS = (1 / 2000, 1 / 400, 1 / 80, 1 / 16, 1 / 4)  # as shares of the events
_HALF_LIVES = [0.002, 0.04]
_CANDIDATES, _TICKS, _MOST_EVENTS = 30, 4096, 1 << 22


class Trend(Feature):
    """An item's events in several windows before now, and how long ago its first and last were.

    By date, every query comes after the training events, and these are one table. Under a split by
    user, queries lie among other users' events, and only those up to a query's time are counted.
    """

    buffers_fitted = ("totals", "orders", "ticks", "elapsed", "events", "at_end")
    totals: Tensor  # [items, values], whatever the time
    orders: Tensor  # [half-lives, items - 1], the best-selling first
    ticks: Tensor  # [ticks], ascending times
    elapsed: Tensor  # [ticks + 1], the number of events before the first tick and up to each
    events: Tensor  # [events], ascending: the item in the high bits, its place in time in the low
    at_end: Tensor  # [items, values]

    def fit(self, catalogue: Catalogue, train: Histories) -> None:
        n_items, positions = catalogue.n_items, train.events()[1]
        sales = decayed_sales(train, n_items, [*_HALF_LIVES, np.inf])
        counts = torch.from_numpy(train.item_counts(n_items)).float()
        self.totals = torch.stack([*sales, counts], dim=1).log1p()
        self.orders = torch.stack([popularity_order(row) for row in sales[:-1]]).int()

        by_date = self.settings.split == "date"
        positions = positions[np.argsort(train.times[positions], kind="stable")]
        positions = positions if by_date else positions[-_MOST_EVENTS:]
        times, places = train.times[positions], np.arange(len(positions))
        ticks = np.unique(times[np.linspace(0, len(times) - 1, _TICKS).astype(np.int64)])
        self.ticks = torch.from_numpy(ticks)
        self.elapsed = torch.from_numpy(np.pad(np.searchsorted(times, ticks, "right"), (1, 0)))
        events = np.sort(train.items[positions].astype(np.int64) << 32 | places)
        self.events = torch.from_numpy(np.pad(events, (1, 1), constant_values=(0, 1 << 62)))
        self.at_end = self._until(torch.arange(n_items), self.elapsed[-1])
        if by_date:
            self.events = self.events[:0]

    def read(self, request: Request) -> Evidence:
        def describe(items: Tensor) -> Tensor:
            if len(self.events):
                ticks = np.searchsorted(self.ticks.numpy(), request.now, "right")
                windows = self._until(items, self.elapsed[ticks, None])
            else:
                windows = rows_of(self.at_end, items)
            return torch.cat([rows_of(self.totals, items), windows], dim=2)

        count, n_rows = max(_CANDIDATES, request.topk), len(request.histories)
        lists = [first_allowed(o, count, n_rows, request.item_filter) for o in self.orders]
        return Evidence(describe, lists)

    def _until(self, items: Tensor, now: Tensor) -> Tensor:
        """From the first `now` events. [...], [...] -> [..., values]"""
        # In ascending order, the searches stay in the processor's cache.
        pairs, places = np.unique((items << 32 | now).flatten().numpy(), return_inverse=True)
        shape = items.shape
        items, now = map(torch.from_numpy, np.divmod(pairs, 1 << 32))
        events, keys, total = self.events, items << 32, int(self.elapsed[-1])

        def before(place: Tensor) -> Tensor:
            return torch.from_numpy(np.searchsorted(events.numpy(), (keys | place).numpy()))

        first, end = before(0 * now), before(now)
        starts = [before((now - max(1, int(share * total))).clamp(min=0)) for share in _WINDOWS]
        counts = [((end - start) * (items > 0)).log1p() for start in (*starts, first)]
        met = (end > first) & (items > 0)
        ages = [torch.where(met, (now - events[i] + keys) / total, 1) for i in (first, end - 1)]
        values = torch.stack([*counts, *((age + 1e-4).log() for age in ages)], dim=1)
        return values.index_select(0, torch.from_numpy(places)).unflatten(0, shape)
