"""Cross-entropy over a catalogue, without ever holding every row's logits."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from recbole_ext.system.hardware import chunk_multiplier

_LOGITS_AT_ONCE = 1 << 22


class Bonus(NamedTuple):
    """Values added to a few logits of each row. A column that is listed twice gets both."""

    columns: Tensor  # [rows, few]
    values: Tensor  # [rows, few]


def softmax_loss(
    queries: Tensor,
    table: Tensor,
    targets: Tensor,
    bias: Tensor | None = None,
    bonus: Bonus | None = None,
) -> Tensor:
    """The summed cross-entropy of `queries @ table.T + bias + bonus`. [rows, d], [items, d]"""
    columns, values = bonus or (None, None)
    loss: Tensor = _ChunkedSoftmax.apply(queries, table, bias, values, columns, targets)
    return loss


def matmul_dtype(tensor: Tensor) -> torch.dtype:
    """The precision in which autocast, if it is on, multiplies this tensor."""
    kind = tensor.device.type
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else tensor.dtype


class _ChunkedSoftmax(torch.autograd.Function):
    """Takes each chunk's gradients in the forward pass, while its logits are still in the cache."""

    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        table: Tensor,
        bias: Tensor | None,
        values: Tensor | None,
        columns: Tensor | None,
        targets: Tensor,
    ) -> Tensor:
        dtype = matmul_dtype(table)
        d_queries, d_table = torch.empty_like(queries), torch.zeros_like(table)
        d_bias = torch.zeros_like(bias) if bias is not None and ctx.needs_input_grad[2] else None
        d_values = None if values is None else torch.empty_like(values)
        queries, table = queries.to(dtype), table.to(dtype)
        loss = torch.zeros((), device=table.device)
        size = max(64, _LOGITS_AT_ONCE * chunk_multiplier(table.device) // len(table))
        with torch.autocast(table.device.type, enabled=False):
            for start in range(0, len(queries), size):
                rows = slice(start, start + size)
                logits = queries[rows] @ table.T
                if bias is not None:
                    logits += bias.to(dtype)
                if values is not None and columns is not None:
                    logits.scatter_add_(1, columns[rows], values[rows].to(dtype))
                d_logits, target = logits.softmax(dim=1), targets[rows, None]
                chance = d_logits.gather(1, target)
                loss -= chance.float().clamp(min=1e-37).log().sum()
                d_logits.scatter_(1, target, chance - 1)
                d_queries[rows] = d_logits @ table
                d_table += d_logits.T @ queries[rows]
                if d_bias is not None:
                    d_bias += d_logits.sum(dim=0)
                if d_values is not None and columns is not None:
                    d_values[rows] = d_logits.gather(1, columns[rows])
        ctx.gradients = d_queries, d_table, d_bias, d_values
        return loss

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(None if grad is None else grad * scale for grad in ctx.gradients), None, None
