"""What the network, the counts and the times are each worth on a log that is split by date.

Each network is trained once, and scored with and without its ranker. A log with few users can give
several queries for each (--draws), which lowers the noise and weighs frequent users more.
"""

import argparse
from dataclasses import replace

from recbole_ext import tune_process
from recbole_ext.data.splits import load_split
from recbole_ext.data.splits.by_date import period_queries
from recbole_ext.evaluation.evaluator import evaluate
from recbole_ext.runs.pipeline import make_settings
from recbole_ext.runs.references import score_rules
from recbole_ext.training.fitting import Fitter

ROWS = {
    "Counts alone": ("Trending", {"ranker": True, "half_life": 0.02}),
    "GCB": ("GCB", {}),
    "GCB without time inputs": ("GCB", {"time_gaps": False}),
    "SASRec": ("SASRec", {"ranker": True}),
}


def show(name, metrics):
    print(f"{name:50} {metrics['mhr@10']:.4f} / {metrics['mndcg@10']:.4f}", flush=True)


def with_more_draws(split, draws):
    events = split.everything.events
    in_test = events.times > split.before_test.events.times.max()
    test = period_queries(events, in_test, 1, split.before_test.catalogue, "the test", draws)
    return replace(split, test=test)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", required=True, help="an unfiltered log, from convert")
    parser.add_argument("--data_path", default="dataset")
    parser.add_argument("--epochs", type=int, required=True, help="for every network")
    parser.add_argument("--draws", type=int, default=1)
    parser.add_argument("--anew", action="store_true", help="also train the tested GCB anew")
    arguments = parser.parse_args()
    tune_process()
    task = {"data_path": arguments.data_path, "split": "date"}
    split = load_split(settings := make_settings("Trending", arguments.dataset, None, task))
    split = with_more_draws(split, arguments.draws) if arguments.draws > 1 else split
    print(f"{len(split.test):,} queries; HR@10 / NDCG@10, all items ranked")
    for name, scores in score_rules(settings, split).items():
        show(name, scores["all"])
    tested, schedule = split.before_test, {"epochs": arguments.epochs, "eval_step": 0}
    new = tested.events.times > split.train.times.max()
    for name, (model, changes) in ROWS.items():
        values = task | changes | ({} if model == "Trending" else schedule)
        fit = (fitter := Fitter()).fit(make_settings(model, arguments.dataset, None, values), split)
        ways = {name: new} | (
            {"GCB trained anew": None} if name == "GCB" and arguments.anew else {}
        )
        for label, added in ways.items():
            stages = fitter.advance(fit.stages, tested, "tested", arguments.epochs, added)
            if model != "Trending":
                show(
                    f"{label}, no ranker",
                    evaluate(replace(stages, ranker=None), split.test).metrics,
                )
            show(f"{label}, with the ranker", evaluate(stages, split.test).metrics)


if __name__ == "__main__":
    main()
