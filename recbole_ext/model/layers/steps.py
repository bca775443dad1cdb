"""Turn a history's state into one query for each future step."""

import torch
from torch import Tensor, nn

from recbole_ext.model.layers.gelu import GELU
from recbole_ext.model.layers.linear import Linear


class StepShift(nn.Module):
    """Turns a history's state into "the item j steps ahead", for each j."""

    def __init__(self, steps: int, width: int, scale: float = 1) -> None:
        super().__init__()
        self.steps = nn.Parameter(torch.randn(steps, width) * scale)
        self.shift = nn.Sequential(Linear(width, width), GELU(), Linear(width, width))

    def forward(self, states: Tensor, steps: Tensor) -> Tensor:
        """[rows, width], [rows] -> [rows, width]"""
        return states + self.shift(states + self.steps.index_select(0, steps))
