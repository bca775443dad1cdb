"""Dropout that is several times faster on a CPU."""

import numpy as np
import torch
from torch import Tensor, nn

_LEVELS = 1 << 16


class Dropout(nn.Dropout):
    """torch draws a number for each element, on one thread. One raw draw here serves four."""

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or self.p == 0 or values.device.type != "cpu":
            return super().forward(values)
        bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(values.numel() // 4 + 1)
        dropped = min(round(self.p * _LEVELS), _LEVELS - 1)
        kept = (bits.view(np.uint16)[: values.numel()] >= dropped).view(np.uint8)
        mask = torch.from_numpy(kept).view(values.shape).to(values.dtype)
        return values * mask.mul_(_LEVELS / (_LEVELS - dropped))


def speed_up_dropout(model: nn.Module) -> None:
    """Put our dropout in the place of each of torch's."""
    for module in list(model.modules()):
        for name, child in module.named_children():
            if type(child) is nn.Dropout:
                setattr(module, name, Dropout(child.p))
