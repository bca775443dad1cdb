"""What each part of the default GCB is worth, on validation data alone, at k=2."""

from dataclasses import replace
from time import perf_counter

from tabulate import tabulate
from timing import options

from recbole_ext.data.splits import load_split
from recbole_ext.evaluation.evaluator import evaluate
from recbole_ext.runs.pipeline import make_settings
from recbole_ext.training.fitting import Fitter

SHARED = {"target_len": 2, "epochs": 10, "eval_step": 0, "show_progress": False}
SHARED |= {"ranker": False}  # It is fitted on the validation data that is scored here.
VARIANTS = {
    "The default: text vectors, residual k-means": {},
    "RQ-VAE": {"quantizer": "rqvae"},
    "Co-occurrence vectors": {"item_vectors": "cooccurrence"},
    "Random vectors, and so random IDs": {"item_vectors": "random"},
    "No IDs: the same encoder scores every item": {"use_codes": False},
}
CHAIN_USERS = 1000


def scored(stages, queries, **changes):
    """HR@10 / NDCG@10 and users a second, with these ranking settings."""
    model, before, started = stages.model, stages.model.settings, perf_counter()
    model.settings = before.replace(**changes)
    metrics = evaluate(stages, queries).metrics
    model.settings = before
    rate = len(queries) / (perf_counter() - started)
    return f"{metrics['mhr@10']:.4f} / {metrics['mndcg@10']:.4f}", f"{rate:,.0f}"


def rows(arguments):
    for name, changes in VARIANTS.items():
        given = SHARED | changes | {"data_path": arguments.data_path}
        settings = make_settings("GCB", arguments.dataset, config_dict=given)
        split = load_split(settings)
        fit = Fitter().fit(settings, replace(split, valid=split.valid.sample(2000)))
        last, (full, users) = fit.training.epochs[-1], scored(fit.stages, split.valid)
        alone, _ = scored(fit.stages, split.valid, rerank=False)
        yield name, full, alone, f"{last.targets / last.seconds:,.0f}", users
        if not VARIANTS[name]:
            sample = split.valid.sample(CHAIN_USERS)
            for lists in ("marginal", "chains"):
                full, users = scored(fit.stages, sample, step_lists=lists, chain_beams=100)
                yield f"The default on {CHAIN_USERS:,} users, {lists} lists", full, "", "", users


if __name__ == "__main__":
    header = "", "Reranked", "Not reranked", "Training targets/s", "Users/s"
    print(tabulate(rows(options(__doc__, "amazon-beauty")), header, "github"))
