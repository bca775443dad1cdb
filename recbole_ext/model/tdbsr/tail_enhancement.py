"""TEEM (Eq. 1 and 2): a rare item borrows from the items around it."""

import torch
from torch import Tensor, nn

from recbole_ext.model.layers.item_table import ItemTable
from recbole_ext.model.layers.matmul import look_up
from recbole_ext.model.tdbsr.events import Slots
from recbole_ext.model.tdbsr.settings import TDBSRSettings


class TailEnhancedEmbedding(ItemTable):
    """The item table. With `use_teem` off there are no tail items, and it is a plain one."""

    tail: Tensor  # [tail items]
    context: Tensor  # [tail items, d]

    def __init__(self, settings: TDBSRSettings, n_items: int) -> None:
        # Without tied outputs a step costs by the catalogue anyway, as the paper has it.
        super().__init__(torch.randn(n_items, settings.embedding_size) * 0.05, settings.tie_outputs)
        self.alpha, self.beta = settings.tail_alpha, settings.tail_beta
        self.reach, self.write_back = settings.tail_reach, settings.tail_write_back
        size = int(settings.tail_share * (n_items - 1)) if settings.use_teem else 0
        self.register_buffer("tail", torch.arange(1, size + 1))
        self.register_buffer("context", torch.zeros(size, settings.embedding_size))

    @torch.no_grad()
    def choose_tail(self, counts: Tensor) -> None:
        """The rarest items by training counts. One that never occurs has no neighbors to use."""
        rarest = counts[1:].masked_fill(counts[1:] == 0, torch.inf).argsort(stable=True) + 1
        self.tail.copy_(rarest[: len(self.tail)].sort().values)
        self.context.copy_(self.weight[self.tail])

    def forward(self, items: Tensor) -> Tensor:
        """Eq. 2. With write-back, the table already holds the blend. [n] -> [n, d]"""
        vectors = super().forward(items)
        if self.write_back or len(self.tail) == 0:
            return vectors
        places, is_tail = self._find(items)
        rows = is_tail.nonzero()[:, 0]
        blend = vectors.index_select(0, rows).lerp(self.context[places[rows]], self.beta)
        return vectors.index_copy(0, rows, blend)

    @torch.no_grad()
    def update(self, items: Tensor) -> None:
        """Eq. 1, for the tail items in a training batch. [rows, length]"""
        if len(self.tail) == 0:
            return
        places, is_tail = self._find(items)
        found = Slots.where(is_tail)
        offsets = torch.arange(2 * self.reach + 1, device=items.device)
        padded = nn.functional.pad(items, (self.reach, self.reach))
        around = padded[
            found.rows[:, None], found.columns[:, None] + offsets[offsets != self.reach]
        ]
        real = (around > 0).float()
        places, owners = found.take(places).unique(return_inverse=True)
        by_item = Slots(owners, found.columns, len(places), found.length)
        totals = by_item.sum((look_up(self.weight, around) * real[:, :, None]).sum(dim=1))
        counts = by_item.sum(real.sum(dim=1))
        met, means = places[counts > 0], (totals / counts[:, None])[counts > 0]
        self.context[met] = self.context[met].lerp(means, self.alpha)
        if self.write_back:
            rows = self.tail[met]
            self.weight[rows] = self.weight[rows].lerp(self.context[met], self.beta)

    def _find(self, items: Tensor) -> tuple[Tensor, Tensor]:
        """Each item's place in the tail, and whether it has one."""
        places = torch.searchsorted(self.tail, items.contiguous()).clamp(max=len(self.tail) - 1)
        return places, self.tail[places] == items
