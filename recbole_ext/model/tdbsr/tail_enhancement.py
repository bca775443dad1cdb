"""TEEM (Eq. 1 and 2): a rare item borrows from the items around it."""

import torch
from torch import Tensor, nn

from recbole_ext.config.config import Config
from recbole_ext.model.products import look_up
from recbole_ext.model.tdbsr.events import Slots


class TailEnhancedEmbedding(nn.Module):
    """The item table. With `use_teem` off there are no tail items, and it is a plain one."""

    tail: Tensor  # [tail items]
    context: Tensor  # [tail items, d]

    def __init__(self, config: Config, n_items: int) -> None:
        super().__init__()
        self.alpha, self.beta = config["tail_alpha"], config["tail_beta"]
        self.reach, self.write_back = config["tail_reach"], config["tail_write_back"]
        self.weight = nn.Parameter(torch.randn(n_items, config["embedding_size"]) * 0.05)
        size = int(config["tail_share"] * (n_items - 1)) if config["use_teem"] else 0
        self.register_buffer("tail", torch.arange(1, size + 1))
        self.register_buffer("context", torch.zeros(size, config["embedding_size"]))

    @torch.no_grad()
    def choose_tail(self, counts: Tensor) -> None:
        """The rarest items by training counts. One that never occurs has no neighbors to use."""
        rarest = counts[1:].masked_fill(counts[1:] == 0, torch.inf).argsort(stable=True) + 1
        self.tail.copy_(rarest[: len(self.tail)].sort().values)
        self.context.copy_(self.weight[self.tail])

    def forward(self) -> Tensor:
        """Eq. 2. With write-back, the table already holds the blend. -> [items, d]"""
        if self.write_back or len(self.tail) == 0:
            return self.weight
        blend = self.weight.index_select(0, self.tail).lerp(self.context, self.beta)
        return self.weight.index_copy(0, self.tail, blend)

    @torch.no_grad()
    def update(self, items: Tensor) -> None:
        """Eq. 1, for the tail items in a training batch. [rows, length]"""
        if len(self.tail) == 0:
            return
        index = torch.searchsorted(self.tail, items).clamp(max=len(self.tail) - 1)
        found = Slots.where(self.tail[index] == items)
        offsets = torch.arange(2 * self.reach + 1, device=items.device)
        padded = nn.functional.pad(items, (self.reach, self.reach))
        around = padded[
            found.rows[:, None], found.columns[:, None] + offsets[offsets != self.reach]
        ]
        real = (around > 0).float()
        owners = Slots(found.take(index), found.columns, len(self.tail))
        totals = owners.sum((look_up(self.weight, around) * real[:, :, None]).sum(dim=1))
        counts = owners.sum(real.sum(dim=1))
        met = counts > 0
        self.context[met] = self.context[met].lerp(totals[met] / counts[met, None], self.alpha)
        if self.write_back:
            rows = self.tail[met]
            self.weight[rows] = self.weight[rows].lerp(self.context[met], self.beta)
