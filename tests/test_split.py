import tempfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbole_ext import InputError, run
from tests.builders import (
    as_ids,
    events_of,
    load,
    split_of,
    write_dataset,
    write_file,
)
from tests.recbole_reference import stock_dataset


def held_out_ids(split, queries):
    histories = as_ids(split.ids, queries.histories)
    targets = split.ids.items.tokens[queries.targets].tolist()
    return {
        user: (history, row)
        for (user, history), row in zip(histories.items(), targets, strict=True)
    }


@pytest.mark.parametrize(
    "filters",
    [
        {"user_inter_num_interval": "[4,inf)"},
        {"user_inter_num_interval": "[6,14)", "item_inter_num_interval": "[5,inf)"},
        {"user_inter_num_interval": "[5,inf)", "rm_dup_inter": "last"},
        {"user_inter_num_interval": "[4,inf)", "val_interval": {"timestamp": "[0,200);(300,inf)"}},
    ],
)
def test_at_k_1_filters_and_split_equal_recboles(filters):
    rng = np.random.default_rng(0)
    events = events_of(rng.zipf(1.3, rng.integers(2, 18)) % 50 for _ in range(70))
    write_dataset("dataset", "d", [events[row] for row in rng.permutation(len(events))])
    split, stock = split_of(**filters), stock_dataset("d", "dataset", **filters)
    train, *parts = stock.build()
    for ours, theirs in zip((split.valid, split.test), parts, strict=True):
        columns = (
            theirs.inter_feat[name].numpy() for name in ("user_id", "item_id_list", "item_id")
        )
        tokens = stock.field2id_token
        expected = {
            tokens["user_id"][user]: (
                list(tokens["item_id"][past[past > 0]]),
                [tokens["item_id"][item]],
            )
            for user, past, item in zip(*columns, strict=True)
        }
        assert held_out_ids(split, ours) == expected
    assert (split.train.lengths - 1).sum() == len(train)
    assert split.catalogue.n_items == stock.item_num


@given(
    st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=14), max_size=6), st.integers(1, 4)
)
def test_the_last_k_are_test_and_the_k_before_validation(sequences, k):
    sequences = [*sequences, list(range(1, 14))]
    with tempfile.TemporaryDirectory() as folder:
        write_dataset(folder, "d", events_of(sequences))
        split = split_of(data_path=folder, target_len=k)
    written = {f"u{user}": [f"i{item}" for item in items] for user, items in enumerate(sequences)}
    kept = {user: items for user, items in written.items() if len(items) > 3 * k}
    assert held_out_ids(split, split.test) == {u: (s[:-k], s[-k:]) for u, s in kept.items()}
    valid = {user: (items[: -2 * k], items[-2 * k : -k]) for user, items in kept.items()}
    assert held_out_ids(split, split.valid) == valid
    assert as_ids(split.ids, split.train) == written | {u: past for u, (past, _) in valid.items()}


def behaviors(text, user="u"):
    """Capitals are purchases, and small letters clicks."""
    return [(user, item.lower(), "buy" if item.isupper() else "click") for item in text]


def test_with_behaviors_a_history_stops_before_its_first_target():
    write_dataset("dataset", "d", behaviors("aABCxDyEzFwGv") + behaviors("ABCDq", "few"))
    split = split_of(target_len=2)
    assert held_out_ids(split, split.valid) == {"u": (list("aabcx"), ["d", "e"])}
    assert held_out_ids(split, split.test) == {"u": (list("aabcxdyez"), ["f", "g"])}
    assert as_ids(split.ids, split.train) == {"u": list("aabcx"), "few": list("abcdq")}
    papers = split_of(target_len=2, train_short_users=False)
    assert as_ids(papers.ids, papers.train) == {"u": list("aabcx")}
    assert "q" in papers.catalogue.items.ids


def test_five_target_events_are_needed_by_default():
    write_dataset("dataset", "d", behaviors("ABCDE") + behaviors("xyABCD", "four"))
    assert len(split_of().test) == 1
    assert len(split_of(user_target_num_interval=None).test) == 2


@pytest.mark.parametrize(
    ("settings", "history"),
    [
        ({}, "aaabecdfe"),
        ({"rm_dup_behavior": True}, "aabecdf"),
        ({"rm_held_out_items": True}, "aaabcdf"),
        ({"item_target_num_interval": "[1,inf)"}, "aaabecde"),
    ],
)
def test_preprocessing_options(settings, history):
    write_dataset("dataset", "d", behaviors("aaABeCDfeE"))
    split = split_of(**settings)
    assert "".join(as_ids(split.ids, split.test.histories)["u"]) == history


def test_behaviors_from_ratings():
    rows = "".join(f"u\t{n}\t{rating}\t{n}\n" for n, rating in enumerate([5, 5, 4, 1, 4, 2, 5, 3]))
    write_file("user_id:token\titem_id:token\trating:float\ttimestamp:float\n" + rows)
    split = split_of(rating_behaviors='{low: "[1,4)", like: "[4,5]"}', target_behavior="like")
    assert held_out_ids(split, split.test) == {"u": (list("012345"), ["6"])}
    with pytest.raises(InputError, match='line 9: rating "3" must lie in exactly one'):
        load(rating_behaviors={"low": "[1,2]", "like": "[4,5]"}, target_behavior="like")
    decomposed = {"low": "[1,4)", "aime\u0301": "[4,5]"}
    assert load(rating_behaviors=decomposed, target_behavior="aim\u00e9").target_behavior


def test_a_wrong_target_behavior_lists_those_found():
    write_dataset("dataset", "d", behaviors("aABCDE"))
    with pytest.raises(InputError, match="purchase.* buy, click"):
        load(target_behavior="purchase", item_target_num_interval="[1,inf)")


def test_two_spellings_of_a_behavior_are_refused():
    write_dataset("dataset", "d", [*behaviors("ABCDE"), ("u", "f", "Buy")])
    with pytest.raises(InputError, match="'buy' and 'Buy'"):
        load()


def test_a_named_behavior_column_must_exist():
    write_dataset("dataset", "d", events_of([range(5)]))
    with pytest.raises(InputError, match="no column event"):
        load(BEHAVIOR_FIELD="event")


def test_filtering_everything_away_gives_the_counts():
    write_dataset("dataset", "d", events_of([[1, 1, 2, 3]]))
    with pytest.raises(
        InputError, match=r"(?s)read: 4 events.*rm_dup_inter: 3 events.*interval: 0"
    ):
        load(rm_dup_inter="first", user_inter_num_interval="[4,inf)")
    with pytest.raises(InputError, match="none of the 1 users has 7 or more"):
        split_of(target_len=2)


def test_val_interval_reaches_into_the_item_file():
    write_dataset("dataset", "d", events_of([[1, 2, 3]]), {"i1": "soap", "i2": "gel", "i3": "soap"})
    assert sorted(load(val_interval={"title": ["soap"]}).items.ids) == ["i1", "i3"]
    with pytest.raises(InputError, match="color, a column that no file has"):
        load(val_interval={"color": ["red"]})


def test_the_split_hash_follows_the_split_and_not_the_model_or_seed(data_path):
    def digest(model, **settings):
        return split_of("shop", model, data_path=data_path, **settings).digest()

    assert digest("GCB") == digest("SASRec", seed=1) != digest("GCB", target_len=2)


def test_files_that_are_already_split_are_used_as_split():
    header = "session_id:token\titem_id_list:token_seq\titem_id:token\n"
    parts = {
        "train": "1\ta b\tc\n2\tb\tc\n3\tc\ta\n",
        "valid": "4\tb\tc\n",
        "test": "5\ta  b\td\n6\ta\tc\n",
    }
    for part, rows in parts.items():
        write_file(header + rows, suffix=f"{part}.inter")
    settings = {"benchmark_filename": list(parts), "USER_ID_FIELD": "session_id"}
    split = split_of(**settings)
    assert held_out_ids(split, split.test) == {
        "5": (["a", "b"], ["d"]),
        "6": (["a"], ["c"]),
    }
    result = run("GCB", "d", config_dict=settings | {"epochs": 1})
    assert (result.users, result.epochs[0]["targets"]) == (2, 3)
