"""Joint beam search over the next k items, each conditioned on those before it."""

from collections.abc import Callable

import numpy as np
import torch

from recbole_ext.data.histories import Histories
from recbole_ext.model.lists import Chains, ItemFilter, RankedLists

NextItems = Callable[[int, Histories, ItemFilter], RankedLists]


def search_chains(
    next_items: NextItems,
    histories: Histories,
    steps: int,
    width: int,
    item_filter: ItemFilter,
    no_repeat: bool,
    rows_at_once: int,
) -> Chains:
    """At a step, `next_items` gives each history's `width` best items and log-probabilities."""
    size = len(histories)
    chains = Chains(torch.zeros(size, 1, 0, dtype=torch.long), torch.zeros(size, 1))
    for step in range(steps):
        beams, open_to = chains.scores.shape[1], item_filter.for_beams(chains.items, no_repeat)
        parts = [
            next_items(step, histories[rows.numpy()], open_to.take(rows))
            for rows in torch.arange(len(histories)).split(rows_at_once)
        ]
        items, scores = (
            torch.cat(column).view(size, beams, width) for column in zip(*parts, strict=True)
        )
        totals, best = (chains.scores[:, :, None] + scores).flatten(1).topk(width, dim=1)
        parents, items = best // width, items.flatten(1).gather(1, best)
        earlier = chains.items.take_along_dim(parents[:, :, None], dim=1)
        chains = Chains(torch.cat([earlier, items[:, :, None]], dim=2), totals)
        if step < steps - 1:
            rows = np.arange(size)[:, None] * beams + parents.numpy()
            histories = histories[rows.ravel()].appended(items.flatten().numpy())
    return chains.best(width)
