"""Training batches, made on demand from the flat arrays, as RecBole `Interaction`s."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from recbole.data.interaction import Interaction

from recbole_ext.data.blocks import index_type, positions_of
from recbole_ext.data.clock import AgeLevels
from recbole_ext.data.histories import Histories, spans
from recbole_ext.errors import InputError
from recbole_ext.settings.common import Settings, TrainingSettings

SELECTED = "selected"  # an optional event column: only the events that it marks are predicted

BEHAVIORS = "event_behaviors"  # [rows, window]
FUTURE = "future_items"  # the next k items, 0 where there is none: [rows, k] or [rows, window, k]
FUTURE_BEHAVIOR = "future_behaviors"  # [rows, k]
GAPS = "time_gaps"  # by date only, as `gap_buckets` gives them: [rows, window + 1]
GAP_BUCKETS = 80
AGES = "target_ages"  # by date only, in training: each target's `AgeLevels`
AGE_LEVELS = 16


def gap_buckets(gaps: np.ndarray) -> np.ndarray:
    """0 for no time at all, and one bucket for each power of two, so that no unit is assumed."""
    exponents = np.frexp(gaps.astype(np.float64))[1]
    return np.where(gaps > 0, (exponents + 16).clip(1, GAP_BUCKETS - 1), 0)


def _gaps(histories: Histories, window: int) -> np.ndarray:
    """The time before each event, and after the last one the time until the history's `at`."""
    times = histories.padded(histories.times, window + 1)
    at = histories.last_values("times") if histories.at is None else histories.at
    times[np.arange(len(times)), histories.lengths] = at
    return gap_buckets(np.diff(times, axis=1, prepend=times[:, :1]))


def interaction_of(histories: Histories, settings: Settings, **fields: np.ndarray) -> Interaction:
    """The histories' last events in RecBole's layout, padded on the right to the full window."""
    window = settings.MAX_ITEM_LIST_LENGTH
    recent = histories.last(window)
    if settings.split == "date":  # Under any other split, the time of a target is held out.
        fields[GAPS] = _gaps(recent, window)
    fields |= {
        settings.USER_ID_FIELD: recent.users,
        settings.ITEM_ID_FIELD + settings.LIST_SUFFIX: recent.padded(recent.items, window),
        settings.ITEM_LIST_LENGTH_FIELD: recent.lengths,
        BEHAVIORS: recent.padded(recent.behaviors, window),
    }
    return Interaction({name: torch.from_numpy(array).long() for name, array in fields.items()})


class Batches(ABC):
    """A training example is a target event with at least one event before it.

    The events may be shared between processes, so as little as possible is kept for each of them.
    """

    def __init__(
        self, train: Histories, settings: TrainingSettings, steps: int, last_only: bool = False
    ) -> None:
        self.train = train = train.compact()
        self.settings, self.steps = settings, steps
        self._selected = train.columns.get(SELECTED, np.broadcast_to(True, len(train.items)))
        # Each row of RecBole's pre-split layout is a history for its one last target.
        if last_only or settings.benchmark_filename:
            last = (np.searchsorted(self._target_positions, train.ends) - steps).clip(min=0)
            positions = self._target_positions[last[last < len(self._target_positions)]]
            is_own = self._owners(positions) == np.arange(len(positions))
            is_allowed = ~train.is_target
            is_allowed[positions[is_own]] = True
            self._selected = self._selected & is_allowed
        self._n_examples = int(np.count_nonzero(self._predictable(train.is_target)))
        if self._n_examples == 0:
            raise InputError("no training event has an earlier event to be predicted from")

    @property
    def examples(self) -> np.ndarray:
        """Their positions among the events."""
        return positions_of(self._predictable(self.train.is_target))

    @property
    def n_targets(self) -> int:
        """The examples in one epoch."""
        return self._n_examples

    @property
    def batch_size(self) -> int:
        """Unless it is set, small data gets small batches, so that an epoch has enough steps."""
        return int(
            self.settings.train_batch_size
            or np.clip(self.n_targets // 48, 32, self.settings.largest_batch)
        )

    def __len__(self) -> int:
        return -(-self.n_targets // self.batch_size)

    def epoch(self, rng: np.random.Generator) -> Iterator[Interaction]:
        """One pass over the examples, in random order."""
        return map(self.rows, self.draw(rng))

    def draw(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """For each batch of an epoch, what `rows` makes it from."""
        return (rows.astype(np.int64) for rows in np.array_split(self._shuffled(rng), len(self)))

    @abstractmethod
    def rows(self, indices: np.ndarray, /) -> Interaction: ...

    @abstractmethod
    def _shuffled(self, rng: np.random.Generator) -> np.ndarray:
        """All rows of an epoch, in random order."""

    def _predictable(self, mask: np.ndarray) -> np.ndarray:
        """Of the marked events, those that are selected and follow another."""
        mask = mask & self._selected
        mask[self.train.starts[self.train.lengths > 0]] = False
        return mask

    def _owners(self, positions: np.ndarray) -> np.ndarray:
        """The history that each of these events is in."""
        return np.searchsorted(self.train.ends, positions, side="right")

    @cached_property
    def _target_positions(self) -> np.ndarray:
        return positions_of(self.train.is_target)

    def _future(self, positions: np.ndarray) -> np.ndarray:
        """Where the user's next target events are, from each target on, or -1. -> [n, steps]"""
        if self.steps == 1:
            return positions[:, None]
        targets = self._target_positions
        first = np.searchsorted(targets, positions.astype(targets.dtype))
        index = first[:, None] + np.arange(self.steps)
        found = targets[index.clip(max=len(targets) - 1)]
        exists = (index < len(targets)) & (found < self.train.ends[self._owners(positions), None])
        return np.where(exists, found, -1)


class PrefixBatches(Batches):
    """One row for each example: the events before it, and the items that follow.

    `auxiliary_ratio` adds, for each example, that many events of other behaviors to predict.
    """

    def __init__(
        self,
        train: Histories,
        settings: TrainingSettings,
        steps: int,
        last_only: bool = False,
        auxiliary_ratio: float = 0,
    ) -> None:
        super().__init__(train, settings, steps, last_only)
        others = int(np.count_nonzero(self._predictable(~self.train.is_target)))
        self._n_auxiliary = min(others, int(auxiliary_ratio * self._n_examples))

    @property
    def n_targets(self) -> int:
        return self._n_examples + self._n_auxiliary

    def before(self, positions: np.ndarray) -> Histories:
        """Each of these events' histories."""
        return self.train[self._owners(positions)].until(positions)

    def _shuffled(self, rng: np.random.Generator) -> np.ndarray:
        others = positions_of(self._predictable(~self.train.is_target))
        auxiliary = rng.choice(others, self._n_auxiliary, replace=False)
        rng.shuffle(positions := np.concatenate([self.examples, auxiliary]))
        return positions

    def rows(self, positions: np.ndarray) -> Interaction:
        train = self.train
        future = np.where(train.is_target[positions, None], self._future(positions), -1)
        future[:, 0] = positions
        fields = {
            self.settings.ITEM_ID_FIELD: train.items[positions],
            FUTURE: train.items[future] * (future >= 0),
            FUTURE_BEHAVIOR: train.behaviors[future] * (future >= 0),
        }
        before = replace(self.before(positions), at=train.times[positions])
        return interaction_of(before, self.settings, **fields)


class WindowBatches(Batches):
    """One row for each window of events, with a target at every position, for causal models.

    A history longer than the window is cut into overlapping windows. Each example is in one of
    them, with at least `1 - STRIDE` of a window before it.
    """

    STRIDE = 0.75

    def __init__(self, train: Histories, settings: TrainingSettings, steps: int) -> None:
        super().__init__(train, settings, steps)
        train, window = self.train, settings.MAX_ITEM_LIST_LENGTH
        stride = max(1, int(window * self.STRIDE))
        inputs = (train.lengths - 1).clip(min=0)
        counts = 1 + -(-(inputs - window).clip(min=0) // stride)
        owners, back = spans(np.zeros_like(counts), counts)
        ends = train.starts[owners] + inputs[owners] - back * stride
        windows = train[owners].until(ends).last(window)
        at = train.times[ends.clip(max=len(train.times) - 1)]
        # The earliest window answers for all its positions, a later one for its last `stride`.
        scored_from = np.where(back == counts[owners] - 1, windows.starts, ends - stride)
        narrow = index_type(len(train.items))
        before = np.zeros(len(train.items) + 2, narrow)
        before[1:-1] = self._predictable(train.is_target)
        np.cumsum(before, dtype=narrow, out=before)
        kept = (windows.lengths > 0) & (before[ends + 1] > before[scored_from + 1])
        del before
        users, starts, ends, self._scored_from = (
            column[kept].astype(narrow)
            for column in (windows.users, windows.starts, ends, scored_from)
        )
        self._windows = Histories(train.columns, users, starts, ends, at[kept])
        self._ages = AgeLevels.of(train) if settings.split == "date" else None

    def __len__(self) -> int:
        return min(super().__len__(), len(self._windows))

    def _shuffled(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(len(self._windows)).astype(self._scored_from.dtype)

    def rows(self, indices: np.ndarray) -> Interaction:
        windows = self._windows[indices]
        rows, positions = replace(windows, starts=self._scored_from[indices]).events()
        scored = self.train.is_target[positions + 1] & self._selected[positions + 1]
        rows, positions = rows[scored], positions[scored]
        future = np.zeros((len(windows), self.settings.MAX_ITEM_LIST_LENGTH, self.steps), np.int64)
        found = self._future(positions + 1)
        future[rows, positions - windows.starts[rows]] = self.train.items[found] * (found >= 0)
        fields = {FUTURE: future}
        if self._ages is not None:
            targets = replace(windows, starts=windows.starts + 1, ends=windows.ends + 1)
            ages = self._ages.at(targets.padded(targets.times, future.shape[1]))
            fields[AGES] = ages * (np.arange(future.shape[1]) < targets.lengths[:, None])
        return interaction_of(windows, self.settings, **fields)
