"""The multi-step evaluator: where each held-out item stands in its step's list."""

from dataclasses import dataclass

import numpy as np

from recbole_ext.data.splits.base import Queries
from recbole_ext.evaluation.metrics import NO_TARGET, Metrics, first_hit, gains, summarize
from recbole_ext.ranking.stages import Stages
from recbole_ext.system import processes

RANKINGS = ("all", "unseen")


@dataclass(frozen=True)
class Evaluation:
    ranks: np.ndarray  # [queries, k], from 1; 0 if the target is not in the list; or NO_TARGET
    coverage: float  # the share of the catalogue that is in anyone's top 10
    metrics: Metrics


def evaluate(stages: Stages, queries: Queries, ranking: str = "all") -> Evaluation:
    """All k lists come from the same history, and are drawn from the whole catalogue."""
    model, cutoffs = stages.model, stages.model.settings.topk
    ranks = np.zeros(queries.targets.shape, dtype=np.int16)
    shown = np.zeros(model.n_items, dtype=bool)
    depth = max(10, *cutoffs)
    own = processes.own_rows(len(queries), model.batch_rows())
    for rows, lists in stages.ranked_batches(queries.histories[own], depth, ranking == "unseen"):
        items = lists.items.numpy()
        ranks[own][rows] = first_hit(items == queries.targets[own][rows, :, None])
        shown[items[:, :, :10][items[:, :, :10] < model.n_items]] = True
    ranks, shown = processes.summed(ranks), processes.summed(shown)
    ranks[queries.targets == 0] = NO_TARGET
    return Evaluation(ranks, float(shown[1:].mean()), summarize(ranks, cutoffs))


def by_group(
    found: dict[str, Evaluation], queries: Queries, cutoffs: list[int]
) -> dict[str, dict[str, int | Metrics]]:
    """For each of the split's groups of queries, their count and their metrics by ranking."""
    return {
        name: {
            "count": int(mask.sum()),
            **{ranking: summarize(each.ranks[mask], cutoffs) for ranking, each in found.items()},
        }
        for name, mask in queries.groups.items()
    }


def by_novelty(ranks: np.ndarray, queries: Queries, cutoffs: list[int]) -> dict[str, Metrics]:
    """Metrics apart for targets that were in the history, under any behavior, and for new ones."""
    histories, exists = queries.histories, queries.targets > 0
    rows, positions = histories.events()
    events, steps = np.nonzero(queries.targets[rows] == histories.items[positions, None])
    repeated = np.zeros(ranks.shape, dtype=bool)
    repeated[rows[events], steps] = True
    return {
        name: {"share": float(chosen.sum() / exists.sum())}
        | {
            f"{metric}@{cutoff}": float(gains(ranks[chosen], metric, cutoff).mean())
            for cutoff in cutoffs
            for metric in ("hr", "ndcg")
        }
        for name, chosen in (("in_history", repeated), ("new", exists & ~repeated))
        if chosen.any()
    }
