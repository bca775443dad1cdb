"""The optimizers and the schedule."""

import itertools

import numpy as np
import pytest
import torch
from torch import nn

from recbole_ext import run
from recbole_ext.training import trainer
from recbole_ext.training.fitting import _with_replay
from recbole_ext.training.muon import Muon, layer_matrices, orthogonalized
from recbole_ext.training.schedule import Schedule
from tests.builders import QUICK, histories_of, untrained


@pytest.mark.parametrize("shape", [(24, 60), (60, 24)])
def test_an_update_keeps_its_singular_vectors_and_evens_out_their_values(shape):
    matrices = torch.randn(3, *shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    inner = left.mT @ orthogonalized(matrices * 1e-4) @ right.mT
    values = inner.diagonal(dim1=1, dim2=2)
    torch.testing.assert_close(inner, values.diag_embed(), atol=1e-3, rtol=0)
    assert 0.6 < values.min() < values.max() < 1.3


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_muon_takes_only_the_layers_matrices_and_descends(dtype):
    torch.manual_seed(0)
    layer, inputs = nn.Linear(20, 30, bias=False), torch.randn(200, 20)
    matrices = layer_matrices(nn.Sequential(nn.Embedding(50, 20), layer, nn.Linear(30, 1)))
    assert [id(matrix) for matrix in matrices] == [id(layer.weight)]
    optimizer, wanted, losses = Muon(matrices, 0, dtype), inputs @ torch.randn(20, 30) * 0.2, []
    optimizer.param_groups[0]["lr"] = 0.03
    for _ in range(60):
        optimizer.zero_grad()
        losses.append((layer(inputs) - wanted).square().mean())
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.05 * losses[0]


def test_muon_decays_weights_by_the_rate():
    (matrix := torch.ones(16, 16)).grad = torch.zeros(16, 16)
    optimizer = Muon([matrix], 0.5, torch.float32)
    optimizer.param_groups[0]["lr"] = 0.1
    optimizer.step()
    assert matrix.unique().tolist() == pytest.approx([0.95])


def test_a_model_goes_on_briefly_and_on_few_events_gently(data_path):
    model, _ = untrained("GCB", "shop", data_path, epochs=12, learning_rate=0.01)
    tenth, few = (Schedule.continuing(model, 1000, share) for share in (0.1, 0.001))
    assert (tenth.epochs, tenth.learning_rate) == (4, 0.01)
    assert few.learning_rate == pytest.approx(0.001)


def test_few_new_events_come_with_as_many_of_the_latest_others_also_if_they_are_late():
    events, new = histories_of([[1] * 50]), np.isin(np.arange(50), [3, 48, 49])
    assert np.flatnonzero(_with_replay(events, new)).tolist() == [3, 44, 45, 46, 47, 48, 49]


def test_the_rate_decays_by_steps_or_by_time_whichever_ends_first():
    schedule = Schedule(10, 1.0, 0, 0.5, 10).within(minutes=2, share=0.5)
    assert schedule.rate(10, 10, elapsed=6) == 1
    assert schedule.rate(75, 10, elapsed=6) == pytest.approx(0.5)
    assert schedule.rate(10, 10, elapsed=45) == pytest.approx(0.5)


@pytest.mark.parametrize("refit", [False, True])
def test_a_runs_trainings_share_its_time_budget(data_path, monkeypatch, refit):
    clock = itertools.count()  # Each step takes a second.
    monkeypatch.setattr(trainer, "perf_counter", lambda: next(clock))
    budget = {"epochs": 100, "train_minutes": 0.5, "ranker": False, "refit": refit}
    given = QUICK["GCB"] | budget | {"data_path": data_path}
    epochs = run("GCB", "shop", config_dict=given).epochs
    assert sum(epoch["seconds"] for epoch in epochs) == pytest.approx(15 if refit else 30, abs=5)
    assert epochs[-1]["valid_score"] is not None
