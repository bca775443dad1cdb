"""Cross-entropy over a catalogue, without ever holding every row's logits."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from recbole_ext.model.layers.linear import pad_rows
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
        n_items = len(table)
        d_queries, d_table = torch.empty_like(queries), torch.zeros_like(table)
        d_bias = torch.zeros_like(bias) if bias is not None and ctx.needs_input_grad[2] else None
        d_values = None if values is None else torch.empty_like(values)
        table = pad_rows(table)
        offsets = table.new_full((len(table),), -torch.inf)
        offsets[:n_items] = 0 if bias is None else bias
        queries, loss = queries.to(table.dtype), torch.zeros((), device=table.device)
        size = max(64, _LOGITS_AT_ONCE * chunk_multiplier(table.device) // len(table))
        with torch.autocast(table.device.type, enabled=False):
            for start in range(0, len(queries), size):
                rows = slice(start, start + size)
                chunk, target = pad_rows(queries[rows]), targets[rows]
                logits = (chunk @ table.T).add_(offsets)
                # A scatter in bfloat16 would copy all logits to float32 and back.
                firsts = torch.arange(len(target), device=table.device) * len(table)
                if values is not None and columns is not None:
                    cells = (firsts[:, None] + columns[rows]).flatten()
                    logits.view(-1).index_add_(0, cells, values[rows].flatten().to(table.dtype))
                d_logits = logits.softmax(dim=1)
                chance = d_logits.view(-1)[firsts + target]
                loss -= chance.float().clamp(min=1e-37).log().sum()
                d_logits.view(-1)[firsts + target] = chance - 1
                d_queries[rows] = (d_logits @ table)[: len(target)]
                d_table += (d_logits.T @ chunk)[:n_items]
                if d_bias is not None:
                    d_bias += d_logits[: len(target)].sum(dim=0)[:n_items]
                if d_values is not None and columns is not None:
                    d_values[rows] = d_logits.gather(1, columns[rows])
        ctx.gradients = d_queries, d_table, d_bias, d_values
        return loss

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(None if grad is None else grad * scale for grad in ctx.gradients), None, None
