"""Finished runs as one table of numbers."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recbole_ext.errors import InputError
from recbole_ext.evaluation.evaluator import RANKINGS
from recbole_ext.evaluation.metrics import gains
from recbole_ext.evaluation.significance import holm, interval, paired_p_value
from recbole_ext.reports.finished import Finished, Point
from recbole_ext.runs.exports import TARGETS
from recbole_ext.runs.result import Result

_MEANS = "^(?!step|chain_|shr@|sndcg@)"
# The metrics that are means over users, each with the gain that it is a multiple of.
_GAINS = {"hr": "hr", "recall": "hr", "hit": "hr", "precision": "hr", "ndcg": "ndcg"}
_GAINS |= {"mrr": "mrr", "map": "mrr"}
_OF_USERS = re.compile(rf"(?:step(\d+)_|m?)({'|'.join(_GAINS)})@(\d+)")


def summarize(runs: list[Finished], reference: str | None = None) -> pd.DataFrame:
    """A row for each dataset, k, model and ranking, with each test metric's mean over the seeds.

    Beside `mhr@10` stand `mhr@10_sd`, over the seeds, and `mhr@10_p`, against the reference.
    A breakdown's figures are named as `history_length:5-9:hr@10`.
    """
    if len(modes := {run.result.test_mode for run in runs}) > 1:
        raise InputError(f"figures under the modes {', '.join(sorted(modes))} do not compare")
    cutoff = int(runs[0].result.valid_metric.partition("@")[2])
    blocks: dict[tuple[str, int], list[Finished]] = defaultdict(list)
    for run in runs:
        blocks[run.result.dataset, run.result.target_len].append(run)
    rows = []
    for block in blocks.values():
        seeds = _by_name(block, cutoff)
        for ranking in RANKINGS:
            rows += _block(seeds, ranking, cutoff, reference)
    return pd.DataFrame(rows)


def with_mrr(run: Finished, cutoffs: Collection[int]) -> Finished:
    """MRR follows from the stored ranks, so a table can show it for any run."""
    test = {ranking: dict(figures) for ranking, figures in run.result.test.items()}
    for ranking, figures in test.items() if cutoffs else ():
        ranks = _ranks(run.result, ranking)
        counts = (~np.isnan(ranks)).sum(axis=0).clip(min=1)
        for cutoff in (cutoff for cutoff in cutoffs if f"mhr@{cutoff}" in figures):
            steps = gains(np.nan_to_num(ranks), "mrr", cutoff).sum(axis=0) / counts
            figures[f"mrr@{cutoff}"] = float(steps.mean())
            figures |= {f"step{n}_mrr@{cutoff}": float(value) for n, value in enumerate(steps, 1)}
    return replace(run, result=replace(run.result, test=test))


def _by_name(runs: list[Finished], cutoff: int) -> dict[str, list[Finished]]:
    """The runs of one dataset and k, if they compare."""
    where = f"on {runs[0].result.dataset} at k={runs[0].result.target_len}"
    if len({run.result.split_hash for run in runs}) > 1:
        hashes = _listed(f"{run.name} {run.result.split_hash}" for run in runs)
        raise InputError(f"runs {where} have different splits, so do not compare: {hashes}")
    seeds: dict[str, list[Finished]] = defaultdict(list)
    for run in runs:
        result = run.result
        if f"mndcg@{cutoff}" not in result.test["all"]:
            raise InputError(f"the run in {result.output_dir} has no test figures at {cutoff}")
        for other in (earlier.result for earlier in seeds[run.name]):
            if other.seed == result.seed:
                raise InputError(
                    f"{other.output_dir} and {result.output_dir} are both {run.name} {where} "
                    f"with seed {result.seed}; leave one out, or name them apart"
                )
        seeds[run.name].append(run)
    return seeds


def _block(
    seeds: dict[str, list[Finished]], ranking: str, cutoff: int, reference: str | None
) -> list[dict[str, Any]]:
    """The models of one split under one ranking, each tested against the reference."""
    rows = {
        name: _describe(runs, ranking) | _metrics(runs, ranking) for name, runs in seeds.items()
    }
    ranks = {name: [_ranks(run.result, ranking) for run in runs] for name, runs in seeds.items()}
    main = f"mndcg@{cutoff}"
    reference = reference or max(rows, key=lambda name: rows[name][f"valid_{main}"])
    for key in filter(_OF_USERS.fullmatch, list(rows.get(reference, ()))):
        others = [name for name in rows if name != reference and key in rows[name]]
        theirs = _by_user(ranks[reference], key)
        found = [paired_p_value(_by_user(ranks[name], key), theirs) for name in others]
        for name, p in zip(others, holm(np.array(found)), strict=True):
            rows[name][f"{key}_p"] = p
    for name, row in rows.items():
        low, high = interval(_by_user(ranks[name], main))
        row |= {"cutoff": cutoff, "low": low, "high": high, "reference": reference}
        row |= {"p": row.get(f"{main}_p", np.nan)} | _breakdowns(seeds[name], ranking)
    return list(rows.values())


def _describe(seeds: list[Finished], ranking: str) -> dict[str, Any]:
    first, results = seeds[0], [run.result for run in seeds]
    choices = (f"{k}={v}" for r in results for k, v in r.choices.items() if k != "ranking")
    return {
        "dataset": first.result.dataset,
        "k": first.result.target_len,
        "model": first.name,
        "ranking": ranking,
        "split": first.result.split,
        "mode": first.result.test_mode,
        "valid_mode": first.result.valid_mode,
        "ranker": first.result.ranker,
        "seeds": len(seeds),
        "users": first.result.users,
        "split_hash": first.result.split_hash,
        "loss": (first.settings.get("loss_type") or "its own") if first.result.epochs else "none",
        "tuning": first.tuning if first.result.epochs or first.changed else "none",
        "choices": _listed(choices),
        "device": _listed(result.device for result in results),
        "processor": _listed(result.hardware.get("processor", "") for result in results),
        "hardware": _listed(map(_hardware, results), "; "),
        "seconds": np.mean([result.seconds["total"] for result in results]),
        "coverage": np.mean([result.coverage[ranking] for result in results]),
    } | (first.point or Point(first.name, "", ""))._asdict()


def _hardware(result: Result) -> str:
    """As `CPU, 2 threads`. A run of release 0.1 recorded only its device."""
    processes, threads = (result.hardware.get(key, 0) for key in ("processes", "threads"))
    if result.device != "cpu":
        return f"{processes} GPUs" if processes > 1 else "GPU"
    count = processes * threads
    return f"CPU, {count} thread{'s' * (count > 1)}" if count else "CPU"


def _listed(texts: Iterable[str], separator: str = ", ") -> str:
    return separator.join(filter(None, dict.fromkeys(texts)))


def _metrics(seeds: list[Finished], ranking: str) -> dict[str, float]:
    test = pd.DataFrame([run.result.test[ranking] for run in seeds])
    valid = pd.DataFrame([run.result.valid[ranking] for run in seeds]).filter(regex=_MEANS)
    return {**test.mean(), **test.std().add_suffix("_sd"), **valid.mean().add_prefix("valid_")}


def _breakdowns(seeds: list[Finished], ranking: str) -> dict[str, float]:
    """The breakdowns, if every seed has them: they must be of the same runs as the rest."""
    figures = [
        {
            f"{by}:{label}:{key}": value
            for by, groups in run.result.breakdowns.items()
            for label, group in groups.items()
            for key, value in ({"count": group["count"]} | group[ranking]).items()
        }
        for run in seeds
    ]
    return {**pd.DataFrame(figures).mean()} if all(figures) else {}


def _ranks(result: Result, ranking: str) -> np.ndarray:
    """Each test target's rank, or NaN at a step without one. -> [queries, k]"""
    path, columns = result.output_dir / TARGETS, {"step": int, f"rank_{ranking}": int}
    try:
        targets = pd.read_csv(path, sep="\t", usecols=list(columns), dtype=columns)
        ranks, steps = np.full((result.users, result.target_len), np.nan), targets["step"]
        ranks[(steps == 1).cumsum() - 1, steps - 1] = targets[f"rank_{ranking}"]
        if np.isnan(ranks[:, 0]).any():
            raise ValueError
    except (OSError, ValueError, IndexError):
        raise InputError(f"{path} is missing or damaged, and significance needs it") from None
    return ranks


def _by_user(seeds: list[np.ndarray], key: str) -> np.ndarray:
    """Each user's part in a metric, as the mean over the seeds and the steps that it counts."""
    match = _OF_USERS.fullmatch(key)
    assert match
    step, gain, cutoff = match[1], _GAINS[match[2]], int(match[3])
    ranks = np.stack(seeds)[:, :, [int(step) - 1] if step else slice(None)]
    counts, ranks = (~np.isnan(ranks)).sum(axis=(0, 2)), np.nan_to_num(ranks)
    found = gains(ranks, gain, cutoff)
    return np.asarray(found.sum(axis=(0, 2))[counts > 0] / counts[counts > 0])
