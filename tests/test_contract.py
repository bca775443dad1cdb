"""What every model must do."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch.testing import assert_close

from recbole_ext import Recommender
from recbole_ext.evaluation.evaluator import evaluate
from recbole_ext.model.base import TrainedRecommender
from tests.builders import (
    BASELINES,
    QUICK,
    TINY_T5,
    alone,
    first_batch,
    gradients,
    split_of,
    untrained,
)

MODELS = [
    ("GCB", {}),
    ("GCB", TINY_T5 | {"constrained": True, "beams": 400, "history_events": "target"}),
    ("GCB", {"use_codes": False}),
    ("TDBSR", {}),
    ("TDBSR", {"preset": "paper"}),
    ("TDBSR", {"preset": "bmlp"}),
    ("SASRec", {"multi_step": "feedback"}),
    ("BERT4Rec", {}),
    ("FPMC", {}),
    ("GRU4Rec", {}),
    *((name, {}) for name in BASELINES),
    ("Popularity", {}),
    ("Recency", {}),
    ("Trending", {}),
    ("BuyAgain", {}),
    ("SequentialRules", {}),
]
NETWORKS = [(name, settings) for name, settings in MODELS if "epochs" in QUICK[name]]
every_model = pytest.mark.parametrize(
    ("name", "settings"), MODELS, ids=[f"{n}-{s.get('preset')}" for n, s in MODELS]
)


@pytest.fixture
def built(name, settings, data_path):
    return untrained(name, "multi", data_path, target_len=2, **settings)


def lists(model, histories, exclude_seen=False, allowed=None):
    parts = [
        found for _, found in alone(model).ranked_batches(histories, 10, exclude_seen, allowed)
    ]
    return [torch.cat(column) for column in zip(*parts, strict=True)]


@every_model
def test_lists_are_full_distinct_sorted_and_filtered(built):
    model, split = built
    histories, allowed = split.test.histories, torch.arange(61) % 2 == 0
    items, scores = lists(model, histories, True, allowed)
    assert items.shape == (len(histories), 2, 10)
    assert (items.sort().values.diff() > 0).all()
    assert (scores.diff() <= 0).all()
    assert (allowed[items] & (items > 0)).all()
    rows, positions = histories.target_events()
    assert not (items[rows] == torch.from_numpy(histories.items[positions])[:, None, None]).any()


@every_model
def test_a_rows_scores_do_not_depend_on_its_batch(built):
    model, split = built
    together = lists(model, split.test.histories)[1]
    for row in (0, 7):
        assert_close(
            lists(model, split.test.histories[row : row + 1])[1][0],
            together[row],
            atol=1e-4,
            rtol=1e-4,
        )


@every_model
def test_nothing_at_or_after_a_target_reaches_its_lists(built):
    model, split = built
    histories = split.valid.histories
    outside = np.ones(len(histories.items), dtype=bool)
    outside[histories.events()[1]] = False
    changed = histories.with_columns(
        times=histories.times + 1e6 * outside,
        items=np.where(outside, 1, histories.items),
        behaviors=np.where(outside, 2, histories.behaviors),
        is_target=histories.is_target ^ outside,
    )
    changed = replace(changed, at=changed.times[histories.ends])
    assert_close(lists(model, histories, True), lists(model, changed, True), rtol=0, atol=0)


@every_model
def test_evaluation_changes_no_state(built):
    model, split = built
    before = copy.deepcopy(model.train().state_dict())
    assert (
        evaluate(alone(model), split.valid).metrics == evaluate(alone(model), split.valid).metrics
    )
    assert_close(model.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize(("name", "settings"), NETWORKS)
def test_recboles_predict_agrees_with_full_sort_predict(built):
    model, split = built
    batch = model.interaction(split.test.histories[:5])
    batch["item_id"] = torch.arange(1, 6)
    scores = model.full_sort_predict(batch)
    assert scores.shape == (5, 61)
    assert_close(model.predict(batch), scores[range(5), range(1, 6)])


@pytest.mark.parametrize(("name", "settings"), NETWORKS)
def test_every_parameter_gets_a_gradient(built):
    model, split = built
    assert isinstance(model, TrainedRecommender)
    batch = first_batch(model, split)
    found = gradients(model, model.train().calculate_loss(batch))
    wanted = [
        name
        for name, parameter in model.named_parameters()
        if parameter.requires_grad and parameter.numel()
    ]
    assert [name for name in wanted if name not in found or not found[name].any()] == []


@every_model
def test_metrics_from_the_saved_models_recommendations_equal_the_results(
    name, settings, trained, data_path
):
    result = trained(name, "multi", target_len=2, **settings)
    assert result.split_hash == split_of("multi", data_path=data_path, target_len=2).digest()
    recommender = Recommender.load(result.output_dir)
    targets = pd.read_csv(result.output_dir / "test_targets.tsv", sep="\t", dtype={"item_id": str})
    for ranking in ("all", "unseen"):
        found = recommender.recommend(
            result.output_dir / "test_histories.inter", 20, ranking == "unseen"
        )
        ranks = targets.merge(found, on=["user_id", "step", "item_id"], how="left")["rank"]
        ndcg = (1 / np.log2(ranks[ranks <= 10] + 1)).sum() / len(targets)
        assert result.test[ranking]["mndcg@10"] == pytest.approx(ndcg)
        assert result.test[ranking]["mhr@20"] == pytest.approx(ranks.notna().mean())


@every_model
def test_threads_give_the_lists_of_one_thread(built, three_threads):
    model, split = built
    model.batch_rows = lambda: 7
    found = lists(model, split.test.histories)
    torch.set_num_threads(1)
    assert_close(found, lists(model, split.test.histories))
