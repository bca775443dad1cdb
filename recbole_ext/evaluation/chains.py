"""Metrics of whole predicted chains."""

import numpy as np

from recbole_ext.data.splits.base import Queries
from recbole_ext.evaluation.metrics import first_hit, gains
from recbole_ext.ranking.stages import Stages
from recbole_ext.system import processes


def evaluate_chains(stages: Stages, queries: Queries, ranking: str = "all") -> dict[str, float]:
    """Over the queries that have k targets, at each cut-off K:

    - `chain_exact`, the share of users whose exact chain is among the top K;
    - `chain_recall`, the share of held-out items that are anywhere in those K chains;
    - `chain_mhr` and `chain_mndcg`, of the step lists that are read off all the beams.
    """
    settings, queries = stages.model.settings, queries[queries.targets[:, -1] > 0]
    exact = np.zeros(len(queries), dtype=np.int64)
    anywhere, in_step = np.zeros_like(queries.targets), np.zeros_like(queries.targets)
    depth = max(settings.topk)
    width = max(depth, stages.chain_width)
    own = processes.own_rows(len(queries), stages.chain_rows(width))
    found = stages.chain_batches(queries.histories[own], width, ranking == "unseen")
    for rows, chains in found:
        items = chains.items.numpy()  # [users, chains, k]
        targets, lists = queries.targets[own][rows], chains.step_lists(depth).items.numpy()
        exact[own][rows] = first_hit((items == targets[:, None]).all(axis=2))
        anywhere[own][rows] = first_hit((items[:, None] == targets[:, :, None, None]).any(axis=3))
        in_step[own][rows] = first_hit(lists == targets[:, :, None])
    exact, anywhere, in_step = map(processes.summed, (exact, anywhere, in_step))
    kinds = {
        "exact": (exact, "hr"),
        "recall": (anywhere, "hr"),
        "mhr": (in_step, "hr"),
        "mndcg": (in_step, "ndcg"),
    }
    return {
        f"chain_{name}@{cutoff}": float(gains(ranks, metric, cutoff).sum() / max(1, ranks.size))
        for name, (ranks, metric) in kinds.items()
        for cutoff in settings.topk
    }
