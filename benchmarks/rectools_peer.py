"""RecTools' side of `rectools_race.py`, which runs this in RecTools' own environment."""

import json
import logging
import sys
import warnings
from pathlib import Path
from time import perf_counter, process_time

import numpy as np
import pandas as pd
from pytorch_lightning import Callback, Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import HSTUModel, SASRecModel
from rectools.models.nn.transformers.ligr import LiGRLayers

# RecTools pads to the window, and this one holds the whole history of nine users in ten on Beauty.
WINDOW = 15
SHARED = {"session_max_len": WINDOW, "n_factors": 64, "n_heads": 2, "dropout_rate": 0.4}
FAMILIES = {
    "SASRec": (SASRecModel, {}),
    "eSASRec": (SASRecModel, {"transformer_layers_type": LiGRLayers}),
    "HSTU": (HSTUModel, {"relative_time_attention": False}),
}
SETTINGS = [
    {"n_blocks": 2, "n_negatives": 128, "lr": 0.002},
    {"n_blocks": 1, "n_negatives": 64, "lr": 0.004},
]
PATIENCE = 4  # checks without a gain
TIMED_STEPS = 60


class StepClock(Callback):
    def __init__(self):
        self.times = []

    def on_train_batch_end(self, trainer, *_):
        self.times.append(perf_counter())
        self.steps_per_epoch = trainer.num_training_batches
        trainer.should_stop = len(self.times) > TIMED_STEPS


def build(family, settings, **trainer_options):
    def quiet_trainer():
        off = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
        return Trainer(**dict.fromkeys(off, False), **trainer_options)

    seed_everything(2020, verbose=False)
    model_class, own = FAMILIES[family]
    return model_class(
        get_trainer_func=quiet_trainer, loss="sampled_softmax", **SHARED, **own, **settings
    )


class Trial:
    def __init__(self, family, settings):
        self.family, self.settings, self.model = family, settings, build(family, settings)
        self.epochs, self.spent, self.scores = 0, 0.0, {}  # NDCG@10 by epoch

    def train(self, dataset, targets, seconds):
        """Until it has had these CPU seconds in all, or has stopped gaining."""
        while self.spent < seconds and self.epochs - self.best_epoch < 2 * PATIENCE:
            started = process_time()
            self.model.fit_partial(dataset, min_epochs=2, max_epochs=2)
            self.epochs, self.spent = self.epochs + 2, self.spent + process_time() - started
            self.scores[self.epochs] = score = ndcg(self.model, dataset, targets)
            print(f"{self.family} {self.settings}, epoch {self.epochs}: {score:.4f}", flush=True)

    @property
    def best_epoch(self):
        return max(self.scores, key=self.scores.get, default=0)

    @property
    def best(self):
        return self.scores[self.best_epoch]


def ndcg(model, dataset, targets):
    lists = model.recommend(
        targets.index, dataset, k=10, filter_viewed=True, on_unsupported_targets="ignore"
    )
    hits = lists[lists["item_id"].to_numpy() == targets[lists["user_id"]].to_numpy()]
    return float((1 / np.log2(1 + hits["rank"])).sum() / len(targets))


def search(dataset, targets, minutes):
    """Each family's better setting after a fifth of the time goes on, to its peak or the limit."""
    for family in FAMILIES:
        trials = [Trial(family, settings) for settings in SETTINGS]
        for trial in trials:
            trial.train(dataset, targets, 12 * minutes)
        best = max(trials, key=lambda trial: trial.best)
        best.train(dataset, targets, 60 * minutes)
        found = {"family": family, "settings": best.settings, "ndcg": best.best}
        yield found | {"epoch": best.best_epoch, "epochs": best.epochs}


def epoch_seconds(dataset, family, settings, precision):
    """Of the steps alone, with the making of their batches."""
    model = build(family, settings, callbacks=[StepClock()], precision=precision, max_epochs=1)
    (clock,) = (c for c in model.fit(dataset).fit_trainer.callbacks if isinstance(c, StepClock))
    return np.diff(clock.times).mean() * clock.steps_per_epoch


def timed(dataset, events, found):
    """Each gets the faster of two precisions, as if it reached the same NDCG in both."""
    targets = int((events.groupby("user_id").size() - 1).clip(upper=WINDOW).sum())
    for row in found:
        each = (epoch_seconds(dataset, row["family"], row["settings"], p) for p in (32, "bf16-mixed"))
        yield row | {"epoch_seconds": min(each), "targets": targets}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    events, targets = pd.read_csv("train.csv"), pd.read_csv("valid.csv")["item_id"]
    times = pd.to_datetime(events.pop("position"), unit="s")
    dataset = Dataset.construct(events.assign(datetime=times, weight=1.0))
    if sys.argv[1] == "search":
        rows = search(dataset, targets, float(sys.argv[2]))
    else:
        rows = timed(dataset, events, json.loads(Path("search.json").read_text()))
    Path(f"{sys.argv[1]}.json").write_text(json.dumps(list(rows), indent=1))
