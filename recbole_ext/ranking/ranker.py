"""The learnt second stage: a blend of the candidate lists, and a small network on top of it."""

import logging
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from recbole_ext.data.splits.base import Queries
from recbole_ext.model.base import Choices, MultiStepRecommender
from recbole_ext.ranking.features import FEATURES
from recbole_ext.ranking.network import FOLDS, Examples, RankerNetworks
from recbole_ext.ranking.second_stage import Candidates, SecondStage
from recbole_ext.system.hardware import has_fast_bfloat16
from recbole_ext.system.threads import map_in_threads

log = logging.getLogger(__name__)

_LEAST_EXAMPLES, _LEAST_RENEWING = 30 * FOLDS, 100 * FOLDS
_CLEAR_LEAD = 1.03


class Ranker(SecondStage):
    """The blend may be any one list alone, and the network is kept only if it beats the blend."""

    def __init__(self, model: MultiStepRecommender, choices: Choices) -> None:
        super().__init__(model, choices.get("features", list(FEATURES)), choices)
        self.networks = RankerNetworks()

    def score(self, candidates: Candidates, cross_fitted: bool) -> Tensor:
        """`cross_fitted` scores each user by the network that was not fitted on them."""
        blended = _blend(_list_shares(candidates), self.choices.get("blend"))
        if not self.networks.is_fitted:
            return blended.log()
        folds = torch.from_numpy(candidates.users % FOLDS) if cross_fitted else None
        return self.networks(_inputs(candidates), candidates.items > 0, _prior(blended), folds)

    def fit(self, batches: Iterable[tuple[Queries, np.ndarray, list[Candidates]]]) -> None:
        """Learn from batches of queries, their weights, and their candidates at each step.

        A ranker that was fitted before stays as it is, unless the new one is clearly ahead of it.
        """
        parts = [
            _examples(candidates, queries, weights)
            for queries, weights, steps in batches
            for candidates in steps
        ]
        is_renewal, count = "blend" in self.choices, sum(map(len, parts))
        if count < (_LEAST_RENEWING if is_renewal else 1):
            return
        examples = Examples.joined(parts)
        blends = _blends(examples.shares.shape[2])
        gains = _gains(examples, blends)
        blend, best, networks = blends[int(np.argmax(gains))], max(gains), RankerNetworks()
        outcome = "a blend of the candidate lists"
        if count >= _LEAST_EXAMPLES:
            fitted, prior = RankerNetworks(), _prior(_blend(examples.shares, blend))
            wants_amp = getattr(self.settings, "enable_amp", None) is not False
            enable_amp = wants_amp and has_fast_bfloat16(torch.device("cpu"))
            gain = examples.ndcg(fitted.fit(examples, prior, enable_amp))
            if gain > best:
                outcome = f"a network, {gain / max(best, 1e-9) - 1:.1%} ahead of the best blend"
                best, networks = gain, fitted
        if is_renewal and best <= _CLEAR_LEAD * examples.ndcg(self._held_out_scores(examples)):
            outcome = "kept, since a new one is not clearly better"
        else:  # It was fitted with no item barred, and so `bars_last`.
            self.networks = networks
            self.choices |= {"blend": blend, "bars_last": True}
        log.info(f"ranker: {outcome}, from {count:,} targets among the candidates")

    def _held_out_scores(self, examples: Examples) -> Tensor:
        blended = _blend(examples.shares, self.choices["blend"])
        if not self.networks.is_fitted:
            return blended
        return self.networks.cross_fitted(examples, _prior(blended), torch.arange(len(examples)))


def _list_shares(candidates: Candidates) -> Tensor:
    """The model's probabilities, and others that fall with a list's ranks. -> [rows, n, lists]"""
    shares = 0.4 / (candidates.ranks + 2)
    shares[:, :, 0] = candidates.log_probs.exp()
    return shares


def _blends(n_lists: int) -> list[list[float]]:
    """The model alone, mixed with each other list, each of those alone, and all alike."""
    alone = np.eye(n_lists)
    mixed = [w * alone[0] + (1 - w) * other for w in (0.8, 0.4, 0.1, 0) for other in alone[1:]]
    return [blend.tolist() for blend in (alone[0], *mixed, alone.mean(axis=0))]


def _blend(shares: Tensor, weights: list[float] | None) -> Tensor:
    """Every list has a trace of weight, which orders what the others leave out."""
    mix = torch.tensor(weights or _blends(shares.shape[2])[0]) + 1e-6
    return (shares.float() @ mix).add_(1e-30)


def _gains(examples: Examples, blends: list[list[float]]) -> list[float]:
    shares = examples.shares.float()
    return list(map_in_threads(lambda blend: examples.ndcg(_blend(shares, blend)), blends))


def _prior(blended: Tensor) -> Tensor:
    return (blended + 2e-3).log()


def _inputs(candidates: Candidates) -> Tensor:
    """-> [rows, n, inputs]"""
    log_probs = candidates.log_probs.clamp(min=-14)
    best = log_probs.amax(dim=1, keepdim=True).expand_as(log_probs)
    of_model = torch.stack([log_probs, best, torch.full_like(best, candidates.step).log1p()], 2)
    ranks = candidates.ranks.clamp(max=200).log()
    return torch.cat([of_model, ranks, *candidates.values.values()], dim=2)


def _examples(candidates: Candidates, queries: Queries, weights: np.ndarray) -> Examples:
    """The queries that have a target among their candidates."""
    items = candidates.items
    hits = (items == torch.from_numpy(queries.targets[:, candidates.step, None])).float()
    if candidates.step == 0 and (baskets := queries.baskets) is not None:
        rows, positions = baskets.events()
        pairs = torch.from_numpy(rows << 32 | baskets.items[positions])
        hits = torch.isin(torch.arange(len(items))[:, None] << 32 | items, pairs).float()
        hits /= torch.from_numpy(baskets.lengths)[:, None]
    hits *= (items > 0) * torch.from_numpy(weights).float()[:, None]
    kept = hits.any(dim=1)
    users = torch.from_numpy(candidates.users)
    targets = torch.from_numpy(queries.targets[:, candidates.step])
    inputs, shares = _inputs(candidates)[kept].half(), _list_shares(candidates)[kept].bfloat16()
    return Examples(inputs, shares, items[kept] > 0, hits[kept], targets[kept], users[kept])
