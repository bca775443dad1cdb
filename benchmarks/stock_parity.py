"""Check our rows and metrics against stock RecBole's on ml-100k, for three of its splits.

    python benchmarks/stock_parity.py --stock_python=PATH

PATH is the Python of an environment with RecBole and `numpy<2 pandas<2.3 scipy<1.14`. This script
trains SASRec here, and then runs itself there, where stock RecBole reads the same YAML, splits,
and evaluates with our weights. Times are rounded to float32 first, as RecBole rounds them.
"""

import argparse
import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import torch
import yaml
from safetensors.torch import load_file

NAME = "ml-rounded"
SPLITS = {
    "LS": {"split": {"LS": "valid_and_test"}, "group_by": "user"},
    "RS by user": {"split": {"RS": [0.8, 0.1, 0.1]}, "group_by": "user"},
    "RS over all events": {"split": {"RS": [0.8, 0.1, 0.1]}, "group_by": None},
}
SETTINGS = {
    "load_col": {"inter": ["user_id", "item_id", "timestamp"]},
    "train_neg_sample_args": None,
    "metrics": [
        *("Recall", "Hit", "NDCG", "MRR", "Precision", "MAP", "ItemCoverage"),
        *("AveragePopularity", "GiniIndex", "ShannonEntropy", "TailPercentage"),
    ],
    "tail_ratio": 0.8,  # The default tail is in no list.
    "topk": [10, 20],
    "valid_metric": "MRR@10",
    "metric_decimal_place": 10,
    "epochs": 1,
    "state": "error",
}


def digest(loader):
    """The count and a hash of a loader's users, histories and targets, by their ids."""
    dataset = loader.dataset
    rows, users, items = (
        dataset.inter_feat,
        *map(dataset.field2id_token.get, ("user_id", "item_id")),
    )
    columns = users[rows["user_id"]], items[rows["item_id_list"]], items[rows["item_id"]]
    lines = sorted(" ".join([user, *seen, item]) for user, seen, item in zip(*columns, strict=True))
    return [len(lines), hashlib.sha256("\n".join(lines).encode()).hexdigest()]


def ours(stock_python):
    from recbole_ext import Config, create_dataset, data_preparation, run
    from recbole_ext.settings.yaml_files import RECBOLE

    events = pd.read_csv(RECBOLE / "dataset_example/ml-100k/ml-100k.inter", sep="\t")
    del events["rating:float"]
    events["timestamp:float"] = events["timestamp:float"].astype("float32").astype("int64")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, NAME).mkdir()
        events.to_csv(Path(scratch, NAME, f"{NAME}.inter"), sep="\t", index=False)
        for label, split in SPLITS.items():
            protocol = {"data_path": scratch, "eval_args": split | {"order": "TO", "mode": "full"}}
            (file := Path(scratch, "run.yaml")).write_text(yaml.safe_dump(SETTINGS | protocol))
            result = run(
                "SASRec", NAME, [file], {"output_dir": f"{scratch}/run", "overwrite": True}
            )
            config = Config("SASRec", NAME, [file])
            rows = list(map(digest, data_preparation(config, create_dataset(config))))
            command = [stock_python, Path(__file__).absolute(), "--as_stock"]
            stock = json.loads(subprocess.check_output(command, cwd=scratch).splitlines()[-1])
            gaps = {
                f"{part} {name}": abs(getattr(result, part)["all"][name] - value)
                for part in ("valid", "test")
                for name, value in stock[part].items()
            }
            worst = max(gaps, key=gaps.get)
            print(
                f"{label}: {' / '.join(f'{count:,}' for count, _ in rows)} rows, "
                f"{'the same' if rows == stock['rows'] else 'DIFFERENT'}; the largest gap among "
                f"{len(gaps)} figures is {gaps[worst]:.1e}, in {worst}"
            )
            assert rows == stock["rows"]
            assert gaps[worst] < 5e-7


def theirs():
    from recbole.config import Config
    from recbole.data import create_dataset, data_preparation
    from recbole.model.sequential_recommender import SASRec
    from recbole.trainer import Trainer

    sys.argv = sys.argv[:1]
    config = Config(SASRec, NAME, ["run.yaml"])
    dataset = create_dataset(config)
    loaders = train, valid, test = data_preparation(config, dataset)
    model, saved = SASRec(config, train.dataset), load_file("run/model.safetensors")
    ids = ["[PAD]", *json.loads(saved["facts.json"].numpy().tobytes())["items"]]
    weights = {key: saved[f"model/stock.{key}"] for key in model.state_dict()}
    order = torch.tensor(pd.Index(ids).get_indexer(dataset.field2id_token["item_id"]))
    weights["item_embedding.weight"] = weights["item_embedding.weight"][order]
    model.load_state_dict(weights)
    trainer = Trainer(config, model.to(config.device))
    # RecBole 1.2.1's collector fails on these two, which are no tensors, so they go round it.
    counts = {"data.num_items": dataset.item_num, "data.count_items": train.dataset.item_counter}
    score = trainer.evaluator.evaluate
    trainer.evaluator.evaluate = lambda collected: score(collected._data_dict | counts)
    found = {"valid": trainer.evaluate(valid, False), "test": trainer.evaluate(test, False)}
    print(json.dumps(found | {"rows": list(map(digest, loaders))}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stock_python")
    parser.add_argument("--as_stock", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    theirs() if arguments.as_stock else ours(arguments.stock_python)
