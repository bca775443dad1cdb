"""Held-out events change nothing that is learnt or chosen before them."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from recbole_ext import run
from recbole_ext.system.storage import load_tensors
from tests.builders import QUICK, shop_events, untrained, write_dataset

MODELS = ["GCB", "TDBSR", "SASRec", "Recency"]


def with_endings(count):
    """Two datasets that differ only in the items of each user's last `count` purchases."""
    rng = np.random.default_rng(0)
    events = shop_events(rng, 30)
    events += [("u0", f"i{item}", "click") for item in range(60)]  # One catalogue for both.
    for name in ("a", "b"):
        last = [(f"u{n % 30}", f"i{rng.integers(60)}", "buy") for n in range(30 * count)]
        write_dataset("dataset", name, events + last)
        yield name


@pytest.mark.parametrize("model", MODELS)
def test_held_out_targets_reach_no_statistic_and_no_batch(model):
    seen = []
    for name in with_endings(4):
        built, split = untrained(model, name, "dataset", target_len=2)
        seen.append([built.state_dict()])
        if model != "Recency":
            batches = built.batches(split.train).epoch(np.random.default_rng(0))
            seen[-1] += [batch.interaction for batch in batches]
    assert_close(*seen, rtol=0, atol=0)


@pytest.mark.parametrize("model", MODELS)
def test_test_targets_reach_no_weight_and_no_choice(model):
    first, second = (run(model, name, config_dict=QUICK[model]) for name in with_endings(1))
    assert first.test != second.test
    assert (first.valid, first.choices) == (second.valid, second.choices)
    checks = ([epoch["valid_score"] for epoch in result.epochs] for result in (first, second))
    assert next(checks) == next(checks)
    weights = (load_tensors(r.output_dir / "model.safetensors")[0] for r in (first, second))
    assert_close(*weights, rtol=0, atol=0)


def test_in_training_tdbsr_reads_no_count_of_the_users_own_events(data_path):
    model, split = untrained("TDBSR", "multi", data_path)
    batches = model.batches(split.train)
    batch = batches.rows(batches.examples[:3])
    (user,), counts = batch["user_id"].unique(), model.repeat.counts
    before = model.calculate_loss(batch)
    counts[user % len(counts)] += 5
    assert torch.equal(model.calculate_loss(batch), before)
    counts[(user + 1) % len(counts)] += 5
    assert not torch.equal(model.calculate_loss(batch), before)
