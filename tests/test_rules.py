"""Each rule against a plain version of it."""

from collections import Counter, defaultdict

import numpy as np
import pytest
import torch

from recbole_ext.model.lists import ItemFilter
from tests.builders import histories_of, no_filter, untrained


def sequences_of(histories):
    return [
        list(histories.items[a:b]) for a, b in zip(histories.starts, histories.ends, strict=True)
    ]


def recent_sales(train, half_life):
    positions = train.events()[1]
    times, sales = train.times[positions], Counter()
    for position in positions[train.is_target[positions]]:
        sales[train.items[position]] += 0.5 ** ((times > train.times[position]).mean() / half_life)
    return sales


def test_trending_weighs_each_sale_by_the_events_since(data_path):
    model, split = untrained("Trending", "multi", data_path, half_life=0.1)
    found = model.rank(histories_of([[1], []]), 8, no_filter())
    items, sales = zip(*recent_sales(split.train, 0.1).most_common(8), strict=True)
    assert found.items[:, 0].tolist() == [list(items)] * 2
    assert found.scores[0, 0].tolist() == pytest.approx(sales, rel=1e-4)


def test_buy_again_lists_the_most_bought_then_the_latest_then_best_sellers(data_path):
    model, _ = untrained("BuyAgain", "multi", data_path, MAX_ITEM_LIST_LENGTH=2)
    history = histories_of([[7, 7, 99, 3, 5, 5]]).with_columns(is_target=np.arange(6) < 4)
    sellers = [item for item in model.order.tolist() if item not in (7, 3)]
    assert model.rank(history, 5, no_filter()).items[0, 0].tolist() == [7, 3, 99, *sellers[:2]]


def test_sequential_rules_sum_followers_by_both_distances(data_path):
    model, split = untrained("SequentialRules", "shop", data_path)
    rules = defaultdict(Counter)
    for sequence in sequences_of(split.train):
        for place, item in enumerate(sequence):
            for gap, follower in enumerate(sequence[place + 1 : place + 11], start=1):
                rules[item][follower] += (follower != item) / np.log10(gap + 1.7)
    histories = split.test.histories[:9]
    found = model.rank(histories, 5, no_filter())
    for row, history in enumerate(sequences_of(histories)):
        scores = Counter()
        for back, item in enumerate(history[::-1][:10], start=1):
            scores.update({follower: weight / back**2 for follower, weight in rules[item].items()})
        assert found.scores[row, 0].tolist() == pytest.approx([s for _, s in scores.most_common(5)])
        listed = [scores[item] for item in found.items[row, 0].tolist()]
        assert listed == pytest.approx(found.scores[row, 0].tolist())


@pytest.mark.parametrize(
    "name", ["Popularity", "Trending", "Recency", "BuyAgain", "SequentialRules"]
)
def test_a_filtered_list_is_the_whole_list_without_what_is_barred(data_path, name):
    model, split = untrained(name, "multi", data_path)
    histories = split.test.histories[:20]
    item_filter = ItemFilter.of(histories, True, torch.arange(61) % 3 > 0)
    whole = model.rank(histories, 60, no_filter()).items[:, 0]
    expected = [
        row[~barred][:10].tolist()
        for row, barred in zip(whole, item_filter.bars(whole), strict=True)
    ]
    assert model.rank(histories, 10, item_filter).items[:, 0].tolist() == expected


def test_every_run_prints_the_best_rule_under_its_own_row(trained):
    result, rule = trained("GCB"), trained("SequentialRules")
    assert result.references["SequentialRules"] == rule.test
    best = max(result.references, key=lambda name: result.references[name]["all"]["mndcg@10"])
    rows = [line for line in str(result).splitlines() if line.startswith("test")]
    assert "GCB" in rows[0]
    assert f"{best} (best rule)" in rows[1]
