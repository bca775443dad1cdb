"""Train one model by RecBole's usual script and by `run`, and compare their times and figures.

    python benchmarks/usual_script.py --model=GCB --dataset=amazon-beauty [--data_path=dataset]

Each side has a process of its own. `run` also scores the rules and a second ranking.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from time import perf_counter

import recbole_ext
from recbole_ext import Config, Trainer, create_dataset, data_preparation, run


def by_script(cls, name, settings):
    config = Config(model=cls, dataset=name, config_dict=settings | {"metric_decimal_place": 8})
    dataset = create_dataset(config)
    train, valid, test = data_preparation(config, dataset)
    model = cls(config, train.dataset).to(config["device"])
    trainer = Trainer(config, model)
    trainer.fit(train, valid)
    return trainer.evaluate(test)["ndcg@10"]


def by_run(cls, name, settings):
    return run(cls, name, config_dict=settings).test["all"]["mndcg@10"]


SIDES = {"script": by_script, "run": by_run}


def measure(arguments):
    cls = getattr(recbole_ext, arguments.model)
    with tempfile.TemporaryDirectory() as scratch:
        settings = {"data_path": arguments.data_path, "output_dir": scratch, "state": "warning"}
        started = perf_counter()
        score = SIDES[arguments.side](
            cls, arguments.dataset, settings | {"epochs": arguments.epochs}
        )
        print(json.dumps([perf_counter() - started, score]))


def compare():
    found = {}
    for side in SIDES:
        printed = subprocess.check_output([sys.executable, *sys.argv, f"--side={side}"])
        found[side] = seconds, score = json.loads(printed.splitlines()[-1])
        print(f"{side}: {seconds:.1f} s, test NDCG@10 {score:.8f}")
    assert found["script"][0] <= 1.1 * found["run"][0]
    assert found["script"][1] >= 0.9 * found["run"][1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="GCB", choices=["GCB", "TDBSR"])
    parser.add_argument("--dataset", default="amazon-beauty")
    parser.add_argument("--data_path", default="dataset")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    measure(arguments) if arguments.side else compare()
