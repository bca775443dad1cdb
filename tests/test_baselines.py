import numpy as np
import pytest
import torch
from recbole.data.transform import MaskItemSequence
from recbole.model.abstract_recommender import GeneralRecommender, SequentialRecommender
from torch.testing import assert_close

from recbole_ext import InputError, Recommender, run
from recbole_ext.data.batches import PrefixBatches
from recbole_ext.recbole.registry import REFUSED, recbole_models
from recbole_ext.recbole.views import DatasetView
from tests.builders import change, gradients, histories_of, load, no_filter, untrained


@pytest.mark.parametrize("name", sorted(recbole_models()))
def test_each_of_recboles_models_runs_or_is_refused_with_the_reason(name, data_path):
    settings = {
        "data_path": data_path,
        "epochs": 1,
        "train_batch_size": 256,
        "MAX_ITEM_LIST_LENGTH": 8,
    }
    if name.endswith("CPR"):  # These come with RecBole 1.2.1, and expect 100 items or more.
        settings["reranker_CAN_NUM"] = 10
    if name in ("FDSA", "GRU4RecF", "SASRecF"):
        settings["selected_features"] = ["title"]
    if name in REFUSED:
        with pytest.raises(InputError, match=f"it needs {REFUSED[name]}"):
            run(name, "shop", config_dict=settings)
        return
    result = run(name, "shop", config_dict=settings)
    assert np.isfinite(result.epochs[0]["loss"])
    loaded = (Recommender.load(result.output_dir) for _ in range(2))
    histories = {"u1": ["i1", "i2"]}
    first, second = (recommender.recommend(histories) for recommender in loaded)
    assert len(first) == 10
    assert first.equals(second)


def stock_dataset(model, data_path):
    return DatasetView(model.config, load("shop", data_path=data_path))


def stock_twin(model, data_path):
    """RecBole's own class, with this model's weights."""
    stock = model.settings.recbole_class(model.config, stock_dataset(model, data_path)).eval()
    stock.load_state_dict(model.stock.state_dict())
    return stock


def all_prefixes(model, split):
    batches = PrefixBatches(split.train, model.settings, 1)
    return batches.rows(batches.examples)


def test_one_pass_sasrec_has_the_stock_loss_gradients_and_scores(data_path):
    model, split = untrained("SASRec", "shop", data_path)
    prefixes, windows = all_prefixes(model, split), model.batches(split.train).rows(np.arange(80))
    fast, stock = model.calculate_loss(windows), model.stock.calculate_loss(prefixes)
    assert_close(fast, stock)
    assert_close(gradients(model, fast), gradients(model, stock))
    assert_close(model.full_sort_predict(prefixes), model.stock.full_sort_predict(prefixes))


def test_bert4rec_has_the_stock_loss_and_gradients_on_stock_masks(data_path):
    settings = {"MAX_ITEM_LIST_LENGTH": 10, "mask_ratio": 0.3, "ft_ratio": 0}
    model, split = untrained("BERT4Rec", "shop", data_path, **settings)
    batch = MaskItemSequence(model.config)(
        stock_dataset(model, data_path), all_prefixes(model, split)
    )
    stock = stock_twin(model, data_path)
    masked = batch["Mask_item_id_list"] == stock.mask_token
    fast = model.cloze_loss(batch["item_id_list"], batch["item_length"], masked)
    plain = stock.calculate_loss(batch)
    assert_close(fast, plain)
    assert_close(gradients(model.stock, fast), gradients(stock, plain))


@pytest.mark.parametrize("joint_train", [False, True])
def test_repeatnet_has_the_stock_loss_gradients_and_scores(data_path, joint_train):
    model, split = untrained("RepeatNet", "shop", data_path, joint_train=joint_train)
    stock = stock_twin(model, data_path)
    assert type(model.stock).forward is not type(stock).forward
    batch = all_prefixes(model, split)[:100]
    fast, plain = model.calculate_loss(batch), stock.calculate_loss(batch)
    assert_close(fast, plain)
    assert_close(gradients(model.stock, fast), gradients(stock, plain))
    assert_close(model.full_sort_predict(batch), stock.full_sort_predict(batch))


def test_bert4rec_keeps_the_first_item_that_recbole_drops(data_path):
    model, _ = untrained("BERT4Rec", "shop", data_path, MAX_ITEM_LIST_LENGTH=4)
    ours = model.full_sort_predict(model.interaction(histories_of([[1, 2], [1, 2, 3, 4]])))
    stock = model.stock.full_sort_predict(
        model.interaction(histories_of([[9, 1, 2], [1, 2, 3, 4]]))
    )
    assert_close(ours, stock)


def test_bert4rec_trains_on_the_last_training_item(data_path):
    model, split = untrained("BERT4Rec", "shop", data_path, ft_ratio=1)
    batch = all_prefixes(model, split)
    expected = torch.nn.functional.cross_entropy(model.full_sort_predict(batch), batch["item_id"])
    assert_close(model.calculate_loss(batch), expected)


def test_negatives_are_any_real_item_but_the_target(data_path):
    model, split = untrained("FPMC", "shop", data_path)
    model.calculate_loss(batch := all_prefixes(model, split))
    assert set(batch["neg_item_id"].tolist()) == set(range(1, 61))
    assert (batch["neg_item_id"] != batch["item_id"]).all()


@torch.no_grad()
def test_feedback_appends_the_top_item_and_reuse_repeats_the_list(data_path):
    model, _ = untrained("SASRec", "shop", data_path, target_len=2, multi_step="feedback")
    first, second = model.rank(histories_of([[1, 2]]), 5, no_filter()).items[0]
    assert torch.equal(
        second, model.rank(histories_of([[1, 2, first[0]]]), 5, no_filter()).items[0, 0]
    )
    change(model, multi_step="reuse")
    assert torch.equal(model.rank(histories_of([[1, 2]]), 5, no_filter()).items[0, 1], first)


def test_auto_takes_what_is_better_on_validation(trained):
    scores = {
        (events, steps): trained(
            "SASRec", "multi", target_len=2, history_events=events, multi_step=steps
        ).valid["all"]["mndcg@10"]
        for events in ("all", "target")
        for steps in ("reuse", "feedback")
    }
    result = trained("SASRec", "multi", target_len=2, eval_step=2)
    assert len(set(scores.values())) == 4
    assert (result.choices["history_events"], result.choices["multi_step"]) == max(
        scores, key=scores.get
    )


def test_recency_lists_recent_distinct_items_and_then_popular_ones(data_path):
    model, split = untrained("Recency", "multi", data_path)
    counts = split.train.targets_only().item_counts(61)
    popular = [item for item in np.argsort(-counts, kind="stable") if item not in (0, 3, 4, 5)]
    assert model.rank(histories_of([[3, 4, 5, 3]]), 6, no_filter()).items[0, 0].tolist() == [
        3,
        5,
        4,
        *popular[:3],
    ]


class LastItem(SequentialRecommender):
    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.table = torch.nn.Embedding(self.n_items, config["my_size"] or 4)

    def calculate_loss(self, interaction):
        return torch.nn.functional.cross_entropy(
            self.full_sort_predict(interaction), interaction[self.ITEM_ID]
        )

    def full_sort_predict(self, interaction):
        last = self.gather_indexes(
            self.table(interaction[self.ITEM_SEQ]), interaction[self.ITEM_SEQ_LEN] - 1
        )
        return last @ self.table.weight.T


def test_a_users_own_class_runs_with_its_own_settings(trained):
    result = trained(LastItem, my_size="6")
    with pytest.raises(InputError, match="model=LastItem"):
        Recommender.load(result.output_dir)
    assert len(Recommender.load(result.output_dir, LastItem).recommend([["i1"]])) == 10
    with pytest.raises(InputError, match="no setting my_sise"):
        trained(LastItem, my_sise=6)
    with pytest.raises(InputError, match="not a RecBole SequentialRecommender"):
        trained(GeneralRecommender)


class Sized(LastItem):
    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.layer = torch.nn.Linear(config["depth"], 1)
        assert config["depth"] < 9


def test_a_setting_that_a_class_needs_is_named_and_its_own_errors_stay_as_they_are(trained):
    with pytest.raises(InputError, match="Sized reads settings that have no value: depth\\."):
        trained(Sized, my_size=4)
    with pytest.raises(AssertionError):
        trained(Sized, depth=9)
