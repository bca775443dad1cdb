"""RecTools' side of `rectools_race.py`, which runs this in RecTools' own environment."""

import json
import logging
import sys
import warnings
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from pytorch_lightning import Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel

CHECK_EVERY = 100  # seconds of training
# RecTools pads to the window, and this one holds the whole history of nine users in ten on Beauty.
SETTINGS = {"session_max_len": 15, "n_factors": 64, "n_blocks": 2, "n_heads": 2}
SETTINGS |= {"loss": "sampled_softmax", "n_negatives": 128, "dropout_rate": 0.4, "lr": 0.002}


def quiet_trainer():
    off = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    return Trainer(**dict.fromkeys(off, False))


def ndcg(model, dataset, targets):
    lists = model.recommend(
        targets.index, dataset, k=10, filter_viewed=True, on_unsupported_targets="ignore"
    )
    hits = lists[lists["item_id"].to_numpy() == targets[lists["user_id"]].to_numpy()]
    return float((1 / np.log2(1 + hits["rank"])).sum() / len(targets))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    seed_everything(2020)
    events, targets = pd.read_csv("train.csv"), pd.read_csv("valid.csv")["item_id"]
    times = pd.to_datetime(events.pop("position"), unit="s")
    dataset = Dataset.construct(events.assign(datetime=times, weight=1.0))
    model = SASRecModel(get_trainer_func=quiet_trainer, **SETTINGS)
    checks, seconds, epochs, limit = [], 0.0, 0, 60 * float(sys.argv[1])
    while seconds < limit:
        started = perf_counter()
        model.fit_partial(dataset, min_epochs=1, max_epochs=1)
        seconds, epochs = seconds + perf_counter() - started, epochs + 1
        if seconds >= min(limit, CHECK_EVERY * (len(checks) + 1)):
            checks.append({"seconds": seconds, "ndcg": ndcg(model, dataset, targets)})
            print(f"epoch {epochs}, {seconds:.0f} s: NDCG@10 {checks[-1]['ndcg']:.4f}", flush=True)
    Path("checks.json").write_text(json.dumps(checks))
