"""The same YAML gives RecBole's rows, and the same lists its metrics."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from recbole.evaluator import Evaluator

from recbole_ext import InputError, Result, run
from recbole_ext.data.splits.base import Queries
from recbole_ext.data.training_facts import training_targets
from recbole_ext.evaluation.evaluator import evaluate
from recbole_ext.evaluation.sampling import draw_negatives, sampled_lists
from recbole_ext.settings.types import RECBOLE_METRICS
from recbole_ext.training.fitting import Fitter
from tests.builders import QUICK, alone, settings_of, split_of, untrained, write_file
from tests.recbole_reference import stock_dataset

COLUMNS = {"inter": ["user_id", "item_id", "timestamp"]}


def write_log():
    """Users with 1 to 24 events, in no order, on few distinct days. Some items are not listed."""
    rng = np.random.default_rng(1)
    users = rng.permutation(np.repeat(np.arange(48), 1 + np.arange(48) // 2))
    lines = [f"u{u}\ti{rng.integers(30)}\t{rng.integers(20)}\t{'ab'[u % 2]}\n" for u in users]
    write_file("user_id:token\titem_id:token\ttimestamp:float\tbehavior:token\n" + "".join(lines))
    items = "".join(f"i{n}\t{n}\n" for n in range(26))
    write_file("item_id:token\tprice:float\n" + items, suffix="item")


def our_rows(ids, histories, targets):
    return Counter(
        (ids.users.tokens[user], *ids.items.tokens[[*histories.items[start:end], target]])
        for user, start, end, target in zip(
            histories.users, histories.starts, histories.ends, targets, strict=True
        )
    )


def stock_rows(part):
    if len(part) == 0:
        return Counter()
    rows, tokens = part.inter_feat, part.field2id_token
    fields = [rows[name].tolist() for name in ("user_id", "item_id_list", "item_length", "item_id")]
    return Counter(
        (tokens["user_id"][user], *tokens["item_id"][[*items[:length], target]])
        for user, items, length, target in zip(*fields, strict=True)
    )


def eval_args(split, **more):
    return {"eval_args": {"split": split, "order": "TO"} | more}


WITH_ITEMS = {"load_col": COLUMNS | {"item": ["item_id", "price"]}}
CHEAP = {"val_interval": {"price": "[0,20)"}}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "settings",
    [
        {},
        *(eval_args({"LS": form}) for form in ("valid_and_test", "valid_only", "test_only")),
        eval_args({"RS": [0.8, 0.1, 0.1]}),
        eval_args({"RS": [6, 1, 3]}, group_by=None),
        eval_args({"RS": [0.7, 0, 0.3]}),
        eval_args({"RS": [0.7, 0, 0.3]}, group_by="none"),
        eval_args({"RS": [0.9, 0.1, 0]}),
        {"load_col": {"inter": "*"}},
        {"filter_inter_by_user_or_item": True},
        WITH_ITEMS,
        WITH_ITEMS | CHEAP,
        WITH_ITEMS | CHEAP | {"filter_inter_by_user_or_item": False},
    ],
    ids=str,
)
def test_rows_are_recboles(settings):
    write_log()
    settings = {"load_col": COLUMNS} | settings
    train, valid, test = map(stock_rows, stock_dataset("d", "dataset", **settings).build())
    split = split_of(**settings)
    events = split.tested.events
    rows, positions = training_targets(events, settings_of(**settings))
    assert our_rows(split.ids, events[rows].until(positions), events.items[positions]) == train
    assert our_rows(split.ids, split.test.histories, split.test.targets[:, 0]) == test
    ours = our_rows(split.ids, split.valid.histories, split.valid.targets[:, 0])
    assert ours == valid if valid else ours.keys() < train.keys()


def test_a_ratios_later_targets_stay_in_their_part():
    write_file(
        "user_id:token\titem_id:token\ttimestamp:float\n"
        + "".join(f"u\t{n}\t{n}\n" for n in range(11))
    )
    split = split_of(split="ratio", split_ratios="6,2,2", target_len=2)
    assert split.ids.items.tokens[split.valid.targets].tolist() == [["7", "8"], ["8", "[PAD]"]]


def test_with_nothing_to_test_on_only_validation_is_reported(trained):
    result = trained("GCB", **eval_args({"LS": "valid_only"}))
    assert result.test == {"all": {}, "unseen": {}}
    assert "valid" in str(result)
    assert "\ntest" not in str(result)


def test_split_files_need_no_validation_part():
    header = "session_id:token\titem_id_list:token_seq\titem_id:token\n"
    for part, count in (("train", 30), ("test", 7)):
        rows = "".join(f"{part}{n}\t{n % 9} {n % 9 + 1}\t{n % 9 + 2}\n" for n in range(count))
        write_file(header + rows, "tmall-session", f"{part}.inter")
    split = split_of("tmall-session", alias_of_item_id=["item_id_list"])
    assert [len(p) for p in (split.train, split.valid, split.tested.events, split.test)] == [
        27,
        3,
        30,
        7,
    ]
    assert run("GRU4Rec", "tmall-session", config_dict={"epochs": 1}).users == 7


@pytest.mark.parametrize("tail_ratio", [0.3, 12])
def test_all_metrics_are_recboles_at_each_step(data_path, monkeypatch, tail_ratio):
    asked = {"metrics": RECBOLE_METRICS, "topk": [3, 10], "tail_ratio": tail_ratio}
    model, split = untrained("TDBSR", "shop", data_path, target_len=2, **asked)
    ours = evaluate(alone(model), split.test).metrics
    ((_, lists),) = alone(model).ranked_batches(split.test.histories, 10, False)
    counts, numbers = split.test.item_counts
    monkeypatch.setattr(np, "float", float, raising=False)  # RecBole's classes still use it.
    for step in (0, 1):
        items = lists.items[:, step]
        hits = items == torch.from_numpy(split.test.targets[:, step, None])
        data = {
            "rec.items": torch.from_numpy(numbers)[items],
            "rec.topk": torch.nn.functional.pad(hits.int(), (0, 1), value=1),
            "data.num_items": 61,
            "data.count_items": {n: c for n, c in zip(numbers, counts, strict=True) if c},
        }
        theirs = Evaluator(asked | {"metric_decimal_place": 12}).evaluate(data)
        assert len(theirs) == 22
        assert {key: ours[f"step{step + 1}_{key}"] for key in theirs} == pytest.approx(theirs)
    assert ours["mrr@10"] == pytest.approx((ours["step1_mrr@10"] + ours["step2_mrr@10"]) / 2)


def test_metrics_cope_with_new_users_new_items_and_missing_steps():
    write_log()
    settings = {"split": "date", "valid_from": 0.05, "test_from": 0.1, "target_len": 12}
    settings |= {"target_behavior": None, "metrics": RECBOLE_METRICS}
    split = split_of(**settings)
    assert (split.test.targets == 0).any()
    assert (split.test.targets >= split.tested.catalogue.n_items).any()
    assert (split.test.histories.lengths == 0).any()
    for mode in ("full", "pop5"):
        result = run("Recency", "d", config_dict=settings | {"test_mode": mode})
        for metrics in (result.test["all"], result.references["BuyAgain"]["unseen"]):
            assert np.isfinite(list(metrics.values())).all()
            assert 0 < metrics["itemcoverage@20"] <= 1


def test_a_metric_of_which_less_is_better_keeps_its_least_epoch(trained):
    result = trained("GRU4Rec", epochs=4, valid_metric="GiniIndex@10", learning_rate=0.02)
    scores = [epoch["valid_score"] for epoch in result.epochs]
    assert len(set(scores)) == 4
    assert result.best_epoch == 1 + np.argmin(scores)
    assert "giniindex@10" in str(result)


def test_negatives_follow_the_weights_and_are_never_the_target():
    bounds, rng = np.cumsum([0, 1, 4, 0, 3]), np.random.default_rng(0)
    drawn = draw_negatives(bounds, np.array([2, 99]), 8000, rng)
    shares = np.array([np.bincount(row, minlength=5) / 8000 for row in drawn])
    assert shares == pytest.approx(np.array([[0, 2, 0, 0, 6], [0, 1, 4, 0, 3]]) / 8, abs=0.02)


@pytest.mark.parametrize("model", ["GCB", "TDBSR", "SASRec", "Trending"])
def test_a_sampled_list_orders_the_target_and_its_sample(data_path, model):
    settings = settings_of("shop", model, data_path=data_path, target_len=2, **QUICK[model])
    split = split_of("shop", data_path=data_path, target_len=2, test_mode="uni6")
    stages, queries = Fitter().prepare(settings, split.before_valid, {}), split.test[:32]
    ((_, lists),) = sampled_lists(stages, queries, 10, False)
    drawn = draw_negatives(np.arange(61), queries.targets[:, 0], 6, np.random.default_rng(0))
    for row, step in np.ndindex(32, 2):
        assert set(lists[row, step]) - {0} == {queries.targets[row, step], *drawn[row]}
    if not settings.ranker:
        full = evaluate(stages, Queries(queries.histories, queries.targets)).ranks
        assert (evaluate(stages, queries).ranks <= full)[full > 0].all()


def test_sampled_figures_are_marked_and_kept_apart(trained):
    from recbole_ext.reports.finished import Finished
    from recbole_ext.reports.table import summarize

    sampled = trained("Popularity", eval_args={"mode": {"valid": "full", "test": "uni20"}})
    full = trained("Popularity")
    assert Result.load(sampled.output_dir).test_mode == "uni20"
    assert sampled.split_hash != full.split_hash
    assert sampled.test["all"]["mhr@10"] > full.test["all"]["mhr@10"]
    valid, test = str(sampled).split("\n\n")[1:3]
    assert ("uni20" in valid, "HR@10 (uni20)" in test, "valid" in test) == (False, True, False)
    with pytest.raises(InputError, match="full, uni20 do not compare"):
        summarize([Finished("", "", {}, result) for result in (sampled, full)])
    assert Path(sampled.output_dir, "test_targets.tsv").is_file()


def test_pop_mode_draws_by_training_counts(data_path):
    split = split_of("shop", data_path=data_path, test_mode="pop5")
    settings = settings_of("shop", "Popularity", data_path=data_path)
    counts = split.test.item_counts._replace(counts=np.bincount([7], minlength=61))
    queries = replace(split.test[:8], item_counts=counts)
    ((_, lists),) = sampled_lists(
        Fitter().prepare(settings, split.before_valid, {}), queries, 10, False
    )
    for items, target in zip(lists[:, 0], queries.targets[:, 0], strict=True):
        assert set(items) - {0} == {7, target}
