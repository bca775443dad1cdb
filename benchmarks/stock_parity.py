"""Check our run against stock RecBole's on ml-100k, with times replaced by ranks.

    python benchmarks/stock_parity.py --stock_python=PATH

PATH is the Python of an environment with RecBole and `numpy<2 pandas<2.3 scipy<1.14
setuptools<80`. This script trains here, and then runs itself there, where stock RecBole reads,
splits and evaluates with our weights.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import torch
from safetensors.torch import load_file

NAME = "ml-ranks"


def ours(stock_python):
    from recbole_ext import run, tune_process
    from recbole_ext.settings.yaml_files import RECBOLE

    tune_process()
    events = pd.read_csv(RECBOLE / "dataset_example/ml-100k/ml-100k.inter", sep="\t")
    events["timestamp:float"] = events["timestamp:float"].rank(method="first")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, NAME).mkdir()
        events.to_csv(Path(scratch, NAME, f"{NAME}.inter"), sep="\t", index=False)
        for model in ("SASRec", "FPMC"):
            settings = {"data_path": scratch, "output_dir": Path(scratch, model), "epochs": 3}
            result = run(model, NAME, config_dict=settings | {"state": "error", "ranker": False})
            command = [stock_python, Path(__file__).absolute(), f"--evaluate={model}"]
            stock = json.loads(subprocess.check_output(command, cwd=scratch).splitlines()[-1])
            for part, metrics in stock.items():
                for name, value in metrics.items():
                    own = getattr(result, part)["all"]["m" + name.replace("hit", "hr")]
                    print(f"{model} {part} {name}: ours {own:.6f}, stock {value:.6f}")
                    assert abs(own - value) < 1e-6


def theirs(name):
    from recbole.config import Config
    from recbole.data import create_dataset, data_preparation
    from recbole.model import sequential_recommender
    from recbole.trainer import Trainer

    sys.argv = sys.argv[:1]
    settings = {
        "data_path": ".",
        "metrics": ["Hit", "NDCG"],
        "topk": [5, 10, 20],
        "valid_metric": "NDCG@10",
    }
    settings |= {
        "load_col": {"inter": ["user_id", "item_id", "timestamp"]},
        "metric_decimal_place": 8,
    }
    settings |= {"train_neg_sample_args": None} if name == "SASRec" else {}
    config = Config(getattr(sequential_recommender, name), NAME, config_dict=settings)
    dataset = create_dataset(config)
    _, valid, test = data_preparation(config, dataset)
    model, saved = (
        getattr(sequential_recommender, name)(config, dataset),
        load_file(f"{name}/model.safetensors"),
    )
    facts = json.loads(saved["facts.json"].numpy().tobytes())
    weights = {key: saved[f"model/stock.{key}"] for key in model.state_dict()}
    for field, ids in (("user_id", facts["users"]), ("item_id", facts["items"])):
        rows = torch.tensor(pd.Index(["[PAD]", *ids]).get_indexer(dataset.field2id_token[field]))
        weights |= {key: table[rows] for key, table in weights.items() if len(table) == len(rows)}
    model.load_state_dict(weights)
    trainer = Trainer(config, model.to(config["device"]))
    parts = {"valid": valid, "test": test}
    print(json.dumps({part: trainer.evaluate(data, False) for part, data in parts.items()}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stock_python")
    parser.add_argument("--evaluate", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    theirs(arguments.evaluate) if arguments.evaluate else ours(arguments.stock_python)
