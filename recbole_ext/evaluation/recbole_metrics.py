"""RecBole's ranking metrics, by its own classes. Subclasses replace only their loops over items."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from recbole.evaluator import metrics as stock

from recbole_ext.data.splits.base import ItemCounts
from recbole_ext.evaluation.metrics import NO_TARGET, Metrics
from recbole_ext.settings.common import Settings
from recbole_ext.system.old_numpy import with_old_numpy

_UNROUNDED = 17


class _OfRanks:
    """With one target a list, its rank is all that matters, so each rank is scored only once."""

    topk: list[int]
    weights: np.ndarray  # [depth + 1]: the share of the targets that have each rank

    def topk_result(self, metric: str, value: np.ndarray) -> Metrics:
        return {f"{metric}@{k}": self.weights @ value[:, k - 1] for k in self.topk}


class Recall(_OfRanks, stock.Recall): ...


class Hit(_OfRanks, stock.Hit): ...


class Precision(_OfRanks, stock.Precision): ...


class NDCG(_OfRanks, stock.NDCG):
    metric_info = with_old_numpy(stock.NDCG.metric_info)


class MRR(_OfRanks, stock.MRR):
    metric_info = with_old_numpy(stock.MRR.metric_info)


class MAP(_OfRanks, stock.MAP):
    metric_info = with_old_numpy(stock.MAP.metric_info)


def _times_listed(items: np.ndarray) -> np.ndarray:
    """For each item that is listed at all. 0 is a place with no item of the catalogue in it."""
    counts = np.bincount(items.ravel())[1:]
    return np.asarray(counts[counts > 0])


class ItemCoverage(stock.ItemCoverage):
    def get_coverage(self, item_matrix: np.ndarray, num_items: int) -> float:
        return len(_times_listed(item_matrix)) / num_items


class ShannonEntropy(stock.ShannonEntropy):
    def get_entropy(self, item_matrix: np.ndarray) -> float:
        counts = _times_listed(item_matrix)
        shares = counts / counts.sum()
        return float(-(shares @ np.log(shares)) / max(1, len(shares)))


class GiniIndex(stock.GiniIndex):
    def get_gini(self, item_matrix: np.ndarray, num_items: int) -> float:
        counts = np.sort(_times_listed(item_matrix))[::-1]
        weights = num_items - 1 - 2 * np.arange(len(counts))
        return float(weights @ counts / max(1, counts.sum()) / num_items)


class _OfCounts:
    def used_info(self, dataobject: dict[str, Any]) -> tuple[np.ndarray, ItemCounts]:
        return dataobject["rec.items"].numpy(), dataobject["data.count_items"]


class AveragePopularity(_OfCounts, stock.AveragePopularity):
    def get_pop(self, item_matrix: np.ndarray, item_count: ItemCounts) -> np.ndarray:
        return item_count.counts[item_matrix].mean(axis=0, keepdims=True)


class TailPercentage(_OfCounts, stock.TailPercentage):
    def get_tail(self, item_matrix: np.ndarray, count_items: ItemCounts) -> np.ndarray:
        """An item that was never a training target is in no tail."""
        counts, file_order = count_items
        is_tail = (counts > 0) & (counts <= self.tail)
        if self.tail <= 1:
            rarest = np.lexsort((file_order, counts))[(counts == 0).sum() :]
            is_tail[:] = False
            is_tail[rarest[: max(1, int(len(rarest) * self.tail))]] = True
        return is_tail[item_matrix].mean(axis=0, keepdims=True)


OF_RANKS = {cls.__name__.lower(): cls for cls in (Recall, Hit, NDCG, MRR, Precision, MAP)}
OF_LISTS: dict[str, Any] = {
    cls.__name__.lower(): cls
    for cls in (ItemCoverage, AveragePopularity, GiniIndex, ShannonEntropy, TailPercentage)
}


def asked_for(settings: Settings) -> list[str]:
    """The names in `metrics`, and that of `valid_metric`."""
    names = dict.fromkeys([*settings.metrics, settings.valid_metric.partition("@")[0]])
    return [name for name in names if name in OF_RANKS or name in OF_LISTS]


def of_ranks(ranks: np.ndarray, settings: Settings) -> Metrics:
    """Those metrics that follow from where the targets stand. [queries, k]"""
    depth = max(settings.topk)
    # One list for each rank: a miss, then a hit in each place. The last column counts targets.
    lists = np.column_stack([np.eye(depth + 1, dtype=int)[:, 1:], np.ones(depth + 1, int)])

    def step_metrics(name: str, step: int) -> Metrics:
        found, metric = ranks[ranks[:, step] != NO_TARGET, step], OF_RANKS[name](_config(settings))
        counts = np.bincount(np.where(found > depth, 0, found), minlength=depth + 1)
        metric.weights = counts / max(1, len(found))
        return dict(metric.calculate_metric({"rec.topk": torch.from_numpy(lists)}))

    names = [name for name in asked_for(settings) if name in OF_RANKS]
    return _over_steps(names, ranks.shape[1], step_metrics)


def of_lists(
    lists: np.ndarray, ranks: np.ndarray, n_items: int, counts: ItemCounts, settings: Settings
) -> Metrics:
    """Those that describe the lists. Items outside the catalogue are 0. [queries, k, depth]"""

    def step_metrics(name: str, step: int) -> Metrics:
        items = lists[ranks[:, step] != NO_TARGET, step]
        data = {
            "rec.items": torch.from_numpy(items if len(items) else 0 * lists[:1, step]),
            "data.num_items": n_items,
            "data.count_items": counts,
        }
        return dict(OF_LISTS[name](_config(settings)).calculate_metric(data))

    names = [name for name in asked_for(settings) if name in OF_LISTS]
    return _over_steps(names, ranks.shape[1], step_metrics)


def _config(settings: Settings) -> dict[str, Any]:
    return {
        "topk": settings.topk,
        "tail_ratio": settings.tail_ratio,
        "metric_decimal_place": _UNROUNDED,
    }


def _over_steps(
    names: Sequence[str], steps: int, step_metrics: Callable[[str, int], Metrics]
) -> Metrics:
    """Under RecBole's name, the mean over the steps."""
    metrics = {}
    for name in names:
        by_step = [step_metrics(name, step) for step in range(steps)]
        for key in by_step[0]:
            metrics[key] = float(np.mean([found[key] for found in by_step]))
            metrics |= {f"step{n}_{key}": float(found[key]) for n, found in enumerate(by_step, 1)}
    return metrics
