"""HR and NDCG for each step, and their arithmetic (M) and geometric (S) means over the steps."""

from collections.abc import Sequence

import numpy as np

Metrics = dict[str, float]
NO_TARGET = -1  # the rank at a step for which a query has no target


def first_hit(hits: np.ndarray) -> np.ndarray:
    """The rank of the first hit along the last axis, or 0."""
    return (hits.argmax(axis=-1) + 1) * hits.any(axis=-1)


def gains(ranks: np.ndarray, metric: str, cutoff: int) -> np.ndarray:
    """What each target adds to `hr`, `ndcg` or `mrr`. Ranks count from 1, and 0 is a miss."""
    hit = (ranks > 0) & (ranks <= cutoff)
    if metric == "hr":
        return hit.astype(np.float64)
    if metric == "mrr":
        return np.asarray(hit / ranks.clip(min=1).astype(np.float64))
    return np.asarray(hit / np.log2(ranks.clip(min=1).astype(np.float64) + 1))


def pooled(ranks: np.ndarray, cutoffs: Sequence[int]) -> Metrics:
    """HR and NDCG over some targets, whatever their steps. [targets]"""
    return {
        f"{metric}@{cutoff}": float(gains(ranks, metric, cutoff).mean())
        for cutoff in cutoffs
        for metric in ("hr", "ndcg")
    }


def summarize(ranks: np.ndarray, cutoffs: Sequence[int]) -> dict[str, float]:
    """Every metric at every cut-off. A step counts the queries that have it. [queries, k]"""
    metrics, counts = {}, (ranks != NO_TARGET).sum(axis=0)
    for cutoff in cutoffs:
        for metric in ("hr", "ndcg"):
            steps = gains(ranks, metric, cutoff).sum(axis=0) / counts.clip(min=1)
            name = f"{metric}@{cutoff}"
            metrics[f"m{name}"] = float(steps.mean())
            metrics[f"s{name}"] = float(np.prod(steps ** (1 / len(steps))))
            metrics |= {f"step{n}_{name}": float(value) for n, value in enumerate(steps, start=1)}
    return metrics
