"""GCB against RecTools' SASRec, eSASRec and HSTU: targets a second, and time to their best NDCG.

    python benchmarks/rectools_race.py search --peer_python=PATH
    python benchmarks/rectools_race.py time --peer_python=PATH

PATH is the Python of an environment with `rectools[torch]`. `search` finds the best epoch of each
peer under two settings, and keeps them in `--work`. `time` times both sides, on an idle machine.

Both get the same training events and validation targets, and rank the whole catalogue without seen
items. Neither clock counts imports or scoring. A peer's time is its training steps up to its best
epoch. Ours is a whole run on the shortest of a few schedules that reaches the best peer's figure,
with reading and semantic IDs, and with no pretrained encoder and no ranker.
"""

import argparse
import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import pandas as pd
import sklearn.feature_extraction.text  # noqa: F401  Neither clock counts imports.
import torch._dynamo  # noqa: F401
from tabulate import tabulate
from timing import print_machine

from recbole_ext import tune_process
from recbole_ext.data.splits import load_split
from recbole_ext.evaluation.evaluator import evaluate
from recbole_ext.runs.pipeline import make_settings
from recbole_ext.training.fitting import Fitter

HEADERS = ["Model", "Settings", "Epochs", "NDCG@10", "Seconds", "Targets a second"]
HEADERS += ["Times the best peer's rate", "Times sooner"]
# Our form of the peers' smaller network.
SMALL_SASREC = {"n_layers": 1, "negatives": 512, "MAX_ITEM_LIST_LENGTH": 15}
# The peer gets the allocator that `tune_process` gives us, which spares it most page faults.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 31)}


class Row(NamedTuple):
    model: str
    settings: str
    epochs: str
    ndcg: float
    seconds: float
    rate: float | None


def read(arguments, model="GCB", **changes):
    changes |= {"data_path": arguments.data_path, "text_encoder": None, "show_progress": False}
    settings = make_settings(model, arguments.dataset, config_dict=changes)
    return settings, load_split(settings)


def ask_peer(arguments):
    (_, split), work = read(arguments), arguments.work
    rows, positions = split.train.events()
    work.mkdir(parents=True, exist_ok=True)
    events = {"user_id": rows, "item_id": split.train.items[positions], "position": positions}
    pd.DataFrame(events).to_csv(work / "train.csv", index=False)
    pd.Series(split.valid.targets[:, 0], name="item_id").to_csv(work / "valid.csv")
    script = Path(__file__).absolute().with_name("rectools_peer.py")
    command = [arguments.peer_python, script, arguments.step, arguments.minutes]
    subprocess.run(command, cwd=work, check=True, env=os.environ | ALLOCATOR)
    return json.loads((work / f"{arguments.step}.json").read_text())


def our_run(arguments, model, **changes):
    """A row for a whole schedule, timed from the files on."""
    started = perf_counter()
    # A ranker would be fitted on the validation data that is scored here.
    unchecked = {"eval_step": 0} if "epochs" in changes else {}
    settings, split = read(arguments, model, ranker=False, **unchecked, **changes)
    fit = Fitter().fit(settings, replace(split, valid=split.valid.sample(1)))
    seconds, trained = perf_counter() - started, fit.training.epochs
    rate = sum(e.targets for e in trained) / sum(e.seconds for e in trained) if trained else None
    score = evaluate(fit.stages, split.valid, "unseen").metrics["mndcg@10"]
    epochs = changes.pop("epochs", "")
    return Row(model, spelled(changes) or "defaults", str(epochs), score, seconds, rate)


def spelled(settings):
    return ", ".join(f"{key}={value}" for key, value in settings.items())


def peer_row(peer):
    name, epochs = f"RecTools' {peer['family']}", f"{peer['epoch']} of {peer['epochs']}"
    seconds, rate = peer["epoch"] * peer["epoch_seconds"], peer["targets"] / peer["epoch_seconds"]
    return Row(name, spelled(peer["settings"]), epochs, peer["ndcg"], seconds, rate)


def race(arguments, peers):
    best = max(peers, key=lambda row: row.ndcg)

    def shortest(model, schedules, **changes):
        for epochs in schedules:
            if (row := our_run(arguments, model, epochs=epochs, **changes)).ndcg >= best.ndcg:
                break
        return row

    ours = [shortest("GCB", (1, 2, 3, 4, 6)), shortest("SASRec", (8, 12, 16, 24), **SMALL_SASREC)]
    ours.append(our_run(arguments, "SequentialRules"))
    rows = [[*row, None, None] for row in peers]
    for row in ours:
        sooner = best.seconds / row.seconds if row.ndcg >= best.ndcg else None
        rows.append([*row, row.rate and row.rate / best.rate, sooner])
    formats = ["", "", "", ".4f", ".1f", ",.0f", ".1f", ",.0f"]
    print_machine()
    print(tabulate(rows, HEADERS, "github", floatfmt=formats))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("step", choices=["search", "time"])
    parser.add_argument("--peer_python", required=True)
    parser.add_argument("--data_path", default="dataset")
    parser.add_argument("--dataset", default="amazon-beauty")
    parser.add_argument(
        "--minutes", default="15", help="of CPU, at most, for each of a peer's settings"
    )
    parser.add_argument("--work", type=Path, default=Path("saved/rectools"))
    arguments = parser.parse_args()
    tune_process()
    peers = ask_peer(arguments)
    if arguments.step == "time":
        race(arguments, list(map(peer_row, peers)))


if __name__ == "__main__":
    main()
