"""Time each feature on generated shops of several sizes, with peak memory. It needs Linux.

Each job has a process of its own. A phase that is too long to wait for is timed for `--seconds`,
and its rate is scaled to the whole: one epoch, or every user.
"""

import argparse
import itertools
import multiprocessing
import re
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from generated import NAME, write_shop
from serving_speed import command
from tabulate import tabulate
from timing import endless, per_second

from recbole_ext import Recommender, tune_process
from recbole_ext.data.batches import FUTURE
from recbole_ext.data.clock import Clock
from recbole_ext.data.splits import load_split
from recbole_ext.evaluation.evaluator import evaluate
from recbole_ext.runs.pipeline import make_settings
from recbole_ext.runs.saved_model import SavedModel
from recbole_ext.training.fitting import Fitter
from recbole_ext.training.trainer import Trainer

CORE = {"user_inter_num_interval": "[5,inf)", "item_inter_num_interval": "[5,inf)"}
REQUEST = 2000  # histories


def mebibytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


class Job:
    """One process's measurements, as phase: (seconds, peak MiB so far, a note)."""

    def __init__(self, root, seconds):
        self.root, self.seconds, self.phases = Path(root), seconds, {}

    def record(self, phase, seconds, note="", peak=None):
        self.phases[phase] = seconds, peak or mebibytes("VmHWM"), note
        print(f"{phase}: {seconds:.3g} s, {self.phases[phase][1]:,.0f} MiB {note}", file=sys.stderr)

    @contextmanager
    def timing(self, phase):
        started = perf_counter()
        yield
        self.record(phase, perf_counter() - started)

    def rate(self, phase, work, total):
        rate = per_second(work, self.seconds)
        self.record(phase, total / rate, f"{rate:,.0f}/s")

    def command(self, phase, *arguments):
        seconds, peak = command(*arguments)
        self.record(f"Command: {phase}", seconds, peak=peak)

    def settings(self, model, **changes):
        quiet = {"data_path": self.root, "show_progress": False}
        return make_settings(model, NAME, config_dict=quiet | changes)

    def reading(self, phase, read):
        before, started = mebibytes("VmRSS"), perf_counter()
        read()
        self.record(phase, perf_counter() - started, f"{mebibytes('VmHWM') - before:,.0f} MiB more")


def data(job):
    settings = job.settings("Popularity", BEHAVIOR_FIELD=None, **CORE)
    job.reading("Read, filter to the 5-core, split", lambda: load_split(settings))


def stock(job):
    from tests.recbole_reference import stock_dataset

    job.reading("The same in stock RecBole", lambda: stock_dataset(NAME, job.root, **CORE).build())


def commands(job):
    where = f"--data_path={job.root}"
    job.command("`--help`", "--help")
    job.command("`convert`", "convert", job.root / "events.csv", "--name=converted", where)
    run = f"--dataset={NAME}", f"--checkpoint_dir={job.root}", "--BEHAVIOR_FIELD=null"
    job.command("a whole Popularity run", "--model=Popularity", where, "--state=error", *run)


def gcb(job):
    stages, split = train_and_serve(job, "GCB", BEHAVIOR_FIELD=None)
    model = stages.model
    longer = type(model)(model.settings.replace(target_len=3), split.catalogue, model.choices)
    state = {key: value for key, value in model.state_dict().items() if "ahead." not in key}
    longer.load_state_dict(state, strict=False)
    stages = replace(stages, model=longer.to(longer.device).eval())
    recommender, histories = Recommender(saved(stages, split)), requests(split, 200)
    with job.timing("GCB: 200 trajectories of 3"):
        recommender.trajectories(histories)


def tdbsr(job):
    train_and_serve(job, "TDBSR")


def train_and_serve(job, name, **changes):
    """The model alone, since a ranker is fitted only after whole epochs."""
    settings = job.settings(name, ranker=False, **changes)
    with job.timing(f"{name}: read and split"):
        split = load_split(settings)
    with job.timing(f"{name}: {'text and semantic IDs' if name == 'GCB' else 'counts'}"):
        stages = Fitter().prepare(settings, split.before_valid, {})
    with job.timing(f"{name}: batches and optimizer"):
        batches, trainer = stages.model.batches(split.train), Trainer(stages.model.train())
    job.rate(f"{name}: an epoch", steps(trainer, batches), batches.n_targets)
    with job.timing(f"{name}: the first list"):
        evaluate(stages, split.valid.sample(1))
    job.rate(f"{name}: evaluating", evaluations(stages, split.valid), len(split.valid))
    with job.timing(f"{name}: save and load"):
        saved(stages, split).save(folder := job.root / name)
        recommender = Recommender.load(folder, show_progress=False)
    histories, seconds = requests(split, REQUEST), []
    for _, history in itertools.islice(histories.groupby("user_id"), 100):
        events = history[["item_id", "behavior"]].to_numpy().tolist()
        request = [[tuple(event) if name == "TDBSR" else event[0] for event in events]]
        started = perf_counter()
        recommender.recommend(request)
        seconds.append(perf_counter() - started)
    job.record(f"{name}: one history, median", np.median(seconds))
    with job.timing(f"{name}: {REQUEST:,} histories"):
        recommender.recommend(histories)
    path = job.root / "histories.inter"
    histories.add_suffix(":token").to_csv(path, sep="\t", index=False)
    files = f"--model_dir={folder}", f"--histories={path}", f"--output={folder / 'out.tsv'}"
    job.command(f"`recommend`, {name}, {REQUEST:,} histories", "recommend", *files)
    return stages, split


def steps(trainer, batches):
    for batch in endless(batches):
        trainer.step(batch, trainer.settings.learning_rate)
        yield int(batch[FUTURE].count_nonzero())


def evaluations(stages, queries, size=1000):
    for start in itertools.cycle(range(0, len(queries), size)):
        yield len(evaluate(stages, queries[start : start + size]).ranks)


def saved(stages, split):
    return SavedModel(stages, split.catalogue, Clock.of(split.train), "unseen", "training events")


def requests(split, count):
    histories, ids = split.test.histories[:count].last(200), split.ids
    rows, positions = histories.events()
    behaviors = ids.behaviors.tokens.take(histories.behaviors[positions], mode="clip")
    items = ids.items.tokens[histories.items[positions]]
    return pd.DataFrame({"user_id": rows, "item_id": items, "behavior": behaviors})


JOBS = {job.__name__: job for job in (data, stock, commands, gcb, tdbsr)}


def measure(name, root, seconds):
    tune_process()
    JOBS[name](job := Job(root, seconds))
    return job.phases


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="+", default=[200_000, 2_000_000])
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--seconds", type=float, default=5)
    arguments, rows = parser.parse_args(), {}
    for n_events in arguments.events:
        with tempfile.TemporaryDirectory() as root:
            apart(write_shop, root, n_events)
            for name in arguments.jobs:
                for phase, found in apart(measure, name, root, arguments.seconds).items():
                    cell = "{:.3g} s, {:,.0f} MiB, {}".format(*found).rstrip(", ")
                    rows.setdefault(phase, [phase]).append(cell)
    print(tabulate(rows.values(), ["", *(f"{n:,} events" for n in arguments.events)], "github"))


if __name__ == "__main__":
    main()
