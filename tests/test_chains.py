import itertools

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from recbole_ext import InputError, Recommender
from recbole_ext.cli import main
from recbole_ext.data.splits.base import Queries
from recbole_ext.evaluation.chains import evaluate_chains
from recbole_ext.model.lists import Chains, ItemFilter
from recbole_ext.ranking.stages import Stages
from tests.builders import (
    TINY_T5,
    alone,
    events_of,
    histories_of,
    no_filter,
    untrained,
    write_dataset,
)

HISTORIES = [[1, 2, 3], [5]]


def tiny(**settings):
    write_dataset("dataset", "d", events_of(np.random.default_rng(0).integers(5, size=(20, 12))))
    return untrained("GCB", "d", "dataset", target_len=3, MAX_ITEM_LIST_LENGTH=4, **settings)[0]


def log_probability(model, history, chain):
    if model.settings.generator == "t5":
        batch = model.interaction(histories_of([history]))
        labels = model.labels(torch.tensor([chain]))
        logits = model.logits(batch["item_id_list"], batch["item_length"], labels)
        return logits.log_softmax(dim=2).gather(2, labels[:, :, None])[0, :-1].sum()
    batch = model.interaction(histories_of([[*history, *chain[:step]] for step in range(3)]))
    return model.full_sort_predict(batch)[range(3), chain].sum()


@torch.no_grad()
@pytest.mark.parametrize(
    "settings",
    [{}, {"rerank": False}, TINY_T5 | {"constrained": True}],
    ids=["reranked", "codes", "t5"],
)
def test_a_wide_search_equals_enumerating_every_chain(settings):
    model = tiny(**settings)
    found = alone(model).chains(histories_of(HISTORIES), 125, no_filter(), no_repeat=False)
    for history, chains, scores in zip(HISTORIES, *found, strict=True):
        assert sorted(map(tuple, chains.tolist())) == list(itertools.product(range(1, 6), repeat=3))
        assert (scores.diff() <= 0).all()
        plain = [log_probability(model, history, chain) for chain in chains.tolist()]
        assert_close(scores, torch.stack(plain), atol=1e-4, rtol=1e-4)


@torch.no_grad()
@pytest.mark.parametrize("settings", [{}, TINY_T5], ids=["steps", "t5"])
def test_filters_and_no_repeat_hold_along_the_chain(settings):
    histories = histories_of(HISTORIES)
    wanted = ItemFilter.of(histories, True, torch.arange(6) != 2)
    found = alone(tiny(**settings)).chains(histories, 10, wanted, no_repeat=True).best(10)
    assert not found.items[0].any()  # Only items 4 and 5 are left to it.
    assert sorted(map(tuple, found.items[1, :6].tolist())) == list(
        itertools.permutations([1, 3, 4])
    )
    assert not found.items[1, 6:].any()


CHAINS = Chains(
    torch.tensor([[[1, 2], [1, 3], [2, 3], [4, 5], [0, 0]]]),
    torch.tensor([[-1, -2, -3, -4, -torch.inf]]),
)


def test_step_lists_are_the_distinct_items_of_the_chains_in_order():
    assert CHAINS.step_lists(4).items.tolist() == [[[1, 2, 4, 0], [2, 3, 5, 0]]]


def test_chain_metrics(data_path, monkeypatch):
    model, _ = untrained("GCB", "shop", data_path, topk=[2, 10], target_len=2)
    monkeypatch.setattr(
        Stages, "chains", lambda *_: Chains(*(t.repeat_interleave(2, 0) for t in CHAINS))
    )
    metrics = evaluate_chains(
        alone(model), Queries(histories_of(HISTORIES), np.array([[2, 3], [3, 9]]))
    )
    assert [metrics[f"chain_{name}"] for name in ("exact@2", "exact@10", "recall@2", "mhr@2")] == [
        0,
        0.5,
        0.75,
        0.5,
    ]


def test_trajectories_through_python_and_the_command(trained, capsys):
    result = trained("GCB", target_len=3, score_chains=True)
    assert "chain_exact@10" in str(result)
    found = Recommender.load(result.output_dir).trajectories(
        [["i1", "i2"], []], topk=2, no_repeat=True
    )
    chains = found.groupby(["user_id", "rank", "source"]).agg(
        {"step": list, "item_id": "nunique", "score": "nunique"}
    )
    assert chains.index.tolist() == [
        (0, 1, "model"),
        (0, 2, "model"),
        (1, 1, "popular"),
    ]
    assert chains.to_numpy().tolist() == [[[1, 2, 3], 3, 1]] * 3
    flags = [
        f"--model_dir={result.output_dir}",
        f"--histories={result.output_dir}/test_histories.inter",
    ]
    assert main(["recommend", *flags, "--trajectories", "--topk=2"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 1 + 80 * 2 * 3
    with pytest.raises(InputError, match="GCB does"):
        Recommender.load(trained("Popularity").output_dir).trajectories([["i1"]])
