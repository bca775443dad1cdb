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
        real = (latest > 0)[:, None, None]  # [rows, 1, 1, COMPARED]
        # The last item alone, and a mean over all of them that favors the latest.
        weights = torch.stack([torch.arange(COMPARED) == 0, 0.8 ** torch.arange(COMPARED)]) * real
        weights = weights / weights.sum(dim=3, keepdim=True).clamp(min=1e-6)

        def describe(items: Tensor) -> Tensor:
            known = items * (items < request.n_items)
            both, lengths = torch.cat([known, latest], dim=1), real.flatten(1).sum(dim=1)
            kinds = [_cosines(*embed(both), lengths) for embed in request.embedders]
            cosines = torch.stack(kinds, dim=1).mul_((known > 0)[:, None, None])
            means = (weights @ cosines).flatten(1, 2)
            nearest = cosines.masked_fill_(~real.mT, -1).amax(dim=2)
            return torch.cat([nearest.sum(dim=1, keepdim=True), nearest, means], dim=1).mT

        return Evidence(describe)


def _cosines(table: Tensor, index: Tensor, lengths: Tensor) -> Tensor:
    """Between the history and the candidates. -> [rows, COMPARED, candidates]

    Histories of like length go together, so that little is spent on their padding.
    """
    count = index.shape[1] - COMPARED
    cosines = torch.zeros(len(index), COMPARED, count)
    for rows in lengths.argsort(stable=True).split(_ROWS_AT_ONCE if table.is_cpu else len(index)):
        longest = int(lengths[rows[-1]])
        vectors = look_up(table, index[rows, : count + longest].to(table.device))
        cosines[rows, :longest] = (vectors[:, count:] @ vectors[:, :count].mT).cpu()
    return cosines
