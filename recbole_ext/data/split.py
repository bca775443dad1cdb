"""Leave-k-out: the last k target events are for test, the k before them for validation."""

import hashlib
import logging
from dataclasses import dataclass

import numpy as np

from recbole_ext.config.intervals import within
from recbole_ext.data.histories import Histories
from recbole_ext.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HeldOut:
    """Histories, and the k items that followed each."""

    histories: Histories
    targets: np.ndarray  # [histories, k]

    def __len__(self) -> int:
        return len(self.targets)

    def sample(self, size: int) -> "HeldOut":
        """At most `size` users, the same ones for every model and seed."""
        rows = np.sort(np.random.default_rng(0).permutation(len(self))[:size])
        return HeldOut(self.histories[rows], self.targets[rows])


@dataclass(frozen=True)
class Split:
    train: Histories
    valid: HeldOut
    test: HeldOut

    def digest(self, item_ids: list[str]) -> str:
        """A hash that two runs share only if they had the same catalogue, histories and targets."""
        digest = hashlib.sha256("\0".join(item_ids).encode())
        arrays = [self.valid.targets, self.test.targets]
        for histories in (self.train, self.valid.histories, self.test.histories):
            _, positions = histories.events()
            arrays += [histories.lengths, histories.items[positions]]
            arrays += [histories.behaviors[positions], histories.is_target[positions]]
        for array in arrays:
            digest.update(array.astype("<i4").tobytes())
        return digest.hexdigest()[:16]


def leave_k_out(
    sequences: Histories, k: int, target_counts: str | None = None, *, hide_items: bool = False
) -> Split:
    """Split each user who has 3k + 1 target events, and a count of them within `target_counts`.

    `hide_items` deletes a user's other events on the held-out items, as some papers do.
    """
    counts = np.bincount(sequences.target_events()[0], minlength=len(sequences))
    kept, rule = counts >= 3 * k + 1, f"{3 * k + 1} or more target events (target_len={k})"
    if target_counts:
        kept &= within(counts, target_counts)
        rule += f", and a count of them in {target_counts} (user_target_num_interval)"
    if not kept.any():
        raise InputError(f"none of the {len(kept):,} users has {rule}; the most is {counts.max()}")
    log.info(f"dropped {(~kept).sum():,} of {len(kept):,} users, who do not have {rule}")
    sequences = sequences[kept]
    if hide_items:
        sequences = _without_other_events_on(sequences, _last_targets(sequences, 2 * k))
    held_out = _last_targets(sequences, 2 * k)
    valid, test = (
        HeldOut(sequences.until(positions[:, 0]), sequences.items[positions])
        for positions in (held_out[:, :k], held_out[:, k:])
    )
    return Split(valid.histories, valid, test)


def _last_targets(sequences: Histories, count: int) -> np.ndarray:
    """The positions of each user's last target events. -> [users, count]"""
    targets = np.flatnonzero(sequences.is_target)
    return np.asarray(
        targets[np.searchsorted(targets, sequences.ends)[:, None] + np.arange(-count, 0)]
    )


def _without_other_events_on(sequences: Histories, held_out: np.ndarray) -> Histories:
    rows, positions = sequences.events()
    same_item = (sequences.items[held_out][rows] == sequences.items[positions, None]).any(axis=1)
    kept = ~same_item | sequences.is_target[positions]
    return sequences.gather(rows[kept], positions[kept])
