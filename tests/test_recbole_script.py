"""RecBole's usual script, with our imports and with its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from recbole.utils.case_study import full_sort_topk
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import recbole_ext
from recbole_ext import (
    GCB,
    TDBSR,
    Config,
    InputError,
    Recommender,
    Trainer,
    create_dataset,
    data_preparation,
)
from recbole_ext.recbole.registry import stock
from tests.builders import QUICK, events_of, write_dataset


def prepared(cls, name, data_path, **settings):
    settings = {"data_path": data_path, "metric_decimal_place": 9} | QUICK[cls.__name__] | settings
    config = Config(model=cls, dataset=name, config_dict=settings)
    train, valid, test = data_preparation(config, create_dataset(config))
    model = cls(config, train.dataset).to(config["device"])
    return model, Trainer(config, model), train, valid, test


@pytest.mark.parametrize(
    ("cls", "name", "settings"),
    [(GCB, "shop", {}), (GCB, "multi", {"target_len": 2}), (TDBSR, "multi", {"split": "date"})],
)
def test_the_script_trains_the_model_that_run_does(trained, data_path, cls, name, settings):
    _, trainer, train, valid, test = prepared(cls, name, data_path, **settings)
    score, best = trainer.fit(train, valid)
    found, result = trainer.evaluate(test), trained(cls, name, metrics=["MRR"], **settings)
    assert list(found)[:15:3] == ["recall@5", "mrr@5", "ndcg@5", "hit@5", "precision@5"]
    assert score == result.valid["all"]["mndcg@10"] == pytest.approx(best["ndcg@10"])
    assert found["mrr@20"] == pytest.approx(result.test["all"]["mrr@20"])
    assert trainer.evaluate(valid) == best
    folders = Path(trainer.saved_model_file).parent, result.output_dir
    ours, runs = (Recommender.load(f).recommend([[("i1", "buy")]]) for f in folders)
    assert ours.equals(runs)


@pytest.mark.parametrize("cls", [GCB, TDBSR])
def test_our_loaders_rows_keep_behaviors_and_time_gaps(data_path, cls):
    model, _, train, valid, _ = prepared(cls, "multi", data_path, split="date", valid_from=0.5)
    assert model.calculate_loss(next(iter(train)).to(model.device)).isfinite()
    ((rows, *_),) = valid
    rows = rows[rows["item_length"] > 0].to(model.device)
    with torch.no_grad():
        for parameter in model.eval().parameters():  # Some start at zero.
            parameter += 0.05 * torch.randn_like(parameter)
        assert model.full_sort_predict(rows).equal(model.core.full_sort_predict(rows))


def test_a_class_runs_as_its_name_does(trained):
    assert trained(GCB).test == trained("GCB").test


class DoubledLoss(TDBSR):
    def calculate_loss(self, interaction):
        return 2 * super().calculate_loss(interaction)


def test_a_subclass_runs_as_a_class_of_the_users_own(trained):
    result = trained(DoubledLoss, epochs=1, learning_rate=0.01, repeat_size=16)
    assert (result.model, result.ranker) == ("DoubledLoss", False)
    assert result.test["all"]["mhr@10"] > 0.3


@pytest.mark.parametrize("cls", [stock.SASRec, stock.BERT4Rec])
def test_the_script_trains_the_very_model_that_it_is_given(data_path, cls):
    model, trainer, train, valid, test = prepared(cls, "shop", data_path)
    model.position_embedding.requires_grad_(False)
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    assert model.calculate_loss(next(iter(train)).to(model.device)).isfinite()
    checks = []
    trainer.fit(train, valid, callback_fn=lambda epoch, score: checks.append(epoch))
    same = [name for name, tensor in model.state_dict().items() if tensor.equal(before[name])]
    assert "position_embedding.weight" in same
    assert "item_embedding.weight" not in same
    assert checks[-1] == 1
    fresh = prepared(cls, "shop", data_path)[1]
    assert fresh.evaluate(test, model_file=trainer.saved_model_file) == trainer.evaluate(test)


def test_without_validation_or_saving_it_trains_every_epoch_and_writes_nothing(data_path):
    model, trainer, train, _, test = prepared(TDBSR, "shop", data_path, use_gpu=False)
    with pytest.raises(InputError, match="call fit first"):
        trainer.evaluate(test)
    trainer.config["epochs"] = 3
    assert trainer.fit(train, saved=False) == (None, None)
    assert (len(trainer.train_loss_dict), os.listdir()) == (3, [])
    users = test.dataset.inter_feat["user_id"].numpy()
    lists = full_sort_topk(users, model, test, 10).indices
    hit_rate = (lists == test.dataset.inter_feat["item_id"][:, None]).any(dim=1).float().mean()
    assert trainer.evaluate(test)["hit@10"] == pytest.approx(float(hit_rate))


def test_the_script_leaves_curves_beside_its_model(data_path):
    _, trainer, train, valid, _ = prepared(stock.GRU4Rec, "shop", data_path, output_dir="out")
    trainer.fit(train, valid)
    losses = EventAccumulator("out/tensorboard/fit").Reload().Scalars("train/loss")
    assert [e.value for e in losses] == pytest.approx(list(trainer.train_loss_dict.values()))
    assert os.listdir() == ["out"]


STOCK_SCRIPT = """
import json, os
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.trainer import Trainer
from recbole.utils import init_seed
from recbole.utils.case_study import full_sort_topk
from recbole_ext import GCB, TDBSR

for cls in (GCB, TDBSR):
    config = Config(model=cls, dataset="d", config_dict=json.loads(os.environ[cls.__name__]))
    init_seed(config["seed"], config["reproducibility"])
    dataset = create_dataset(config)
    train, valid, test = data_preparation(config, dataset)
    model = cls(config, train.dataset).to(config["device"])
    trainer = Trainer(config, model)
    trainer.fit(train, valid)
    top = full_sort_topk(dataset.token2id("user_id", ["u3"]), model, test, 1, config["device"])
    item = dataset.id2token("item_id", top.indices.item())
    print(json.dumps([trainer.evaluate(test)["hit@1"], item]))
"""


@pytest.mark.skipif(int(np.__version__.split(".")[0]) > 1, reason="stock RecBole needs NumPy 1")
def test_both_models_learn_a_cycle_in_stock_recboles_script():
    events = events_of((start + np.arange(8)) % 20 for start in range(60))
    write_dataset("dataset", "d", [(*event, "ab"[n % 2]) for n, event in enumerate(events)])
    shared = {
        "load_col": {"inter": ["user_id", "item_id", "timestamp", "behavior"]},
        "eval_args": {"split": {"LS": "valid_and_test"}, "order": "TO"}
        | {"mode": {"valid": "uni19", "test": "full"}},
        "epochs": 16,
        "eval_step": 8,
        "learning_rate": 0.01,
        "train_batch_size": 64,
        "topk": [1, 10],
        "MAX_ITEM_LIST_LENGTH": 8,
    }
    environment = os.environ | {
        "GCB": json.dumps(QUICK["GCB"] | shared),
        "TDBSR": json.dumps(shared | {"embedding_size": 32, "train_neg_sample_args": None}),
        "PYTHONPATH": str(Path(recbole_ext.__file__).parents[1]),
        "OMP_NUM_THREADS": str(torch.get_num_threads()),
        "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1",  # RecBole's own checkpoints are pickles.
    }
    printed = subprocess.check_output([sys.executable, "-c", STOCK_SCRIPT], env=environment)
    (gcb, first), (tdbsr, second) = map(json.loads, printed.splitlines()[-2:])
    assert min(gcb, tdbsr) > 0.9
    assert first == second == "i10"


def test_a_model_file_that_has_learnt_the_test_is_refused(data_path):
    _, trainer, train, valid, test = prepared(stock.SASRec, "shop", data_path, epochs=1, refit=True)
    trainer.fit(train, valid)
    with pytest.raises(InputError, match="has learnt the held-out events"):
        trainer.evaluate(test, model_file=trainer.saved_model_file)
