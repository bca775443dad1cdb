import numpy as np
import pytest
import torch
from recbole.evaluator.metrics import NDCG, Hit
from scipy import stats

from recbole_ext import run
from recbole_ext.evaluation.evaluator import evaluate
from recbole_ext.evaluation.metrics import NO_TARGET, summarize
from recbole_ext.evaluation.significance import holm, interval, paired_p_value
from tests.builders import QUICK, alone, events_of, untrained, write_dataset


@pytest.mark.parametrize(
    ("hits", "mean", "geometric"), [([392, 160], 0.0276, 0.0250), ([333, 183, 262], 0.0259, 0.0252)]
)
def test_the_papers_worked_figures(hits, mean, geometric):
    metrics = summarize((np.arange(10_000)[:, None] < hits).astype(int), [5])
    assert (round(metrics["mhr@5"], 4), round(metrics["shr@5"], 4)) == (mean, geometric)
    assert metrics["step2_hr@5"] == pytest.approx(hits[1] / 10_000)


@pytest.mark.parametrize("ranking", ["all", "unseen"])
def test_at_k_1_the_metrics_equal_recboles(data_path, ranking, monkeypatch):
    monkeypatch.setattr(np, "float", float, raising=False)  # RecBole's NDCG still uses it.
    model, split = untrained("SASRec", "shop", data_path)
    batch = model.interaction(split.test.histories)
    scores = model.stock.full_sort_predict(batch).detach()
    scores[:, 0] = -torch.inf
    if ranking == "unseen":
        scores.scatter_(1, batch["item_id_list"], -torch.inf)
    hits, ones = scores.topk(20).indices.numpy() == split.test.targets, np.ones(len(scores), int)
    settings = {"topk": [20], "metric_decimal_place": 8}
    theirs = {"hr": Hit(settings).metric_info(hits), "ndcg": NDCG(settings).metric_info(hits, ones)}
    ours = evaluate(alone(model), split.test, ranking).metrics
    assert ours["mhr@20"] > 0
    for name, values in theirs.items():
        for cutoff in (5, 10, 20):
            assert ours[f"m{name}@{cutoff}"] == pytest.approx(values.mean(axis=0)[cutoff - 1])


@pytest.mark.parametrize("model", ["GCB", "TDBSR"])
def test_random_sequences_score_at_chance(model):
    write_dataset("dataset", "d", events_of(np.random.default_rng(0).integers(100, size=(1000, 6))))
    result = run(model, "d", config_dict=QUICK[model] | {"train_batch_size": 256})
    assert result.test["all"]["mhr@10"] == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("GCB", {}),
        ("GCB", {"rerank": False, "input_dropout_prob": 0, "hidden_dropout_prob": 0, "epochs": 48}),
        ("TDBSR", {"embedding_size": 32}),
        ("SASRec", {"hidden_dropout_prob": 0, "attn_dropout_prob": 0, "multi_step": "feedback"}),
    ],
)
def test_a_cycle_is_predicted_at_all_three_steps(model, settings):
    write_dataset("dataset", "d", events_of((start + np.arange(13)) % 40 for start in range(120)))
    more = {
        "target_len": 3,
        "epochs": 24,
        "learning_rate": 0.01,
        "train_batch_size": 64,
        "topk": [1, 10],
    }
    result = run(model, "d", config_dict=QUICK[model] | more | settings)
    assert min(result.test["all"][f"step{step}_hr@1"] for step in (1, 2, 3)) > 0.9


def test_coverage_is_the_share_of_items_in_anyones_top_10(trained):
    coverage = trained("Popularity").coverage
    assert coverage["all"] == pytest.approx(10 / 60)
    assert coverage["unseen"] > coverage["all"]


@pytest.mark.parametrize(("repeats", "better"), [(True, "all"), (False, "unseen")])
def test_the_ranking_that_is_better_on_validation_is_chosen(repeats, better):
    rng = np.random.default_rng(0)
    sequences = [rng.choice(8, 8, replace=repeats) for _ in range(40)]
    write_dataset("dataset", "d", events_of(sequences))
    assert run("Recency", "d").choices["ranking"] == better


def test_holms_correction():
    assert holm(np.array([0.04, 0.01, 0.03, 0.9])) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_pairing_finds_a_small_steady_gain_that_the_intervals_miss():
    rng = np.random.default_rng(0)
    theirs = rng.random(200)
    ours = theirs + rng.normal(0.01, 0.01, 200)
    assert interval(ours) == pytest.approx(stats.ttest_1samp(ours, 0).confidence_interval())
    assert interval(ours)[0] < interval(theirs)[1]
    assert paired_p_value(ours, theirs) < 1e-6
    assert paired_p_value(ours, ours) == 1


def test_a_step_counts_only_the_queries_that_have_it():
    metrics = summarize(np.array([[1, 1], [0, NO_TARGET]]), [10])
    assert (metrics["step1_hr@10"], metrics["step2_hr@10"], metrics["mhr@10"]) == (0.5, 1, 0.75)
