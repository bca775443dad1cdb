"""Add tiny models in today's format to `tests/saved_models/`: python -m tests.saved_models_maker"""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from recbole_ext import Recommender, run
from recbole_ext.system.storage import FORMAT_VERSION
from tests.builders import shop_events, write_dataset, write_log

SAVED = Path(__file__).parent / "saved_models"
LAYERS = {"hidden_size": 8, "inner_size": 8, "n_layers": 1, "n_heads": 2, "epochs": 3}
CODES = {"vector_size": 8, "codebook_size": 4, "target_len": 2}
TDBSR = {"embedding_size": 4, "inner_size": 4, "token_inner_size": 4, "n_layers": 1, "epochs": 3}
BY_DATE = {"split": "date", "valid_from": 0.5}  # With enough queries for the ranker's network.
KINDS = {
    "gcb": ("GCB", LAYERS | CODES | {"decoder_size": 8, "evidence_weight": 0.5}),
    "gcb-by-date": ("GCB", LAYERS | CODES | {"decoder_size": 8} | BY_DATE),
    "tdbsr-by-date": ("TDBSR", TDBSR | {"repeat_size": 4} | BY_DATE),
    "gcb-paper": (
        "GCB",
        LAYERS | CODES | {"preset": "paper", "head_size": 4, "rqvae_steps": 9, "constrained": True},
    ),
    "tdbsr": ("TDBSR", TDBSR | {"repeat_size": 4}),
    "tdbsr-paper": ("TDBSR", TDBSR | {"preset": "paper"}),
    "sasrec": ("SASRec", LAYERS),
    "bert4rec": ("BERT4Rec", LAYERS),
    "fpmc": ("FPMC", {"embedding_size": 4, "epochs": 3}),
    "popularity": ("Popularity", {}),
    "recency": ("Recency", {}),
    "trending": ("Trending", {}),
    "buy-again": ("BuyAgain", {}),
    "sequential-rules": ("SequentialRules", {}),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        titles = {f"i{n}": f"group{n // 10} size{n % 3}" for n in range(60)}
        write_dataset(scratch, "toy", shop_events(np.random.default_rng(0), users=12), titles)
        events = shop_events(np.random.default_rng(0), users=40)
        write_log(
            scratch,
            "log",
            [(u, i, 1_767_225_600 + n % 29 * 3600, b) for n, (u, i, b) in enumerate(events)],
            titles,
        )
        for kind, (model, settings) in KINDS.items():
            (folder := SAVED / f"format-{FORMAT_VERSION}" / kind).mkdir(parents=True)
            where = {"data_path": scratch, "checkpoint_dir": scratch, "state": "error"}
            shutil.copy(
                run(
                    model, "log" if "split" in settings else "toy", config_dict=settings | where
                ).output_dir
                / "model.safetensors",
                folder,
            )
            found = Recommender.load(folder).recommend(SAVED / "histories.inter", topk=3)
            found.to_csv(folder / "expected.tsv", sep="\t", index=False)
