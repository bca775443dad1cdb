"""What the training sequences say about which items belong together."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_ext.data.histories import Histories
from recbole_ext.system.threads import map_in_threads

_MOST_PAIRS = 1 << 25
_COLUMNS_AT_ONCE = 32  # A block of vectors then stays in the processor's cache.


def follower_counts(
    train: Histories, n_items: int, gap_weights: Sequence[float], weights: np.ndarray | None = None
) -> scipy.sparse.csr_matrix:
    """How often the column's item came soon after the row's, another. [items, items]

    `weights`, one for each of `train.events()`, weigh the pairs that end in them.
    With many events the nearest gaps give pairs enough, and the farther ones are left out.
    """
    rows, positions = train.events()
    items = train.items[positions]
    weights = np.ones(len(items), np.float32) if weights is None else weights
    counts = scipy.sparse.csr_matrix((n_items, n_items), dtype=np.float32)
    for gap, weight in enumerate(gap_weights[: max(1, _MOST_PAIRS // max(1, len(items)))], start=1):
        paired = (rows[gap:] == rows[:-gap]) & (items[gap:] != items[:-gap])
        pairs = (items[:-gap][paired], items[gap:][paired])
        counts += scipy.sparse.csr_matrix(
            (weights[gap:][paired] * np.float32(weight), pairs), counts.shape
        )
    return counts


def neighbor_counts(train: Histories, n_items: int) -> scipy.sparse.csr_matrix:
    """How often two different items are within four positions of each other. [items, items]"""
    counts = follower_counts(train, n_items, (1, 1, 1, 1))
    return (counts + counts.T).tocsr()


def cooccurrence_vectors(neighbors: scipy.sparse.csr_matrix, size: int, seed: int) -> Tensor:
    """The leading singular vectors of the counts, with popularity divided out."""
    from sklearn.utils.extmath import randomized_svd  # A saved model need not wait for it.

    degree = np.ravel(neighbors.sum(axis=1))
    scale = scipy.sparse.diags((degree + degree.mean() + 1) ** -0.5)
    size = min(size, neighbors.shape[0])
    left, values, _ = randomized_svd(scale @ neighbors @ scale, size, n_iter=4, random_state=seed)
    return F.normalize(torch.from_numpy(left * values * (degree > 0)[:, None]).float(), dim=1)


def smooth(vectors: Tensor, neighbors: scipy.sparse.csr_matrix, weight: float) -> Tensor:
    """Add the direction of each item's neighbors, two hops out, so codes follow behavior too."""

    def hop(values: Tensor) -> Tensor:
        blocks = [block.numpy() for block in values.split(_COLUMNS_AT_ONCE, dim=1)]
        sums = np.hstack(list(map_in_threads(neighbors.dot, blocks)))
        return F.normalize(torch.from_numpy(sums), dim=1)

    near = hop(vectors)
    return F.normalize(vectors + weight * F.normalize(near + hop(near), dim=1), dim=1)
