"""The second stage: its features against plain versions, its fitting, and its fallback."""

import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from recbole_ext import Recommender, run
from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.vocabulary import Vocabulary
from recbole_ext.evaluation.evaluator import evaluate
from recbole_ext.model.lists import ItemFilter, RankedLists
from recbole_ext.model.sparse_scores import Cells, first_allowed
from recbole_ext.ranking.features import FEATURES
from recbole_ext.ranking.features.base import COMPARED, Request
from recbole_ext.ranking.network import FOLDS, Examples, RankerNetworks
from recbole_ext.ranking.ranker import Ranker, _inputs
from recbole_ext.ranking.shared_search import lists_under
from recbole_ext.ranking.stages import Stages, build_ranker
from recbole_ext.training.fitting import Fitter
from tests.builders import (
    QUICK,
    alone,
    events_of,
    histories_of,
    no_filter,
    settings_of,
    split_of,
    untrained,
    write_dataset,
)


def read(name, train, histories, now=None, embedders=(), **settings):
    """A feature's evidence, in a catalogue of the items 1 to 9."""
    nothing = Vocabulary([])
    feature = FEATURES[name](settings_of(**settings))
    feature.fit(Catalogue(nothing, Vocabulary(list("123456789")), nothing, None), train)
    latest = torch.from_numpy(histories.within(10, 2).latest_items(COMPARED))
    now = histories.last_values("times") if now is None else np.array(now)
    return feature.read(Request(histories, now, latest, 10, 1, no_filter(), embedders))


def describe(name, train, history, items, **options):
    evidence = read(name, histories_of(train), histories_of([history]), **options)
    return evidence.describe(torch.tensor([items]))[0]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 5), st.integers(-9, 9)), max_size=30))
def test_cells_sum_look_up_and_rank_as_a_dense_table_does(entries):
    rows, items, values = np.array(entries, dtype=np.int64).reshape(-1, 3).T
    dense, present = np.zeros((3, 7), np.float32), np.zeros((3, 7), bool)
    np.add.at(dense, (rows, items), values)
    present[rows, items] = True
    cells = Cells.of(rows, items, 3)
    totals = cells.sum(torch.tensor(values).float())
    assert np.array_equal(
        cells.look_up(totals[:, None], torch.arange(7).repeat(3, 1))[:, :, 0], dense
    )
    for row, found in enumerate(cells.best(totals, 2, no_filter()).items.tolist()):
        plain = sorted(np.flatnonzero(present[row]), key=lambda item: -dense[row, item])
        assert found == [*plain, 0, 0][:2]


def test_followers_favor_what_came_after_over_what_came_before():
    found = describe("followers", [[1, 2], [1, 2], [3, 1]], [1], [2, 3, 4])[:, 0]
    assert found.tolist() == pytest.approx([np.log(3), -0.5 * np.log(2), 0])


def test_lateness_favors_what_users_met_last():
    late, never_met, unknown, early = describe(
        "lateness", [[4, 7, 2], [4, 8, 2]], [1], [2, 3, 77, 4]
    )
    assert late > never_met == unknown == 0 > early


def test_likeness_is_to_the_nearest_item_and_ignores_padding():
    table = torch.zeros(10, 2)
    table[:5] = torch.tensor([[0, 1], [1, 0], [0.6, 0.8], [0, 1], [-1, 0]])
    found = describe("likeness", [[1]], [1], [2, 3, 4], embedders=[lambda items: (table, items)])
    assert found[:, 0].tolist() == pytest.approx([0.6, 0, -1])


def test_likeness_of_a_batch_is_that_of_each_history_and_item():
    table = torch.nn.functional.normalize(torch.randn(10, 4))
    rng, items = np.random.default_rng(0), torch.randint(1, 10, (20, 5))
    histories = [rng.integers(1, 10, length).tolist() for length in rng.integers(1, 30, 20)]
    embedders = [lambda items: (table, items)]
    evidence = read("likeness", histories_of([[1]]), histories_of(histories), embedders=embedders)
    for history, own, found in zip(histories, items, evidence.describe(items), strict=True):
        cosines = table[own] @ table[history[::-1][:COMPARED]].T
        weights, nearest = 0.8 ** torch.arange(cosines.shape[1]), cosines.amax(dim=1)
        plain = [nearest, nearest, cosines[:, 0], cosines @ weights / weights.sum()]
        assert_close(found, torch.stack(plain, dim=1))


def test_covisits_tell_what_came_after_from_what_came_before():
    after, before = describe("covisits", [[3, 1, 2]], [1], [2, 3])[:, [0, 2]] > 0
    assert (after.tolist(), before.tolist()) == ([True, False], [False, True])


def test_an_own_items_age_grows_with_the_time_of_the_query():
    soon, later = (
        describe("own_history", [[1, 2] * 9], [1, 2], [1], now=[at]) for at in (2.0, 9.0)
    )
    ages = slice(10, 13)
    assert (later[0, ages] > soon[0, ages]).all()


def test_covisits_propose_what_followed_and_what_was_met_beside_of_late():
    train = histories_of([[1, 2]] * 3 + [[4, 1]] + [[8, 9]] * 30 + [[1, 3]])
    followed, of_late = read("covisits", train, histories_of([[1]])).candidates
    assert (followed[0, :3].tolist(), of_late[0, 0]) == ([2, 3, 4], 3)


@given(st.lists(st.integers(1, 9), min_size=8, max_size=60), st.integers(0, 70))
def test_a_trend_counts_only_the_events_up_to_the_querys_time(log, now):
    past, items = log[: now + 1], list(range(1, 10))
    found = describe("trend", [log], [1], items, now=[float(now)])[:, -4:-2].expm1().round()
    last_quarter = past[-(len(log) // 4) :]
    assert found.tolist() == [[last_quarter.count(item), past.count(item)] for item in items]


def test_by_date_a_trend_is_that_of_the_end_of_training():
    log, items = np.random.default_rng(0).integers(1, 10, 300).tolist(), list(range(12))
    by_date = describe("trend", [log], [1], items, now=[0.0], split="date")
    assert_close(by_date, describe("trend", [log], [1], items, now=[999.0]))


@pytest.mark.parametrize("with_unknown", [True, False])
def test_own_items_are_counted_and_proposed_from_the_whole_history(with_unknown):
    history = [5, 5, 5, *[1, 2] * 40, 77]
    evidence = read(
        "own_history",
        histories_of([[1, 1]]),
        histories_of([history]),
        recommend_unknown_items=with_unknown,
    )
    latest, bought = (items[items > 0].tolist() for items in evidence.candidates)
    assert latest == [77, 2, 1, 5][not with_unknown :]
    assert (bought[:2], 5 in bought) == ([2, 1], True)
    counts = evidence.describe(torch.tensor([[5, 1, 77, 3]]))[0, :, 3].expm1() / 2
    assert counts.tolist() == pytest.approx([3, 40, 1, 0], rel=1e-5)


def examples(inputs, targets):
    hits = torch.nn.functional.one_hot(targets, inputs.shape[1]).float()
    real = torch.ones_like(hits, dtype=torch.bool)
    return Examples(inputs, inputs, real, hits, *[torch.arange(len(hits))] * 2)


@pytest.mark.parametrize("enable_amp", [False, True])
def test_the_network_learns_a_rule_and_its_cross_fitted_scores_do_not_learn_noise(enable_amp):
    inputs, prior = torch.randn(300, 10, 30), torch.zeros(300, 10)
    rule = examples(inputs, (inputs[:, :, 0] - inputs[:, :, 1]).argmax(dim=1))
    assert rule.ndcg(RankerNetworks().fit(rule, prior, enable_amp)) / 300 > 0.8
    noise, networks = examples(inputs, torch.randint(10, (300,))), RankerNetworks()
    chance = (1 / np.log2(np.arange(2, 12))).mean()
    assert noise.ndcg(networks.fit(noise, prior, enable_amp)) / 300 == pytest.approx(
        chance, abs=0.04
    )
    assert noise.ndcg(networks(inputs, noise.real, prior, None)) / 300 > chance + 0.06


@pytest.mark.parametrize("users", [12, 400])
def test_over_a_model_that_knows_nothing_the_ranker_is_not_behind_the_best_rule(users):
    rng = np.random.default_rng(0)
    sequences = [rng.choice(rng.choice(300, 4), 12) for _ in range(users)]
    write_dataset("dataset", "d", events_of(sequences))
    result = run("Popularity", "d", config_dict={"ranker": True})
    best = result.references[result.best_rule("all")]["all"]["mndcg@10"]
    assert result.test["all"]["mndcg@10"] > 0.93 * best > 0.5


@pytest.fixture(scope="module")
def fitted(data_path):
    settings = QUICK["TDBSR"] | {"data_path": data_path, "target_len": 2}
    split = split_of("multi", "TDBSR", **settings)
    stages = Fitter().fit(settings_of("multi", "TDBSR", **settings), split).stages
    # As few queries as these may not be enough for the ranker to choose a network.
    inputs = next(stages.candidate_batches(split.valid))[2][0]

    width = _inputs(inputs).shape[2]
    noise = examples(torch.randn(90, 5, width), torch.randint(5, (90,)))
    stages.ranker.networks.fit(noise, torch.zeros(90, 5), enable_amp=False)
    return stages, split


def test_ranked_lists_are_full_filtered_and_do_not_depend_on_their_batch(fitted):
    stages, split = fitted
    histories, allowed = split.test.histories, torch.arange(61) % 2 == 0
    items, scores = stages.rank(
        histories, 10, item_filter := ItemFilter.of(histories, True, allowed)
    )
    assert (items > 0).all()
    assert not item_filter.bars(items.flatten(1)).any()
    one = histories[7:8]
    assert_close(
        stages.rank(one, 10, ItemFilter.of(one, True, allowed)).scores[0],
        scores[7],
        atol=1e-4,
        rtol=0,
    )


def test_a_validation_query_is_scored_only_by_the_network_that_did_not_see_it(fitted):
    stages, split = fitted
    queries = split.valid[split.valid.histories.users % FOLDS == 0]
    weights = stages.ranker.networks.weights
    before = [evaluate(replace(stages, cross_fitted=flag), queries).ranks for flag in (True, False)]
    weights[1:] *= -1
    after = [evaluate(replace(stages, cross_fitted=flag), queries).ranks for flag in (True, False)]
    weights[1:] *= -1
    assert [np.array_equal(*pair) for pair in zip(before, after, strict=True)] == [True, False]


def test_a_network_that_is_behind_the_blend_is_not_kept(fitted, monkeypatch):
    stages, split = fitted
    monkeypatch.setattr("recbole_ext.ranking.ranker._LEAST_EXAMPLES", 1)

    def fit_backwards(self, examples, prior, enable_amp):
        self.weights = torch.ones(FOLDS, 1)
        return -prior

    monkeypatch.setattr(RankerNetworks, "fit", fit_backwards)
    (ranker := build_ranker(stages.model, {})).fit(stages.candidate_batches(split.valid))
    assert "blend" in ranker.choices
    assert not ranker.networks.is_fitted


def test_validation_figures_are_cross_fitted(data_path, monkeypatch):
    flags, score = set(), Ranker.score
    monkeypatch.setattr(Ranker, "score", lambda *given: flags.add(given[2]) or score(*given))
    settings = {"data_path": data_path, "ranker": True}
    Fitter().fit(settings_of("shop", "Popularity", **settings), split_of("shop", **settings))
    assert flags == {True}


def test_a_history_that_has_seen_most_candidates_still_gets_a_full_list():
    def search(rows, item_filter):
        items = first_allowed(torch.arange(1, 50), 8, len(rows), item_filter)
        return [RankedLists(items, -items.float())]

    seen = ItemFilter.of(histories_of([[1], [1, 2, 3, 4, 5, 6]]), True, None)
    (found,) = lists_under([seen], search, 2, (2, 1, 4))
    assert found.items[:, 0].tolist() == [[2, 3, 4, 5], [7, 8, 9, 10]]


@torch.no_grad()
def test_evidence_weight_adds_the_weighted_sum_of_three_features(data_path):
    model, split = untrained("GCB", "shop", data_path, evidence_weight=0.5)
    (ranker := build_ranker(model, {})).prepare(model, *split.before_valid)
    history = histories_of([[1, 2]])
    without = alone(model).rank(history, 60, no_filter())
    (candidates,) = ranker.candidates(model, history, without, 60, no_filter())
    evidence = sum(values[0, :, 0] for values in candidates.values.values())
    items, scores = Stages(model, torch.ones(61), ranker).rank(history, 60, no_filter()).step(0)
    expected = (candidates.log_probs[0] + 0.5 * evidence).log_softmax(dim=0)
    assert list(candidates.values) == ["followers", "likeness", "lateness"]
    assert_close(scores[0], expected[items[0] - 1])


def test_while_items_are_added_callers_see_the_old_catalogue_or_the_new(trained):
    recommender, failures = Recommender.load(trained("GCB").output_dir), []

    def add():
        for n in range(15):
            recommender.add_items(pd.DataFrame({"item_id": [f"n{n}"], "title": ["group0 thing1"]}))

    (adder := threading.Thread(target=add)).start()
    while adder.is_alive():
        found = recommender.recommend([["i1", "i2"]], topk=80, exclude_seen=False, blocked=["i3"])
        added = set(found["item_id"]) - {f"i{n}" for n in range(60)}
        failures += [added] * (added != {f"n{n}" for n in range(len(added))})
    assert (failures, len(recommender.items)) == ([], 75)


def test_an_unknown_behavior_among_many_requests_is_skipped_and_counted(trained):
    recommender = Recommender.load(trained("TDBSR", "multi").output_dir)
    found = recommender.recommend([[("i1", "click"), ("i2", "share")], [("i1", "click")]])
    first, second = found.groupby("user_id")["item_id"].agg(list)
    assert (first, found.attrs["unknown_behaviors"]) == (second, 1)


@pytest.mark.parametrize("beams", [100, 30], ids=["few are seen", "many are seen"])
def test_both_rankings_at_once_give_the_lists_of_each_alone(trained, data_path, beams):
    stages = Recommender.load(trained("GCB", beams=beams).output_dir).saved.stages
    histories = split_of("shop", data_path=data_path).test.histories
    filters = [ItemFilter.of(histories, exclude, None) for exclude in (False, True)]
    together = stages.rank_under(histories, 10, filters)
    for lists, item_filter in zip(together, filters, strict=True):
        assert_close(lists, stages.rank(histories, 10, item_filter), atol=1e-4, rtol=1e-4)
        assert lists.items.all()
    assert [bool(filters[1].bars(lists.items[:, 0]).any()) for lists in together] == [True, False]
