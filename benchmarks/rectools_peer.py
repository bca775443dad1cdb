"""RecTools' side of `rectools_race.py`, which runs this in RecTools' own environment."""

import json
import logging
import sys
import warnings
from itertools import product
from pathlib import Path
from time import perf_counter, process_time

import numpy as np
import pandas as pd
import torch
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
    # It scores by cosine, and so needs a temperature. The split gives it no times.
    "HSTU": (
        HSTUModel,
        {"relative_time_attention": False, "lightning_module_kwargs": {"logits_t": 0.05}},
    ),
}
SETTINGS = [
    {"n_blocks": 2, "n_negatives": 128, "lr": 0.002},
    {"n_blocks": 1, "n_negatives": 64, "lr": 0.004},
]
PATIENCE = 8  # epochs without a gain
TIMED_STEPS = 30
SEARCH = Path("search.json")  # A search goes on after the trials that it holds.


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


def trial(dataset, targets, family, settings, minutes):
    """Train until NDCG@10 stops rising, or for these minutes of CPU."""
    model, scores, started, epoch = build(family, settings), {0: 0.0}, process_time(), 0
    while (
        epoch - max(scores, key=scores.get) < PATIENCE and process_time() - started < 60 * minutes
    ):
        model.fit_partial(dataset, min_epochs=2, max_epochs=2)
        scores[epoch := epoch + 2] = ndcg(model, dataset, targets)
        print(f"{family} {settings}, epoch {epoch}: {scores[epoch]:.4f}", flush=True)
    best = max(scores, key=scores.get)
    found = {"family": family, "settings": settings, "ndcg": scores[best]}
    return found | {"epoch": best, "epochs": epoch}


def ndcg(model, dataset, targets):
    lists = model.recommend(
        targets.index, dataset, k=10, filter_viewed=True, on_unsupported_targets="ignore"
    )
    hits = lists[lists["item_id"].to_numpy() == targets[lists["user_id"]].to_numpy()]
    return float((1 / np.log2(1 + hits["rank"])).sum() / len(targets))


def epoch_seconds(dataset, family, settings, precision, threads):
    """At the median step, with the making of its batch."""
    torch.set_num_threads(threads)
    model = build(family, settings, callbacks=[StepClock()], precision=precision, max_epochs=1)
    (clock,) = (c for c in model.fit(dataset).fit_trainer.callbacks if isinstance(c, StepClock))
    return np.median(np.diff(clock.times)) * clock.steps_per_epoch


def timed(dataset, events, found):
    """Each gets its fastest precision and thread count, as if it reached the same NDCG in all."""
    targets = int((events.groupby("user_id").size() - 1).clip(upper=WINDOW).sum())
    ways = list(product((32, "bf16-mixed"), {1, torch.get_num_threads()}))
    for row in found:
        seconds = min(epoch_seconds(dataset, row["family"], row["settings"], *way) for way in ways)
        yield row | {"epoch_seconds": seconds, "targets": targets}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    events, targets = pd.read_csv("train.csv"), pd.read_csv("valid.csv")["item_id"]
    times = pd.to_datetime(events.pop("position"), unit="s")
    dataset = Dataset.construct(events.assign(datetime=times, weight=1.0))
    found = json.loads(SEARCH.read_text()) if SEARCH.is_file() else []
    if sys.argv[1] == "search":
        for family, settings in list(product(FAMILIES, SETTINGS))[len(found) :]:
            found.append(trial(dataset, targets, family, settings, float(sys.argv[2])))
            SEARCH.write_text(json.dumps(found))
    else:
        Path("time.json").write_text(json.dumps(list(timed(dataset, events, found))))
