"""Finished runs as one table of numbers."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recbole_ext.errors import InputError
from recbole_ext.evaluation.evaluator import RANKINGS
from recbole_ext.evaluation.metrics import gains
from recbole_ext.evaluation.significance import holm, interval, paired_p_value
from recbole_ext.model.registry import PROPOSED
from recbole_ext.reports.suite import Row
from recbole_ext.runs.exports import TARGETS
from recbole_ext.runs.result import Result
from recbole_ext.settings.common import Settings

_MEANS = "^(?!step|chain_|shr@|sndcg@)"


@dataclass(frozen=True)
class Finished:
    row: Row
    settings: Settings
    result: Result


def summarize(runs: list[Finished]) -> pd.DataFrame:
    """A row for each dataset, k, model and ranking, with each test metric's mean over the seeds."""
    cutoff = int(runs[0].settings.valid_metric.partition("@")[2])
    if len(modes := {run.result.test_mode for run in runs}) > 1:
        raise InputError(f"figures under the modes {', '.join(sorted(modes))} do not compare")
    blocks: dict[tuple[str, int], list[Finished]] = defaultdict(list)
    for run in runs:
        blocks[run.result.dataset, run.result.target_len].append(run)
    rows = []
    for (dataset, k), block in blocks.items():
        if len({run.result.split_hash for run in block}) > 1:
            hashes = ", ".join(dict.fromkeys(f"{r.row.name} {r.result.split_hash}" for r in block))
            raise InputError(
                f"runs on {dataset} at k={k} have different splits, so do not compare: {hashes}"
            )
        for ranking in RANKINGS:
            rows += _block(block, ranking, cutoff)
    table = pd.DataFrame(rows)
    tested = table["p"].notna()
    table.loc[tested, "p"] = holm(table.loc[tested, "p"].to_numpy())
    return table


def _block(runs: list[Finished], ranking: str, cutoff: int) -> list[dict[str, Any]]:
    """The models of one split under one ranking, each tested against the best baseline."""
    seeds: dict[str, list[Finished]] = defaultdict(list)
    for run in runs:
        seeds[run.row.name].append(run)
    by_user = {
        name: np.mean([_user_ndcg(r.result, ranking, cutoff) for r in group], axis=0)
        for name, group in seeds.items()
    }
    baselines = [name for name, group in seeds.items() if group[0].result.model not in PROPOSED]
    best = max(baselines, key=lambda name: by_user[name].mean(), default=None)
    rows = []
    for name, group in seeds.items():
        low, high = interval(by_user[name])
        p = paired_p_value(by_user[name], by_user[best]) if best and best != name else np.nan
        statistics = {
            "cutoff": cutoff,
            "low": low,
            "high": high,
            "best_baseline": best or "",
            "p": p,
        }
        rows.append(_describe(group, ranking) | statistics | _metrics(group, ranking))
    return rows


def _describe(seeds: list[Finished], ranking: str) -> dict[str, Any]:
    first, results = seeds[0], [run.result for run in seeds]
    choices = (f"{k}={v}" for r in results for k, v in r.choices.items() if k != "ranking")
    return {
        "dataset": first.result.dataset,
        "k": first.result.target_len,
        "model": first.row.name,
        "ranking": ranking,
        "split": first.result.split,
        "mode": first.result.test_mode,
        "valid_mode": first.result.valid_mode,
        "ranker": first.result.ranker,
        "seeds": len(seeds),
        "users": first.result.users,
        "split_hash": first.result.split_hash,
        "loss": (first.settings.values().get("loss_type") or "CE")
        if first.result.epochs
        else "none",
        "tuning": first.row.provenance if first.result.epochs else "none",
        "choices": ", ".join(dict.fromkeys(choices)),
        "device": first.result.device,
        "seconds": np.mean([result.seconds["total"] for result in results]),
        "coverage": np.mean([result.coverage[ranking] for result in results]),
    }


def _metrics(seeds: list[Finished], ranking: str) -> dict[str, float]:
    test = pd.DataFrame([run.result.test[ranking] for run in seeds])
    valid = pd.DataFrame([run.result.valid[ranking] for run in seeds]).filter(regex=_MEANS)
    means = test.filter(regex=_MEANS)
    return {**test.mean(), **means.std().add_suffix("_sd"), **valid.mean().add_prefix("valid_")}


def _user_ndcg(result: Result, ranking: str, cutoff: int) -> np.ndarray:
    columns = {"step": int, f"rank_{ranking}": int}
    targets = pd.read_csv(
        result.output_dir / TARGETS, sep="\t", usecols=list(columns), dtype=columns
    )
    found = gains(targets[f"rank_{ranking}"].to_numpy(), "ndcg", cutoff)
    queries = (targets["step"] == 1).cumsum() - 1
    return np.asarray(np.bincount(queries, found) / np.bincount(queries))
