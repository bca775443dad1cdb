"""Time a saved model: one history, and many, through Python and the command line."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

from recbole_ext import Recommender, Result, tune_process

SCRIPT = Path(__file__).parents[1] / "run_recbole_ext.py"


def command(*arguments):
    """The seconds and peak MiB of one run of the command line."""
    # A child's peak memory starts at its parent's, so a small process in between measures it.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    started = perf_counter()
    output = subprocess.check_output(
        [sys.executable, "-c", measure, sys.executable, SCRIPT, *arguments]
    )
    return perf_counter() - started, int(output.split()[-1]) / 1024


def as_lists(events):
    pairs = events.iloc[:, 1:-1].itertuples(index=False, name=None)
    values = [pair if len(pair) == 2 else pair[0] for pair in pairs]
    return [
        [values[row] for row in rows] for rows in events.groupby(events.columns[0]).indices.values()
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_dir", type=Path)
    parser.add_argument("--histories", type=int, default=100_000, help="in the larger file")
    arguments = parser.parse_args()
    tune_process()
    folder = arguments.model_dir
    recommender, result = Recommender.load(folder, show_progress=False), Result.load(folder)
    events = pd.read_csv(
        folder / "test_histories.inter", sep="\t", dtype=str, keep_default_na=False
    )
    histories, seconds = as_lists(events), []
    for history in histories[:300]:
        started = perf_counter()
        recommender.recommend([history])
        seconds.append(perf_counter() - started)
    print(f"{result.label} on {result.dataset}, k={result.target_len}")
    print(f"One history: median {1000 * np.median(seconds):.1f} ms")
    started = perf_counter()
    recommender.recommend(histories[:10_000])
    print(f"Python: {len(histories[:10_000]) / (perf_counter() - started):,.0f} histories/s")
    if result.model == "GCB" and result.target_len > 1:
        started = perf_counter()
        recommender.trajectories(histories[:1000])
        print(
            f"Trajectories: {len(histories[:1000]) / (perf_counter() - started):,.0f} histories/s"
        )

    user = events.columns[0]
    with tempfile.TemporaryDirectory() as scratch:
        for copies in sorted({1, round(arguments.histories / len(histories))} - {0}):
            path = os.path.join(scratch, "histories.inter")
            many = pd.concat(events.assign(**{user: events[user] + f"-{n}"}) for n in range(copies))
            many.to_csv(path, sep="\t", index=False)
            flags = f"--model_dir={folder}", f"--histories={path}", f"--output={scratch}/out.tsv"
            (wall, peak), count = command("recommend", *flags), copies * len(histories)
            print(f"Command, {count:,} histories: {count / wall:,.0f}/s in all, {peak:,.0f} MiB")


if __name__ == "__main__":
    main()
