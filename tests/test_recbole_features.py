"""A model class gets what RecBole would give it, from training events only."""

import shutil
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.model.abstract_recommender import SequentialRecommender
from torch.testing import assert_close

from recbole_ext import Config, InputError, Recommender, create_dataset, run
from recbole_ext.reports.suite import plan
from recbole_ext.runs.pipeline import run_settings
from tests.builders import first_batch, untrained, write_file
from tests.recbole_reference import stock_dataset

LOADED = {
    "inter": ["user_id", "item_id", "timestamp", "stars", "shop"],
    "item": ["item_id", "brand", "tags", "price"],
    "user": ["user_id", "age"],
}


@pytest.fixture(autouse=True)
def files(in_scratch_folder):
    rng = np.random.default_rng(0)
    events = [f"u{n % 20}\ti{rng.integers(25)}\t{n}\t{n % 5}\ts{n // 50}\n" for n in range(200)]
    header = "user_id:token\titem_id:token\ttimestamp:float\tstars:float\tshop:token\n"
    write_file(header + "".join(events))
    items = [f"i{n}\tb{n % 4}\t{' '.join('xyz'[: 1 + n % 3])}\t{n}\n" for n in range(25)]
    header = "item_id:token\tbrand:token\ttags:token_seq\tprice:float\n"
    write_file(header + "".join(items), suffix="item")
    users = "".join(f"u{n}\t{20 + n}\n" for n in range(20))
    write_file("user_id:token\tage:float\n" + users, suffix="user")


class Reader(SequentialRecommender):
    """Its scores rest on things that are not in its weights."""

    lists: ClassVar[list[str]] = ["timestamp_list"]

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.brands = dataset.get_item_feature()["brand"].to(self.device)
        counts = [dataset.item_counter[n] for n in range(self.n_items)]
        columns = np.asarray(dataset.inter_matrix("csr").sum(axis=0))[0]
        self.counts = torch.tensor(counts + columns, device=self.device).float()
        self.table = torch.nn.Embedding(dataset.num("brand"), config["width"] or 3)

    def calculate_loss(self, interaction):
        scores = self.full_sort_predict(interaction)
        return torch.nn.functional.cross_entropy(scores, interaction[self.ITEM_ID])

    def full_sort_predict(self, interaction):
        assert all(
            interaction[name].shape == interaction[self.ITEM_SEQ].shape for name in self.lists
        )
        first = self.table(self.brands[interaction[self.ITEM_SEQ][:, 0]])
        return first @ self.table(self.brands).T + self.counts


class StarReader(Reader):
    lists: ClassVar[list[str]] = ["stars_list", "shop_list"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "more",
    [{}, {"seq_len": {"tags": 2}, "normalize_field": ["stars"], "numerical_features": ["age"]}],
)
def test_batches_counts_and_features_are_recboles(more, monkeypatch):
    # As RecBole expects it to work, which pandas 3 has changed.
    monkeypatch.setattr(pd.Series, "agg", lambda s, f: s.map(f) if f is len else f(list(s)))
    settings = {"load_col": LOADED, "train_batch_size": 999, "MAX_ITEM_LIST_LENGTH": 4} | more
    stock = stock_dataset("d", "dataset", **settings).build()[0]
    model, split = untrained(Reader, "d", "dataset", **settings)
    ours, theirs = create_dataset(Config(Reader, "d", config_dict=settings)), stock[:]
    theirs = theirs[theirs["timestamp"].argsort()]
    for batch in (model.fields.joined(first_batch(model, split)), ours[:]):
        batch = batch[batch["timestamp"].argsort()]
        for name in theirs.columns:
            if name in ours.field2id_token:
                found = ours.id2token(name, batch[name].numpy())
                tokens = stock.field2id_token[name.removesuffix("_list")]
                assert (found == tokens[theirs[name]]).all(), name
            else:
                assert_close(batch[name], theirs[name], msg=name)
    assert all(ours.field2type[name] == stock.field2type[name] for name in ours.field2type)
    assert [ours.num(name) for name in ("brand", "tags", "age")] == [
        stock.num(name) for name in ("brand", "tags", "age")
    ]
    users, items = (ours.token2id(f, stock.field2id_token[f]) for f in ("user_id", "item_id"))
    assert {items[n]: count for n, count in stock.item_counter.items()} == ours.item_counter
    assert (ours.inter_matrix("csr")[users][:, items] != stock.inter_matrix("csr")).nnz == 0


@pytest.mark.parametrize("split", ["leave_k_out", "date"])
@pytest.mark.parametrize("model", [Reader, "SASRecF"])
def test_a_model_with_features_loads_without_the_data(model, split):
    features = {"selected_features": ["brand", "tags"]} if model == "SASRecF" else {}
    settings = {"epochs": 1, "split": split, "refit": False, "output_dir": "out"} | features
    result = run(model, "d", config_dict=settings)
    shutil.rmtree("dataset")
    recommender = Recommender.load("out", None if features else model)
    lists = recommender.recommend("out/test_histories.inter", exclude_seen=False)
    targets = np.loadtxt("out/test_targets.tsv", str, skiprows=1, usecols=(0, 2))
    listed = set(zip(lists["user_id"], lists["item_id"], strict=True))
    hit_rate = np.mean([tuple(row) in listed for row in targets])
    assert 0 < hit_rate == pytest.approx(result.test["all"]["mhr@10"])


def test_by_date_a_model_knows_no_later_token_count_or_range():
    settings = {"split": "date", "valid_from": 0.5, "normalize_all": True}
    dataset = create_dataset(Config(StarReader, "d", config_dict=settings))
    assert sorted(dataset.field2id_token["shop"][1:]) == ["s0", "s1"]
    assert (dataset.inter_matrix().sum(), dataset.item_counter.total()) == (100, 80)
    assert dataset[:]["timestamp"].max() == 1
    assert run(StarReader, "d", config_dict=settings | {"epochs": 1}).users == 20


def test_a_column_that_is_not_loaded_is_named():
    settings = {"epochs": 1, "load_col": LOADED | {"inter": LOADED["inter"][:3]}}
    with pytest.raises(InputError, match="StarReader reads stars_list.*load_col"):
        run(StarReader, "d", config_dict=settings)
    with pytest.raises(InputError, match="the column class is not loaded"):
        run("FDSA", "d", config_dict=settings)


def test_negatives_by_popularity_come_as_many_as_asked():
    negatives = {"distribution": "popularity", "sample_num": 50, "alpha": 2}
    model, split = untrained(
        "FPMC", "d", "dataset", train_neg_sample_args=negatives, train_batch_size=9999
    )
    seen = []
    model.stock.calculate_loss = lambda batch: seen.append(batch)
    model.calculate_loss(first_batch(model, split))
    drawn, counts = seen[0]["neg_item_id"], split.valid.item_counts.counts
    assert len(drawn) == 50 * 140
    assert (drawn != seen[0]["item_id"]).all()
    assert np.corrcoef(np.bincount(drawn, minlength=26), counts**2)[0, 1] > 0.97


def test_a_benchmark_gives_a_classs_own_settings_to_that_class_alone():
    shared = {"models": [Reader, "Popularity"], "dataset": "d", "width": 5}
    own, rule = plan(None, None, shared | {"eval_args": {"mode": "uni9"}})
    assert (own.settings.options, rule.settings.test_mode) == ({"width": 5}, "uni9")


def test_a_benchmark_gives_a_class_the_settings_that_another_model_has_too():
    shared = {"models": [Reader, "SASRec"], "dataset": "d", "hidden_size": 8}
    own, stock = plan(None, None, shared)
    assert own.settings.options["hidden_size"] == stock.settings.options["hidden_size"] == 8
    run_settings(own.settings.replace(epochs=1))  # Reader does not read it, which is no mistake.


def test_a_missing_number_is_its_columns_mean():
    prices = "".join(f"i{n}\t{'' if n == 3 else 8}\n" for n in range(25))
    write_file("item_id:token\tprice:float\n" + prices, suffix="item")
    config = Config(Reader, "d", None, {"load_col": {"inter": LOADED["inter"], "item": "*"}})
    assert create_dataset(config).get_item_feature()["price"][1:].tolist() == [8] * 25
