"""A query's best items in a large catalogue, without scoring them all."""

import sys
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_ext.model.layers.matmul import dot_products

_POPULAR = 8192
_SAMPLE = 2048
_PROBES = 32


def can_index(device: torch.device) -> bool:
    """On macOS, faiss's OpenMP runtime can crash beside torch's, so faiss is not loaded."""
    return device.type == "cpu" and sys.platform != "darwin"


class Found(NamedTuple):
    items: Tensor  # [rows, count]
    logits: Tensor  # [rows, count]
    rest: Tensor  # [rows], an estimate of the log-sum-exp of every other item's logit


class ItemIndex:
    """Popular items are always scored. The others are in a faiss index of inner products."""

    def __init__(self, directions: Tensor, bias: Tensor, shares: Tensor) -> None:
        import faiss

        order = shares[1:].argsort(descending=True, stable=True) + 1
        table = torch.cat([directions, bias[:, None]], dim=1)
        self._popular, self._others = order[:_POPULAR], order[_POPULAR:]
        self._popular_rows, rows = table[self._popular], table[self._others]
        self._sample = rows[:: max(1, len(rows) // _SAMPLE)].clone()
        width, cells = rows.shape[1], int(len(rows) ** 0.5)
        self._index = faiss.IndexIVFFlat(
            faiss.IndexFlatIP(width), width, cells, faiss.METRIC_INNER_PRODUCT
        )
        self._index.cp.min_points_per_centroid, self._index.cp.max_points_per_centroid = 1, 64
        self._index.train(rows.numpy())
        self._index.add(rows.numpy())
        self._index.nprobe = _PROBES

    def search(self, queries: Tensor, count: int) -> Found:
        """[rows, d]"""
        queries = F.pad(queries, (0, 1), value=1)
        near, places = map(torch.from_numpy, self._index.search(queries.numpy(), count))
        near[places < 0] = -torch.inf
        logits = torch.cat([dot_products(queries, self._popular_rows), near], dim=1)
        items = torch.cat([self._popular.expand(len(queries), -1), self._others[places]], dim=1)
        best, chosen = logits.topk(count, dim=1)
        sampled = dot_products(queries, self._sample)
        sampled = sampled.masked_fill(sampled >= near[:, -1:], -torch.inf).logsumexp(dim=1)
        scale = torch.tensor(len(self._others) / len(self._sample)).log()
        rest = logits.scatter(1, chosen, -torch.inf).logsumexp(dim=1).logaddexp(sampled + scale)
        return Found(items.gather(1, chosen), best, rest)
