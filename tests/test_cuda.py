"""A GPU against the CPU. The other tests' whole runs also use a GPU if there is one."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from recbole_ext import Recommender
from recbole_ext.model.layers import item_table
from tests.builders import TINY_T5, first_batch, gradients, untrained
from tests.test_contract import MODELS, lists

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
CLOSE = {"atol": 1e-4, "rtol": 1e-3, "check_device": False}


@pytest.fixture(params=["small", "large"])
def twins(request, name, settings, data_path, monkeypatch):
    """One model on the CPU and on the GPU, and the split."""
    if request.param == "large":
        monkeypatch.setattr(item_table, "LARGE_CATALOGUE", 10)
    on_cpu, split = untrained(name, "multi", data_path, target_len=2, **settings)
    on_gpu, _ = untrained(name, "multi", data_path, target_len=2, use_gpu=True, **settings)
    on_gpu.load_state_dict(on_cpu.state_dict())
    assert all(tensor.is_cuda for tensor in on_gpu.state_dict().values())
    return on_cpu, on_gpu, split


@pytest.mark.parametrize(("name", "settings"), MODELS)
def test_a_gpu_ranks_as_the_cpu_does(twins):
    *models, split = twins
    allowed = torch.arange(61) % 2 == 0
    (items, scores), found = (lists(m, split.test.histories, True, allowed) for m in models)
    assert_close(found[1], scores, **CLOSE)
    assert (found[0] == items).float().mean() > 0.99


@pytest.mark.parametrize(("name", "settings"), MODELS[:7])  # Those whose loss draws nothing.
def test_a_gpu_has_the_gradients_of_the_cpu(twins):
    *models, split = twins
    batch = first_batch(models[0], split)
    found = [gradients(m, m.calculate_loss(batch.to(m.device))) for m in models]
    assert_close(*({key: grad.to_dense() for key, grad in side.items()} for side in found), **CLOSE)


@pytest.mark.parametrize("settings", [{}, TINY_T5 | {"constrained": True}])
def test_chains_of_a_gpus_model_are_the_same_on_the_cpu(trained, settings):
    result = trained("GCB", target_len=2, score_chains=True, **settings)
    assert result.device == "cuda:0"
    on_cpu, on_gpu = (
        Recommender.load(result.output_dir, use_gpu=use_gpu).trajectories(
            [["i1", "i2"], ["i30"]], no_repeat=True, blocked=["i3"]
        )
        for use_gpu in (False, True)
    )
    assert on_gpu["item_id"].tolist() == on_cpu["item_id"].tolist()
    np.testing.assert_allclose(on_gpu["score"], on_cpu["score"], atol=1e-3)
