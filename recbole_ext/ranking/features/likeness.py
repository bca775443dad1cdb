"""How like a candidate is to the history's items, by item vector and by the model's embedding."""

import torch
from torch import Tensor

from recbole_ext.model.layers.matmul import look_up
from recbole_ext.ranking.features.base import COMPARED, Evidence, Feature, Request

_ROWS_AT_ONCE = 8  # Their candidates' vectors then stay in the processor's cache.


class Likeness(Feature):
    """Its first value is the cosine to the nearest item, summed over the kinds of vector."""

    def read(self, request: Request) -> Evidence:
        latest = request.latest
        real = (latest > 0)[:, None, :, None]
        # The last item alone, and a mean over all of them that favors the latest.
        weights = (
            torch.stack([torch.arange(COMPARED) == 0, 0.8 ** torch.arange(COMPARED)], 1) * real
        )
        weights = weights / weights.sum(dim=2, keepdim=True).clamp(min=1e-6)

        def describe(items: Tensor) -> Tensor:
            known = items * (items < request.n_items)
            kinds = [_cosines(*embed(torch.cat([known, latest], 1))) for embed in request.embedders]
            cosines = torch.stack(kinds, dim=1) * (known > 0)[:, None, :, None]
            nearest = cosines.masked_fill(~real.mT, -1).amax(dim=3).mT
            means = (cosines @ weights).transpose(1, 2).flatten(2)
            return torch.cat([nearest.sum(dim=2, keepdim=True), nearest, means], dim=2)

        return Evidence(describe)


def _cosines(table: Tensor, index: Tensor) -> Tensor:
    """Between the candidates and the history. -> [rows, candidates, COMPARED]"""
    parts = []
    for rows in index.split(_ROWS_AT_ONCE if table.is_cpu else len(index)):
        vectors = look_up(table, rows.to(table.device))
        parts.append(vectors[:, :-COMPARED] @ vectors[:, -COMPARED:].mT)
    return torch.cat(parts).cpu()
