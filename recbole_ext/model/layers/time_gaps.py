"""Embeddings of the time between events, and of the time until the list is shown."""

import numpy as np
import torch
from torch import Tensor, nn

from recbole_ext.data.batches import AGE_LEVELS, GAP_BUCKETS, gap_buckets
from recbole_ext.data.histories import Histories
from recbole_ext.model.layers.matmul import look_up

_LEAST_SHARE = 0.001


class TimeGaps(nn.Module):
    """With the wait, one network tells the same basket from the next click, and from next week.

    It is also told how long before the end of training a target came, so that what sold in an old
    week is not taken for what sells now. In use, every target has the age of the newest.
    """

    nearest: Tensor  # [buckets]: for each, the nearest one that is common in training

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gaps = nn.Parameter(torch.zeros(GAP_BUCKETS, width))
        self.waits = nn.Parameter(torch.zeros(GAP_BUCKETS, width))
        self.ages = nn.Parameter(torch.zeros(AGE_LEVELS, width))
        self.newness = nn.Parameter(torch.zeros(width))  # what neighboring ages share
        self.register_buffer("nearest", torch.arange(GAP_BUCKETS))

    def prepare(self, train: Histories) -> None:
        rows, positions = train.events()
        counts = np.bincount(gap_buckets(np.diff(train.times[positions])[np.diff(rows) == 0]))
        if len(common := np.flatnonzero(counts > _LEAST_SHARE * counts.sum())):
            distances = np.abs(np.arange(GAP_BUCKETS)[:, None] - common)
            self.nearest.copy_(torch.from_numpy(common[distances.argmin(axis=1)]))

    def before(self, buckets: Tensor) -> Tensor:
        """To add to each event's input. [...] -> [..., width]"""
        return look_up(self.gaps, self.nearest[buckets] * (buckets > 0))

    def until_target(self, waits: Tensor, ages: Tensor) -> Tensor:
        """To add to a state, which is larger than an input. [...] -> [..., width]"""
        of_age = look_up(self.ages, ages) + (1 - ages / AGE_LEVELS)[..., None] * self.newness
        return 8 * (look_up(self.waits, self.nearest[waits]) + of_age)
