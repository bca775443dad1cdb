"""Cross-entropy over the catalogue, estimated from negatives that a whole batch shares."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recbole_ext.data.histories import Histories
from recbole_ext.model.layers.negatives import Candidates, log_chance
from recbole_ext.model.layers.softmax import Bonus, softmax_loss

Embed = Callable[[Tensor], Tensor]  # items -> their vectors


class SampledSoftmax(nn.Module):
    """Draws half by popularity and half uniformly, and corrects each logit for its chance (log-Q).

    The batch's other targets are no negatives: in one pass they include the user's own next items.
    """

    bounds: Tensor  # [items], the cumulative chances of one draw

    def __init__(self, n_items: int, negatives: int | None) -> None:
        super().__init__()
        self.n_items = n_items
        self.negatives = negatives if negatives and 2 * negatives < n_items else 0
        if self.negatives:
            self.register_buffer("bounds", torch.linspace(0, 1, n_items, dtype=torch.float64))

    def prepare(self, train: Histories) -> None:
        if self.negatives:
            sold = torch.from_numpy(train.targets_only().item_counts(self.n_items)).double()
            weights = F.pad(sold[1:] + sold.mean(), (1, 0))
            self.bounds.copy_(weights.cumsum(0) / weights.sum())

    def draw(self, device: torch.device) -> Candidates:
        """Every item, unless the catalogue is large enough to sample."""
        if not self.negatives:
            items = torch.arange(self.n_items, device=device)
            return Candidates(items, torch.zeros(self.n_items, device=device))
        points = torch.rand(self.negatives, dtype=torch.float64, device=device)
        drawn = torch.searchsorted(self.bounds, points).clamp(1, self.n_items - 1).unique()
        expected = self.negatives * (self.bounds[drawn] - self.bounds[drawn - 1])
        return Candidates(F.pad(drawn, (1, 0)), F.pad(log_chance(expected), (1, 0)))

    def forward(self, queries: Tensor, targets: Tensor, embed: Embed) -> Tensor:
        """The mean loss of logits `queries @ embed(items).T`. [rows, d], [rows]"""
        drawn = self.draw(queries.device)
        if not self.negatives:  # As in RecBole, padding then counts as an item.
            return softmax_loss(queries, embed(drawn.items), targets) / len(targets)
        vectors = embed(torch.cat([drawn.items[1:], targets]))
        table, own = vectors.split([len(drawn.items) - 1, len(targets)])
        # Column 0 holds each row's own target, which is then struck from the negatives.
        first = torch.zeros_like(targets)
        places = drawn.places(targets).clamp(max=len(table))
        struck = torch.where(drawn.items[places] == targets, -torch.inf, 0)
        bonus = Bonus(
            torch.stack([first, places], 1), torch.stack([(queries * own).sum(dim=1), struck], 1)
        )
        table = F.pad(table, (0, 0, 1, 0))
        return softmax_loss(queries, table, first, -drawn.log_chance, bonus) / len(targets)


def uniform_negatives(targets: Tensor, n_items: int) -> Tensor:
    """For each target, any other item, as RecBole draws for sequential models."""
    offsets = torch.randint_like(targets, max(1, n_items - 2))
    return (targets + offsets) % (n_items - 1) + 1
