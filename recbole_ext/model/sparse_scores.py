"""Values for a few items of each history, at a cost that does not grow with the catalogue."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recbole_ext.data.histories import spans
from recbole_ext.model.lists import ItemFilter, RankedLists

_ITEM_BITS = (1 << 32) - 1
_PLACE_BITS = 14  # No history has more cells than `limits.COUNTED_EVENTS`.


@dataclass(frozen=True)
class Cells:
    """The distinct (history, item) pairs among some entries, in ascending order."""

    keys: np.ndarray  # [cells], the history in the high bits and the item in the low
    owners: Tensor  # [entries], each one's cell
    n_rows: int

    @classmethod
    def of(cls, rows: np.ndarray, items: np.ndarray, n_rows: int) -> "Cells":
        keys, owners = np.unique(rows.astype(np.int64) << 32 | items, return_inverse=True)
        return cls(keys, torch.from_numpy(owners), n_rows)

    @property
    def rows(self) -> Tensor:
        return torch.from_numpy(self.keys >> 32)

    @property
    def items(self) -> Tensor:
        return torch.from_numpy(self.keys & _ITEM_BITS)

    def sum(self, values: Tensor) -> Tensor:
        """[entries, ...] -> [cells, ...]"""
        totals = values.new_zeros(len(self.keys), *values.shape[1:])
        return totals.index_add_(0, self.owners, values)

    def min(self, values: Tensor) -> Tensor:
        """[entries] -> [cells]"""
        least = values.new_zeros(len(self.keys))
        return least.scatter_reduce_(0, self.owners, values, "amin", include_self=False)

    def best(self, scores: Tensor, count: int, item_filter: ItemFilter) -> RankedLists:
        """Each history's best items that pass the filter. [cells] -> [histories, count]"""
        values = scores.float().numpy() + 0
        kept = np.flatnonzero((values > -np.inf) & _passes(self.keys, item_filter))
        rows, bits = self.keys[kept] >> 32, values[kept].view(np.int32).astype(np.int64)
        places = _places_in_rows(rows)
        # One integer holds the row, the score's rank among floats and the place, to sort at once.
        falling = (1 << 31) - 1 - (bits ^ ((bits >> 31) & 0x7FFFFFFF))
        ordered = np.sort((rows << 32 | falling) << _PLACE_BITS | places) % (1 << _PLACE_BITS)
        top = places < count
        chosen = kept[(np.arange(len(kept)) - places + ordered)[top]]
        items = np.zeros((self.n_rows, count), np.int64)
        best = np.full(items.shape, -np.inf, np.float32)
        items[rows[top], places[top]] = self.keys[chosen] & _ITEM_BITS
        best[rows[top], places[top]] = values[chosen]
        return RankedLists(torch.from_numpy(items), torch.from_numpy(best))

    def look_up(self, values: Tensor, items: Tensor) -> Tensor:
        """Zeros where there is no cell. [cells, f], [histories, n] -> [histories, n, f]"""
        wanted = (np.arange(len(items))[:, None] << 32 | items.numpy()).ravel()
        places = np.searchsorted(self.keys, wanted)
        places[np.append(self.keys, -1)[places] != wanted] = len(self.keys)
        padded = torch.nn.functional.pad(values, (0, 0, 0, 1))
        return padded.index_select(0, torch.from_numpy(places)).unflatten(0, items.shape)


def first_allowed(order: Tensor, count: int, n_rows: int, item_filter: ItemFilter) -> Tensor:
    """For each history, the first items of one order that pass its filter. -> [histories, count]"""
    items = order.numpy()
    if item_filter.allowed is not None:
        items = items[item_filter.allowed.numpy()[items]]
    lengths = np.minimum(
        count + np.bincount(item_filter.rows.numpy(), minlength=n_rows), len(items)
    )
    rows, places = spans(np.zeros_like(lengths), lengths)
    passed = _passes(rows << 32 | items[places], item_filter)
    rows, items = rows[passed], items[places[passed]]
    table, places = np.zeros((n_rows, count), np.int64), _places_in_rows(rows)
    table[rows[places < count], places[places < count]] = items[places < count]
    return torch.from_numpy(table)


def _passes(keys: np.ndarray, item_filter: ItemFilter) -> np.ndarray:
    """NumPy costs a third of torch for each call, which is most of the time for one history."""
    barred = item_filter.sorted_pairs
    passed = barred[np.searchsorted(barred, keys)] != keys
    if item_filter.allowed is not None:
        passed &= item_filter.allowed.numpy()[keys & _ITEM_BITS]
    return np.asarray(passed)


def _places_in_rows(rows: np.ndarray) -> np.ndarray:
    counts = np.bincount(rows)
    return np.asarray(np.arange(len(rows)) - (counts.cumsum() - counts)[rows])
