"""The multi-step evaluator: where each held-out item stands in its step's list."""

from dataclasses import dataclass

import numpy as np

from recbole_ext import processes
from recbole_ext.data.split import HeldOut
from recbole_ext.evaluation.metrics import first_hit, gains, summarize
from recbole_ext.model.base import MultiStepRecommender, ranked_batches

RANKINGS = ("all", "unseen")


@dataclass(frozen=True)
class Evaluation:
    ranks: np.ndarray  # [users, k], from 1; 0 if the target is not in the list
    coverage: float  # the share of the catalogue that is in anyone's top 10
    metrics: dict[str, float]


def evaluate(model: MultiStepRecommender, held_out: HeldOut, ranking: str = "all") -> Evaluation:
    """All k lists come from the same history, and are drawn from the whole catalogue."""
    cutoffs = model.config["topk"]
    ranks = np.zeros(held_out.targets.shape, dtype=np.int16)
    shown = np.zeros(model.n_items, dtype=bool)
    depth = max(10, *cutoffs)
    own = processes.own_rows(len(held_out), model.batch_rows())
    for rows, lists in ranked_batches(model, held_out.histories[own], depth, ranking == "unseen"):
        items = lists.items.numpy()
        ranks[own][rows] = first_hit(items == held_out.targets[own][rows, :, None])
        shown[items[:, :, :10]] = True
    ranks, shown = processes.summed(ranks), processes.summed(shown)
    return Evaluation(ranks, float(shown[1:].mean()), summarize(ranks, cutoffs))


def by_novelty(
    ranks: np.ndarray, held_out: HeldOut, cutoffs: list[int]
) -> dict[str, dict[str, float]]:
    """Metrics apart for targets that were in the history, under any behavior, and for new ones."""
    histories = held_out.histories
    rows, positions = histories.events()
    events, steps = np.nonzero(held_out.targets[rows] == histories.items[positions, None])
    repeated = np.zeros(ranks.shape, dtype=bool)
    repeated[rows[events], steps] = True
    return {
        name: {"share": float(chosen.mean())}
        | {
            f"{metric}@{cutoff}": float(gains(ranks[chosen], metric, cutoff).mean())
            for cutoff in cutoffs
            for metric in ("hr", "ndcg")
        }
        for name, chosen in (("in_history", repeated), ("new", ~repeated))
        if chosen.any()
    }
