"""The items that one training step scores: all of a small catalogue, a sample of a large one."""

from typing import NamedTuple

import torch
from torch import Tensor


class Candidates(NamedTuple):
    items: Tensor  # [n], ascending from the padding item
    log_chance: Tensor  # [n], of being among them in a step like this one

    def places(self, items: Tensor) -> Tensor:
        return torch.searchsorted(self.items, items.contiguous())

    def bias(self) -> Tensor:
        """The log-Q correction, under which the sample's softmax estimates the catalogue's."""
        return torch.where(self.items == 0, -torch.inf, -self.log_chance)

    def certain(self, places: Tensor) -> Tensor:
        """What undoes `bias` for a row's own history, which is always drawn. [rows, window]"""
        ordered, order = places.sort(dim=1)
        distinct = ordered.diff(dim=1, prepend=torch.zeros_like(ordered[:, :1])) > 0
        values = self.log_chance[ordered] * distinct
        return values.scatter(1, order, values)


def draw_candidates(needed: Tensor, shares: Tensor, negatives: int) -> Candidates:
    """The batch's own items, which come by their `shares` of all events, and uniform draws."""
    n_items, device = len(shares), shares.device
    if n_items <= 2 * negatives:
        return Candidates(torch.arange(n_items, device=device), torch.zeros_like(shares))
    drawn = torch.randint(1, n_items, (negatives,), device=device)
    items = torch.cat([needed.new_zeros(1), needed, drawn]).unique()
    expected = shares[items] * len(needed) + negatives / n_items
    return Candidates(items, log_chance(expected))


def log_chance(expected: Tensor) -> Tensor:
    """Of being drawn at least once, from the expected number of times."""
    return (-torch.expm1(-expected)).log().float()
