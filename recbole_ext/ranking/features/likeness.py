"""How like a candidate is to the history's items, by item vector and by the model's embedding."""

import torch
from torch import Tensor

from recbole_ext.model.layers.matmul import look_up
from recbole_ext.ranking.features.base import COMPARED, Evidence, Feature, Request


class Likeness(Feature):
    """Its first value is the cosine to the nearest item, summed over the kinds of vector."""

    def read(self, request: Request) -> Evidence:
        latest = request.latest
        weights = 0.8 ** torch.arange(COMPARED) * (latest > 0)
        weights = weights / weights.sum(dim=1, keepdim=True).clamp(min=1e-6)

        def describe(items: Tensor) -> Tensor:
            known = items * (items < request.n_items)
            distinct, index = torch.cat([known, latest], dim=1).unique(return_inverse=True)
            found, met = index.split([items.shape[1], COMPARED], dim=1)
            nearest, others = [], []
            for embed in request.embedders:
                table = embed(distinct)
                cosines = (look_up(table, found) @ look_up(table, met).mT) * (known > 0)[:, :, None]
                nearest.append(cosines.masked_fill(latest[:, None] == 0, -1).amax(dim=2))
                others += [
                    cosines[:, :, 0] * (latest[:, :1] > 0),
                    (cosines @ weights[:, :, None])[:, :, 0],
                ]
            return torch.stack([torch.stack(nearest).sum(dim=0), *nearest, *others], dim=2)

        return Evidence(describe)
