"""RecBole's split by ratio: every target in a held-out share is a query of its own."""

import logging

import numpy as np

from recbole_ext.data.dataset import Dataset
from recbole_ext.data.histories import Histories
from recbole_ext.data.splits.base import Queries, Split, TrainingData
from recbole_ext.data.training_facts import training_targets
from recbole_ext.errors import InputError

log = logging.getLogger(__name__)

_TRAIN, _VALID, _TEST = range(3)
_STAND_IN = [0.9, 0.1, 0.0]  # how training targets are divided if no share is for validation


def by_ratio(dataset: Dataset) -> Split:
    """Without a validation share, the last tenth of training stands in, and is then learnt."""
    settings, (catalogue, sequences) = dataset.settings, dataset.read_filtered()
    rows, positions = training_targets(sequences, settings)
    groups, order = rows, np.arange(len(rows))
    if not settings.split_by_user:
        users = dataset.file_order("users", catalogue.users)[sequences.users[rows]]
        groups, order = 0 * rows, np.lexsort((users, sequences.times[positions]))
    parts = np.empty_like(rows)
    parts[order] = _parts(groups, settings.split_ratios)

    def until_last(chosen: np.ndarray) -> Histories:
        ends = sequences.starts.copy()
        np.maximum.at(ends, rows[chosen], positions[chosen] + 1)
        return sequences.until(ends)

    def queries(part: int) -> Queries:
        chosen = parts == part
        return _queries(sequences, rows[chosen], positions[chosen], settings.target_len)

    before_test = None
    if not settings.split_ratios[_VALID]:
        before_test = TrainingData(catalogue, until_last(parts == _TRAIN).compact())
        trained = parts[order] == _TRAIN
        parts[order[trained]] = _parts(groups[trained], _STAND_IN)
    valid, test = queries(_VALID), queries(_TEST)
    if not len(valid) or (settings.split_ratios[_TEST] and not len(test)):
        raise InputError(f"{len(rows):,} targets are too few to split as {settings.split_ratios}")
    log.info(f"validating on {len(valid):,} and testing on {len(test):,} of {len(rows):,} targets")
    everything = TrainingData(catalogue, sequences)
    return Split(catalogue, until_last(parts == _TRAIN), valid, test, everything, before_test)


def _parts(groups: np.ndarray, ratios: list[float]) -> np.ndarray:
    """Each target's part, for targets that are sorted by group and then by time.

    As in RecBole, held-out shares round down, but not to nothing while training can spare one.
    """
    totals = np.bincount(groups)
    exact = np.outer(np.array(ratios) / sum(ratios), totals)
    sizes = exact.astype(np.int64)
    for part in (_TEST, _VALID):
        can_spare = totals - sizes[_VALID] - sizes[_TEST] > 1
        sizes[part] += can_spare & (exact[part] > 0) & (exact[part] < 1)
    from_end = np.cumsum(totals)[groups] - np.arange(len(groups))
    held_out = from_end <= (sizes[_VALID] + sizes[_TEST])[groups]
    return np.asarray(held_out.astype(np.int64) + (from_end <= sizes[_TEST][groups]))


def _queries(sequences: Histories, rows: np.ndarray, positions: np.ndarray, k: int) -> Queries:
    """A query's later targets are the same user's next ones in the same part."""
    following = np.arange(len(rows))[:, None] + np.arange(k)
    inside = following.clip(max=len(rows) - 1)
    exists = (following == inside) & (rows[inside] == rows[:, None])
    return Queries(sequences[rows].until(positions), sequences.items[positions[inside]] * exists)
