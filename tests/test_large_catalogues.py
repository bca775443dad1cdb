"""What switches on by the catalogue's size, with the sizes lowered to fit tiny data."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from recbole_ext import Recommender, run
from recbole_ext.model import base
from recbole_ext.model.layers import item_table
from recbole_ext.model.lists import ItemFilter
from recbole_ext.model.tdbsr import index
from recbole_ext.model.tdbsr import model as tdbsr
from recbole_ext.training.trainer import Trainer
from tests.builders import QUICK, first_batch, untrained


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(item_table, "LARGE_CATALOGUE", 10)
    monkeypatch.setattr(tdbsr, "INDEXED_CATALOGUE", 10)
    monkeypatch.setattr(index, "_POPULAR", 8)


@pytest.mark.parametrize("name", ["GCB", "TDBSR"])
def test_a_step_moves_only_the_rows_that_it_scored(large, data_path, name):
    model, split = untrained(name, "shop", data_path, negatives=2, train_batch_size=2)
    tables = item_table.sparse_parameters(model)
    before = [table.detach().clone() for table in tables]
    batch = first_batch(model, split)
    Trainer(model.train()).step(batch, 0.01)
    in_batch = torch.cat([batch["item_id_list"].flatten(), batch["future_items"].flatten()])
    moved = [int((new != old).any(dim=1).sum()) for new, old in zip(tables, before, strict=True)]
    assert 0 < max(moved) <= len(in_batch.unique()) + 2 < 30


@pytest.mark.parametrize("name", ["GCB", "TDBSR"])
def test_a_sparse_run_learns_resumes_and_loads(large, data_path, monkeypatch, name):
    settings = QUICK[name] | {"data_path": data_path, "negatives": 16, "epochs": 4}
    whole = run(name, "shop", config_dict=settings | {"learning_rate": 0.02})
    assert whole.test["all"]["mhr@10"] > 0.5
    assert len(Recommender.load(whole.output_dir).recommend([["i1"]])) == 10

    def save_and_stop(trainer, save=Trainer._save_checkpoint):
        save(trainer)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_save_checkpoint", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            run(name, "shop", config_dict=settings | {"learning_rate": 0.02, "output_dir": "cut"})
    resumed = run(config_dict={"resume": True, "output_dir": "cut"})
    assert [epoch["loss"] for epoch in resumed.epochs] == [epoch["loss"] for epoch in whole.epochs]
    assert resumed.test == whole.test


@pytest.mark.parametrize("name", ["TDBSR"])
@pytest.mark.parametrize("allowed", [None, torch.arange(61) % 9 == 1], ids=["all", "a few"])
@torch.no_grad()
def test_shortlists_give_the_lists_of_scoring_every_item(
    large, data_path, monkeypatch, name, allowed
):
    monkeypatch.setattr(base, "_SPARE", 2)
    model, split = untrained(name, "multi", data_path, MAX_ITEM_LIST_LENGTH=12)
    histories = split.test.histories
    wanted = ItemFilter.of(histories, True, allowed)
    assert model.has_shortlists
    fast = model.rank(histories, 5, wanted)
    model.has_shortlists = False
    plain = model.rank(histories, 5, wanted)
    assert torch.equal(fast.items, plain.items)
    assert_close(fast.scores, plain.scores)


def test_the_index_finds_the_best_items_and_the_weight_of_the_rest():
    centres, n_items = torch.randn(300, 16), 30_000
    directions = F.normalize(centres[torch.randint(300, (n_items,))] + torch.randn(n_items, 16) / 2)
    bias, queries = torch.randn(n_items) / 5, 12 * F.normalize(centres[:50])
    found = index.ItemIndex(directions, bias, torch.rand(n_items)).search(queries, 100)
    logits = (queries @ directions.T + bias)[:, 1:]
    best = logits.topk(20).indices + 1
    assert (best[:, :, None] == found.items[:, None]).any(dim=2).float().mean() > 0.99
    totals = found.logits.logsumexp(dim=1).logaddexp(found.rest)
    assert (totals - logits.logsumexp(dim=1)).abs().mean() < 0.1
