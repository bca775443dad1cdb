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


def draw_candidates(needed: Tensor, counts: Tensor, negatives: int) -> Candidates:
    """The batch's own items, which come by popularity, and `negatives` uniform draws."""
    n_items, device = len(counts), counts.device
    if n_items <= 2 * negatives:
        return Candidates(torch.arange(n_items, device=device), torch.zeros_like(counts))
    drawn = torch.randint(1, n_items, (negatives,), device=device)
    items = torch.cat([needed.new_zeros(1), needed, drawn]).unique()
    expected = counts[items] * (len(needed) / counts.sum()) + negatives / n_items
    return Candidates(items, (-torch.expm1(-expected)).log())
