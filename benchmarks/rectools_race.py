"""How soon GCB reaches the best validation NDCG@10 that RecTools' SASRec attains in 30 minutes.

    python benchmarks/rectools_race.py --peer_python=PATH

PATH is the Python of an environment with `rectools[torch]`. Both sides get the same training events
and validation targets, and rank the whole catalogue without seen items. Neither clock counts the
scoring. GCB's counts reading, semantic IDs and its choice of ranking, with no pretrained encoder.
"""

import argparse
import json
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import pandas as pd

from recbole_ext import tune_process
from recbole_ext.data.splits import load_split
from recbole_ext.evaluation.evaluator import evaluate
from recbole_ext.runs.pipeline import make_settings
from recbole_ext.training.fitting import Fitter


def read(arguments, **changes):
    changes |= {"data_path": arguments.data_path, "text_encoder": None, "show_progress": False}
    settings = make_settings("GCB", arguments.dataset, config_dict=changes)
    return settings, load_split(settings)


def peers_checks(arguments):
    _, split = read(arguments)
    rows, positions = split.train.events()
    with tempfile.TemporaryDirectory() as scratch:
        events = {"user_id": rows, "item_id": split.train.items[positions], "position": positions}
        pd.DataFrame(events).to_csv(Path(scratch, "train.csv"), index=False)
        pd.Series(split.valid.targets[:, 0], name="item_id").to_csv(Path(scratch, "valid.csv"))
        script = Path(__file__).absolute().with_name("rectools_peer.py")
        subprocess.run([arguments.peer_python, script, arguments.minutes], cwd=scratch, check=True)
        return json.loads(Path(scratch, "checks.json").read_text())


def our_run(arguments, epochs):
    """A whole schedule of this many epochs, from the files on."""
    started = perf_counter()
    # No ranker, since one is fitted on the validation data that is scored here.
    settings, split = read(arguments, epochs=epochs, eval_step=0, ranker=False)
    stages = Fitter().fit(settings, replace(split, valid=split.valid.sample(2000))).stages
    return perf_counter() - started, evaluate(stages, split.valid, "unseen").metrics["mndcg@10"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer_python", required=True)
    parser.add_argument("--data_path", default="dataset")
    parser.add_argument("--dataset", default="amazon-beauty")
    parser.add_argument("--minutes", default="30")
    arguments = parser.parse_args()
    tune_process()
    best = max(peers_checks(arguments), key=lambda check: check["ndcg"])
    print(f"RecTools: NDCG@10 {best['ndcg']:.4f} after {best['seconds']:.0f} s", flush=True)
    for epochs in (1, 2, 4, 8, 20):
        seconds, score = our_run(arguments, epochs)
        print(f"GCB, {epochs} epochs: NDCG@10 {score:.4f} after {seconds:.0f} s", flush=True)
        if score >= best["ndcg"]:
            print(f"GCB is there {best['seconds'] / seconds:.1f} times sooner")
            break


if __name__ == "__main__":
    main()
