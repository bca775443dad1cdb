"""A batch's events, aligned so that the latest is in the last slot."""

from typing import NamedTuple

import torch
from torch import Tensor


class Slots(NamedTuple):
    """Some of the cells of a [rows, length] grid, sorted by row. Only these are computed."""

    rows: Tensor  # [cells]
    columns: Tensor  # [cells]
    n_rows: int

    @classmethod
    def where(cls, chosen: Tensor) -> "Slots":
        rows, columns = chosen.nonzero(as_tuple=True)
        return cls(rows, columns, len(chosen))

    def take(self, grid: Tensor) -> Tensor:
        """[rows, length, ...] -> [cells, ...]"""
        return grid.flatten(0, 1).index_select(0, self.rows * grid.shape[1] + self.columns)

    def sum(self, values: Tensor) -> Tensor:
        """Each row's total. [cells, ...] -> [rows, ...]"""
        return values.new_zeros(self.n_rows, *values.shape[1:]).index_add(0, self.rows, values)

    def counts(self) -> Tensor:
        return torch.bincount(self.rows, minlength=self.n_rows)


def right_aligned(values: Tensor, lengths: Tensor) -> Tensor:
    """Move each row's padding from its end to its start. [rows, length]"""
    source = (
        torch.arange(values.shape[1], device=values.device) - (values.shape[1] - lengths)[:, None]
    )
    return values.gather(1, source.clamp(min=0)) * (source >= 0)
