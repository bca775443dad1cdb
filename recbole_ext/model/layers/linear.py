"""Linear maps that are fast in bfloat16 on a CPU, for batches whose number of rows varies.

oneDNN compiles a kernel for each new shape, which takes longer than most of our products do.
With rows padded to one of a few sizes, it soon has every kernel that it needs.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_LEAST_STEP = 32


def matmul_dtype(tensor: Tensor) -> torch.dtype:
    """The precision in which autocast, if it is on, multiplies this tensor."""
    kind = tensor.device.type
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else tensor.dtype


def padded_size(count: int, like: Tensor) -> int:
    """One of eight sizes in each doubling; or `count`, where no kernel is compiled."""
    if not like.is_cpu or matmul_dtype(like) != torch.bfloat16:
        return count
    step = max(_LEAST_STEP, 1 << count.bit_length() >> 4)
    return -(-count // step) * step


def pad_rows(rows: Tensor) -> Tensor:
    """In the precision of a product, with rows of zeros up to `padded_size`. [rows, width]"""
    rows, room = rows.to(matmul_dtype(rows)), padded_size(len(rows), rows) - len(rows)
    return torch.cat([rows, rows.new_zeros(room, rows.shape[1])]) if room else rows


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `F.linear`."""
    count = inputs.shape[:-1].numel()
    if padded_size(count, inputs) == count:
        return F.linear(inputs, weight, bias)
    outputs = F.linear(pad_rows(inputs.reshape(count, inputs.shape[-1])), weight, bias)
    return outputs[:count].view(*inputs.shape[:-1], len(weight))


class Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)
