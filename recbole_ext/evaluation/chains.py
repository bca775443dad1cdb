"""Metrics of whole predicted chains."""

import numpy as np

from recbole_ext import processes
from recbole_ext.data.split import HeldOut
from recbole_ext.evaluation.metrics import first_hit, gains
from recbole_ext.model.gcb.model import GCB


def evaluate_chains(model: GCB, held_out: HeldOut, ranking: str = "all") -> dict[str, float]:
    """At each cut-off K:

    - `chain_exact`, the share of users whose exact chain is among the top K;
    - `chain_recall`, the share of held-out items that are anywhere in those K chains;
    - `chain_mhr` and `chain_mndcg`, of the step lists that are read off all the beams.
    """
    config = model.config
    exact = np.zeros(len(held_out), dtype=np.int64)
    anywhere, in_step = np.zeros_like(held_out.targets), np.zeros_like(held_out.targets)
    depth = max(config["topk"])
    width = max(depth, model.chain_width)
    own = processes.own_rows(len(held_out), model.chain_rows(width))
    found = model.chain_batches(held_out.histories[own], width, ranking == "unseen", None, False)
    for rows, chains in found:
        items = chains.items.numpy()  # [users, chains, k]
        targets, lists = held_out.targets[own][rows], chains.step_lists(depth).items.numpy()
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
        f"chain_{name}@{cutoff}": float(gains(ranks, metric, cutoff).mean())
        for name, (ranks, metric) in kinds.items()
        for cutoff in config["topk"]
    }
