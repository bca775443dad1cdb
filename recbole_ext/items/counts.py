"""What the rules and the ranker count in the training events."""

from typing import NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from recbole_ext.data.clock import event_ages
from recbole_ext.data.histories import Histories, spans
from recbole_ext.system.tensors import Fitted

# The half-life of "what sells now", where validation chooses no other.
TRENDING_HALF_LIFE = 0.02


def decayed_sales(train: Histories, n_items: int, half_lives: list[float]) -> Tensor:
    """Each item's target events, fading by half-lives in `event_ages`. -> [half-lives, items]"""
    positions = train.events()[1]
    sold = train.is_target[positions]
    items, ages = train.items[positions[sold]], event_ages(train)[sold].astype(np.float64)
    sales = [np.bincount(items, 0.5 ** (ages / half_life), n_items) for half_life in half_lives]
    return torch.from_numpy(np.array(sales)).float()


def popularity_order(scores: Tensor) -> Tensor:
    """The items but padding, best first, with ties by number."""
    return scores[1:].argsort(descending=True, stable=True) + 1


def strongest_in_each_row(
    table: scipy.sparse.csr_matrix, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of each row's `count` largest entries, which are positive."""
    table.sort_indices()
    rows, places = spans(np.zeros(table.shape[0], np.int64), np.diff(table.indptr))
    # The bits of positive floats sort as the floats do.
    descending = -table.data.astype(np.float32).view(np.int32).astype(np.int64)
    kept = np.sort(np.argsort((rows << 32) + descending, kind="stable")[places < count])
    return rows[kept], table.indices[kept]


def entries_of(table: scipy.sparse.csr_matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`table[rows, columns]` as a flat array, which SciPy does not give for no entries."""
    return np.ravel(table[rows, columns]) if len(rows) else np.zeros(0, table.dtype)


class Neighbors(NamedTuple):
    """The entries of a `NeighborTable` for some histories, in one flat list."""

    rows: np.ndarray  # the history
    back: np.ndarray  # how far back in it the item is whose neighbor this is
    items: np.ndarray
    values: Tensor  # [entries, channels]


class NeighborTable(Fitted):
    """A few neighbors of each item, with values, as a sparse matrix by rows."""

    offsets: Tensor  # [items + 1]
    neighbors: Tensor  # [entries]
    values: Tensor  # [entries, channels]

    def __init__(self) -> None:
        super().__init__("offsets", "neighbors", "values")

    def fill(self, n_items: int, rows: np.ndarray, items: np.ndarray, values: np.ndarray) -> None:
        self.offsets = torch.from_numpy(np.searchsorted(rows, np.arange(n_items + 1)))
        self.neighbors = torch.from_numpy(items.astype(np.int32))
        self.values = torch.from_numpy(values)

    def of(self, latest: np.ndarray) -> Neighbors:
        """From each history's items, latest first. An unknown item has none. [histories, n]"""
        offsets = self.offsets.numpy()
        items = np.where(latest < len(offsets) - 1, latest, 0).ravel()
        slots, entries = spans(offsets[items], offsets[items + 1] - offsets[items])
        values = self.values.index_select(0, torch.from_numpy(entries)).float()
        return Neighbors(
            *np.divmod(slots, latest.shape[1]), self.neighbors.numpy()[entries], values
        )
