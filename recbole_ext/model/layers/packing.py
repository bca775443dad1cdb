"""Short sequences laid end to end in full rows, so that attention spends little on padding."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recbole_ext.data.histories import spans


class Packing(NamedTuple):
    owners: Tensor  # [bins, width]: the sequence in each slot, -1 in an empty one
    positions: Tensor  # [bins, width]: the slot's position within its sequence
    last: Tensor  # [sequences]: the flat slot of each sequence's last element

    def take(self, padded: Tensor) -> Tensor:
        """Lay padded rows out in the slots, with 0 in empty ones. [sequences, window, ...]"""
        values = padded[self.owners, self.positions]
        values[self.owners < 0] = 0
        return values

    def mask(self, causal: bool) -> Tensor:
        """Add this to attention logits to keep sequences apart. -> [bins, 1, width, width]"""
        visible = self.owners[:, :, None] == self.owners[:, None, :]
        return torch.where(visible.tril() if causal else visible, 0.0, -1e9)[:, None]


def pack(lengths: Tensor) -> Packing:
    """Each bin takes the longest sequence left, and then the shortest ones while they fit."""
    sizes = lengths.cpu().numpy()
    order = np.argsort(sizes, kind="stable")
    ordered, width = sizes[order].tolist(), int(sizes.max())
    slots = [0] * len(ordered)
    short, long, bins = 0, len(ordered) - 1, 0
    while short <= long:
        slots[long], used = bins * width, ordered[long]
        while short < long and used + ordered[short] <= width:
            slots[short], used = bins * width + used, used + ordered[short]
            short += 1
        long, bins = long - 1, bins + 1
    first = np.empty_like(order)
    first[order] = slots
    sequences, filled = spans(first, sizes)
    owners, positions = np.full(bins * width, -1), np.zeros(bins * width, dtype=np.int64)
    owners[filled], positions[filled] = sequences, filled - first[sequences]
    arrays = owners.reshape(bins, width), positions.reshape(bins, width), first + sizes - 1
    return Packing(*(torch.from_numpy(array).to(lengths.device) for array in arrays))
