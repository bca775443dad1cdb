"""The catalogue's semantic IDs as flat arrays, so that a beam is one integer."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Children(NamedTuple):
    """The children of several nodes, in one flat list."""

    parents: Tensor  # [children], an index into the nodes that were expanded
    nodes: Tensor  # [children]
    counts: Tensor  # [nodes expanded]


class Level(NamedTuple):
    """The nodes at one depth, in the order of their paths."""

    paths: Tensor  # [nodes, depth + 1], the codes from the root down
    offsets: Tensor  # [parents + 1], where each parent's children start
    node_of_item: Tensor  # [items]
    sizes: Tensor  # [nodes], the items below each


class CodeTrie:
    """Built from the codes of every item but padding. On the last level, a node is an item."""

    def __init__(self, codes: Tensor) -> None:
        real = codes[1:].cpu().numpy()
        order = np.lexsort(real.T[::-1])
        paths = real[order]
        self.items = torch.from_numpy(order + 1).to(codes.device)  # [leaves]
        self.levels: list[Level] = []
        parents, opens = np.zeros(len(paths), dtype=np.int64), np.zeros(len(paths), dtype=bool)
        for depth in range(paths.shape[1]):
            opens |= np.diff(paths[:, depth], prepend=-1) != 0
            nodes = np.cumsum(opens) - 1
            node_of_item = np.zeros(len(codes), dtype=np.int64)
            node_of_item[order + 1] = nodes
            offsets = np.concatenate([[0], np.cumsum(np.bincount(parents[opens]))])
            arrays = paths[opens, : depth + 1], offsets, node_of_item, np.bincount(nodes)
            self.levels.append(Level(*(torch.from_numpy(a).to(codes.device) for a in arrays)))
            parents = nodes

    def expand(self, depth: int, nodes: Tensor) -> Children:
        """List what may follow each node of the level above `depth`. The root is node 0."""
        offsets = self.levels[depth].offsets
        first = offsets[nodes]
        counts = offsets[nodes + 1] - first
        parents = torch.repeat_interleave(counts)
        shifts = (first - (counts.cumsum(0) - counts)).index_select(0, parents)
        return Children(parents, torch.arange(len(parents), device=nodes.device) + shifts, counts)

    def find(self, codes: Tensor) -> Tensor:
        """The item that each ID spells, or 0 if there is none. [..., levels] -> [...]"""
        nodes, exists = torch.zeros_like(codes[..., 0]), (codes >= 0).all(dim=-1)
        radix = max(int(codes.max()), int(self.levels[-1].paths.max())) + 1
        for depth, level in enumerate(self.levels):
            keys = torch.repeat_interleave(level.offsets.diff()) * radix + level.paths[:, depth]
            wanted = nodes * radix + codes[..., depth]
            nodes = torch.searchsorted(keys, wanted).clamp(max=len(keys) - 1)
            exists &= keys[nodes] == wanted
        return self.items[nodes] * exists

    def totals(self, depth: int, values: Tensor) -> Tensor:
        """Sum a value of each item up to this level's nodes. [items] -> [nodes]"""
        level = self.levels[depth]
        return values.new_zeros(len(level.sizes)).index_add_(0, level.node_of_item[1:], values[1:])
