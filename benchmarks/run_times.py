"""Time whole default runs, start-up included, in stock SASRec epochs on Beauty.

Each run is MODEL:DATASET, and may go on with settings, as in GCB:shop:split=date.
Encode any item text beforehand, by an earlier run, since that is done only once for a dataset.
"""

import argparse
import subprocess
import sys
from operator import itemgetter
from pathlib import Path
from time import perf_counter

from recbole_speed import stock_sasrec_rate
from tabulate import tabulate
from timing import print_machine

from recbole_ext import tune_process
from recbole_ext.runs.result import Result

SCRIPT = Path(__file__).parents[1] / "run_recbole_ext.py"
HEADERS = ["Run", "Seconds", "Stock epochs", "Training targets a second", "HR@10 / NDCG@10"]
HEADERS += ["The best rule's"]


def timed(run, options):
    model, dataset, *settings = run.split(":")
    folder = options.output_dir / f"{dataset}-{model}"
    flags = [f"model={model}", f"dataset={dataset}", f"data_path={options.data_path}", *settings]
    command = [sys.executable, SCRIPT, f"--output_dir={folder}", *(f"--{flag}" for flag in flags)]
    started = perf_counter()
    subprocess.run([*command, "--overwrite=true"], check=True, stdout=subprocess.DEVNULL)
    return perf_counter() - started, Result.load(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", default=["GCB:amazon-beauty", "TDBSR:jd", "GCB:ml-100k"])
    parser.add_argument("--data_path", default="dataset")
    parser.add_argument("--seconds", type=float, default=20, help="for timing the stock model")
    parser.add_argument("--output_dir", type=Path, default=Path("saved/whole-runs"))
    options = parser.parse_args(namespace=argparse.Namespace(dataset="amazon-beauty"))
    tune_process()
    rate, targets = stock_sasrec_rate(options)
    rows = [["One epoch of RecBole's SASRec on amazon-beauty", epoch := targets / rate, 1, rate]]
    for run in options.runs:
        seconds, result = timed(run, options)
        rule = max((each["all"] for each in result.references.values()), key=itemgetter("mndcg@10"))
        scores = map("{mhr@10:.4f} / {mndcg@10:.4f}".format_map, (result.test["all"], rule))
        name = f"{result.model} on {result.dataset}"
        rows.append([name, seconds, seconds / epoch, result.train_targets_per_second, *scores])
    print_machine()
    print(tabulate(rows, HEADERS, "github", floatfmt=["", ".0f", ".2f", ",.0f"]))


if __name__ == "__main__":
    main()
