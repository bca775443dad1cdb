"""Values for a few items of each history, at a cost that does not grow with the catalogue."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recbole_ext.data.histories import spans
from recbole_ext.model.lists import ItemFilter, RankedLists, best_of, by_row

_ITEM_BITS = (1 << 32) - 1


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
        rows, items = self.rows, self.items
        scores = scores.masked_fill(item_filter.bars_pairs(rows, items), -torch.inf)
        table = by_row(rows, scores, self.n_rows, -torch.inf)[0]
        return best_of(table, by_row(rows, items, self.n_rows, 0)[0], count)

    def look_up(self, values: Tensor, items: Tensor) -> Tensor:
        """Zeros where there is no cell. [cells, f], [histories, n] -> [histories, n, f]"""
        wanted = (np.arange(len(items))[:, None] << 32 | items.numpy()).ravel()
        places = np.searchsorted(self.keys, wanted)
        places[np.append(self.keys, -1)[places] != wanted] = len(self.keys)
        padded = torch.nn.functional.pad(values, (0, 0, 0, 1))
        return padded.index_select(0, torch.from_numpy(places)).unflatten(0, items.shape)


def first_allowed(order: Tensor, count: int, n_rows: int, item_filter: ItemFilter) -> Tensor:
    """For each history, the first items of one order that pass its filter. -> [histories, count]"""
    if item_filter.allowed is not None:
        order = order[item_filter.allowed[order]]
    barred = np.bincount(item_filter.rows.numpy(), minlength=n_rows)
    lengths = np.minimum(count + barred, len(order))
    rows, places = map(torch.from_numpy, spans(np.zeros_like(lengths), lengths))
    passed = ~item_filter.bars_pairs(rows, order[places])
    table = by_row(rows[passed], order[places[passed]], n_rows, 0)[0][:, :count]
    return torch.nn.functional.pad(table, (0, count - table.shape[1]))
