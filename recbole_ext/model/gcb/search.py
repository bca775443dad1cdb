"""Beam search down the trie, with the beams of all histories in one flat list."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from recbole_ext.items.trie import Children, CodeTrie
from recbole_ext.model.lists import ItemFilter, by_row


class Beams(NamedTuple):
    """Sorted by row, and within a row by node."""

    rows: Tensor  # [beams], the history that each belongs to
    nodes: Tensor  # [beams]
    scores: Tensor  # [beams]

    def take(self, index: Tensor) -> "Beams":
        return Beams(*(column.index_select(0, index) for column in self))


Scorer = Callable[[int, Beams, Children], Tensor]


def search(
    trie: CodeTrie, n_rows: int, score: Scorer, width: int, item_filter: ItemFilter
) -> tuple[Tensor, Tensor]:
    """The items that the beams reach, and their log-probabilities. -> 2 x [rows, width or fewer]

    `score(depth, beams, children)` is each child's log-probability given its parent. A node with
    no wanted item below it takes no beam, so lists are full whatever the filter.
    """
    rows = torch.arange(n_rows, device=trie.items.device)
    beams = Beams(rows, torch.zeros_like(rows), torch.zeros(n_rows, device=rows.device))
    barred = barred_pairs(item_filter, len(trie.items) + 1)
    for depth in range(len(trie.levels)):
        children = trie.expand(depth, beams.nodes)
        scores = beams.scores.index_select(0, children.parents) + score(depth, beams, children)
        beams = Beams(beams.rows.index_select(0, children.parents), children.nodes, scores)
        close_dead_ends(beams, trie, depth, item_filter.allowed, barred)
        beams = beams.take(best_in_each_row(beams.rows, beams.scores, n_rows, width))
    items, _ = by_row(beams.rows, trie.items[beams.nodes], n_rows, 0)
    return items, by_row(beams.rows, beams.scores, n_rows, -torch.inf)[0]


def best_in_each_row(rows: Tensor, scores: Tensor, n_rows: int, width: int) -> Tensor:
    """The ascending indices of each row's `width` best finite scores."""
    table, starts = by_row(rows, scores, n_rows, -torch.inf)
    best = table.topk(min(width, table.shape[1]), dim=1, sorted=False).indices.sort(dim=1).values
    return (starts[:, None] + best)[table.gather(1, best) != -torch.inf]


def barred_pairs(item_filter: ItemFilter, n_items: int) -> tuple[Tensor, Tensor]:
    """The distinct rows and items that the filter bars beyond what `allowed` does."""
    pairs = (item_filter.rows * n_items + item_filter.items).unique()
    if item_filter.allowed is not None:
        pairs = pairs[item_filter.allowed[pairs % n_items]]
    return pairs // n_items, pairs % n_items


def close_dead_ends(
    beams: Beams, trie: CodeTrie, depth: int, allowed: Tensor | None, barred: tuple[Tensor, Tensor]
) -> None:
    """Set to -inf, in place, the score of each beam with no wanted item below it."""
    level, (rows, items) = trie.levels[depth], barred
    sizes, n_nodes = level.sizes, len(level.sizes)
    if allowed is not None:
        sizes = trie.totals(depth, allowed.long())
        beams.scores.masked_fill_(sizes[beams.nodes] == 0, -torch.inf)
    keys, counts = (rows * n_nodes + level.node_of_item[items]).unique(return_counts=True)
    exhausted = keys[counts == sizes[keys % n_nodes]]
    if len(exhausted) and len(beams.rows):
        beam_keys = beams.rows * n_nodes + beams.nodes
        found = torch.searchsorted(beam_keys, exhausted).clamp(max=len(beam_keys) - 1)
        beams.scores[found[beam_keys[found] == exhausted]] = -torch.inf
