"""Lists among a target and N sampled items: RecBole's modes `uniN` and `popN`."""

from collections.abc import Iterator

import numpy as np
import torch

from recbole_ext.data.splits.base import Queries
from recbole_ext.model.lists import ItemFilter
from recbole_ext.ranking.stages import Stages
from recbole_ext.system import processes

# A batch allows all its rows' candidates, and bars each row from those of the others.
_CANDIDATES_AT_ONCE = 4096


def sampled_lists(
    stages: Stages, queries: Queries, depth: int, exclude_seen: bool
) -> Iterator[tuple[slice, np.ndarray]]:
    """This process's rows, and their lists. Every model gets the same samples. [rows, k, depth]"""
    model, count, k = stages.model.eval(), int(queries.mode[3:]), queries.targets.shape[1]
    weights = np.ones(model.n_items, dtype=np.int64)
    if queries.mode.startswith("pop") and queries.item_counts:
        weights = queries.item_counts.counts.copy()
    weights[0] = 0
    bounds, size = np.cumsum(weights), int(np.clip(_CANDIDATES_AT_ONCE // (count + k), 1, 32))
    n_ids = max(model.n_items, 1 + queries.histories.items.max(), 1 + queries.targets.max())
    own = processes.own_rows(len(queries), size)
    for start in range(own.start, min(own.stop, len(queries)), size):
        batch = queries[(rows := slice(start, start + size))]
        negatives = draw_negatives(bounds, batch.targets[:, 0], count, np.random.default_rng(start))
        candidates = np.concatenate([batch.targets, negatives], axis=1)
        seen = ItemFilter.of(batch.histories, exclude_seen, None)
        lists = stages.rank(batch.histories, depth + k - 1, _only(candidates, n_ids, seen))
        items = lists.items.numpy()
        # A step's list holds no other step's target, unless that was also drawn.
        rival = (items == batch.targets[:, :, None]) | (
            items[:, :, :, None] == negatives[:, None, None]
        ).any(axis=3)
        order = np.argsort(~rival, axis=2, kind="stable")[:, :, :depth]
        yield rows, np.take_along_axis(items * rival, order, axis=2)


def draw_negatives(
    bounds: np.ndarray, targets: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """With replacement, and never the target. `bounds` is the running sum of the items' weights.

    -> [targets, count]
    """
    targets = np.where(targets < len(bounds), targets, 0)[:, None]
    before = bounds[(targets - 1).clip(min=0)]
    own = bounds[targets] - before
    points = rng.integers((bounds[-1] - own).clip(min=1), size=(len(targets), count))
    return np.asarray(
        np.searchsorted(bounds, points + own * (points >= before), "right") % len(bounds)
    )


def _only(candidates: np.ndarray, n_ids: int, seen: ItemFilter) -> ItemFilter:
    """The filter that leaves each row its own candidates."""
    union, places = np.unique(candidates.ravel(), return_inverse=True)
    barred = np.ones((len(candidates), len(union)), dtype=bool)
    np.put_along_axis(barred, places.reshape(candidates.shape), False, axis=1)
    rows, columns = (barred & (union > 0)).nonzero()
    allowed = torch.zeros(n_ids, dtype=torch.bool)
    allowed[torch.from_numpy(union[union > 0]).long()] = True
    return ItemFilter(
        allowed,
        torch.cat([torch.from_numpy(rows), seen.rows]),
        torch.cat([torch.from_numpy(union[columns]).long(), seen.items]),
    )
