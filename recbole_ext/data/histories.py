"""Users' event sequences, as spans of flat arrays."""

from dataclasses import dataclass, replace

import numpy as np


def spans(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unroll spans into each element's span and its position. [n], [n] -> [total], [total]"""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) + (starts - (np.cumsum(lengths) - lengths))[owners]


@dataclass(frozen=True)
class Histories:
    """History `i` is the events from `starts[i]` up to `ends[i]`, oldest first.

    Histories may share and skip events, so a prefix or a subset costs no copy of them.
    """

    items: np.ndarray  # [events]
    behaviors: np.ndarray  # [events], numbered from 1
    is_target: np.ndarray  # [events], whether the event has the target behavior
    users: np.ndarray  # [histories], 0 if unknown
    starts: np.ndarray  # [histories]
    ends: np.ndarray  # [histories]

    @classmethod
    def from_lengths(
        cls,
        items: np.ndarray,
        behaviors: np.ndarray,
        is_target: np.ndarray,
        users: np.ndarray,
        lengths: np.ndarray,
    ) -> "Histories":
        ends = np.cumsum(lengths, dtype=np.int64)
        return cls(items, behaviors, is_target, users, ends - lengths, ends)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: np.ndarray | slice) -> "Histories":
        return replace(self, users=self.users[rows], starts=self.starts[rows], ends=self.ends[rows])

    @property
    def lengths(self) -> np.ndarray:
        return np.asarray(self.ends - self.starts)

    def events(self) -> tuple[np.ndarray, np.ndarray]:
        """The history and the position of every event in these histories."""
        return spans(self.starts, self.lengths)

    def target_events(self) -> tuple[np.ndarray, np.ndarray]:
        """As `events`, for those with the target behavior."""
        rows, positions = self.events()
        chosen = self.is_target[positions]
        return rows[chosen], positions[chosen]

    def item_counts(self, n_items: int) -> np.ndarray:
        return np.bincount(self.items[self.events()[1]], minlength=n_items)

    def targets_only(self) -> "Histories":
        return self.gather(*self.target_events())

    def until(self, ends: np.ndarray) -> "Histories":
        return replace(self, ends=ends)

    def last(self, count: int) -> "Histories":
        return replace(self, starts=np.maximum(self.starts, self.ends - count))

    def gather(self, rows: np.ndarray, positions: np.ndarray) -> "Histories":
        """The same users with only these events, which come sorted by row."""
        return Histories.from_lengths(
            self.items[positions],
            self.behaviors[positions],
            self.is_target[positions],
            self.users,
            np.bincount(rows, minlength=len(self)),
        )

    def appended(self, items: np.ndarray) -> "Histories":
        """Each history with one more target event, for models that ignore behaviors."""
        own = self.gather(*self.events())
        return Histories.from_lengths(
            np.insert(own.items, own.ends, items),
            np.insert(own.behaviors, own.ends, 0),
            np.insert(own.is_target, own.ends, True),
            own.users,
            own.lengths + 1,
        )

    def padded(self, values: np.ndarray, width: int) -> np.ndarray:
        """Each history's `values`, padded on the right. [events] -> [histories, width]"""
        rows, positions = self.events()
        table = np.zeros((len(self), width, *values.shape[1:]), dtype=np.int64)
        table[rows, positions - self.starts[rows]] = values[positions]
        return table
