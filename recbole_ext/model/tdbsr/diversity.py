"""IDEM (Eq. 15 and 16): what the events off the trend point to."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from recbole_ext.model.layers.linear import Linear, matmul_dtype
from recbole_ext.model.tdbsr.events import Slots
from recbole_ext.system.hardware import chunk_multiplier

_SCORES_AT_ONCE = 1 << 23


def diversity_features(width: int) -> nn.Module:
    """Eq. 15. Its output is never negative."""
    return nn.Sequential(Linear(width, width), nn.ReLU(), Linear(width, width), nn.ReLU())


def max_features(features: Tensor, slots: Slots) -> Tensor:
    """Each feature's maximum over a row's events, zero with none. [cells, 2d] -> [rows, 2d]"""
    index = slots.rows[:, None].expand_as(features)
    return features.new_zeros(slots.n_rows, features.shape[1]).scatter_reduce(
        0, index, features, "amax"
    )


def max_scores(features: Tensor, table: Tensor, slots: Slots) -> Tensor:
    """Eq. 16: each item's best score over a row's events, zero with none. -> [rows, items]"""
    scores: Tensor = _MaxScores.apply(features, table, slots.counts())
    return scores


def _chunks(counts: Tensor, n_items: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Rows with about as many events each, and those events; the last fills a shorter row."""
    sizes, order = counts.sort(descending=True, stable=True)
    starts, done, rows_with_events = counts.cumsum(0) - counts, 0, int((counts > 0).sum())
    events_at_once = _SCORES_AT_ONCE * chunk_multiplier(counts.device) // n_items
    while done < rows_with_events:
        most = int(sizes[done])
        end = min(rows_with_events, done + max(1, events_at_once // most))
        rows, done = order[done:end], end
        steps = torch.arange(most, device=counts.device).minimum(counts[rows, None] - 1)
        yield rows, starts[rows, None] + steps


class _MaxScores(torch.autograd.Function):
    """Never holds [rows, events, items]: the backward pass finds the best events again."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, table: Tensor, counts: Tensor) -> Tensor:
        ctx.dtypes, dtype = (features.dtype, table.dtype), matmul_dtype(table)
        features, table = features.to(dtype), table.to(dtype)
        best = table.new_zeros(len(counts), len(table))
        for rows, events in _chunks(counts, len(table)):
            best.index_copy_(0, rows, (features[events] @ table.T).amax(dim=1))
        ctx.save_for_backward(features, table, counts, best)
        return best

    @staticmethod
    def backward(ctx: Any, d_best: Tensor) -> tuple[Tensor, Tensor, None]:
        features, table, counts, best = ctx.saved_tensors
        d_features = torch.zeros_like(features, dtype=ctx.dtypes[0])
        d_table = torch.zeros_like(table, dtype=ctx.dtypes[1])
        for rows, events in _chunks(counts, len(table)):
            chunk = features[events]
            winners = (chunk @ table.T).eq_(best.index_select(0, rows)[:, None])
            shares = d_best.index_select(0, rows) / winners.sum(dim=1).clamp_(min=1)
            d_scores = winners.mul_(shares[:, None]).flatten(0, 1)
            d_features.index_add_(0, events.flatten(), (d_scores @ table).to(d_features.dtype))
            d_table += d_scores.T @ chunk.flatten(0, 1)
        return d_features, d_table, None
