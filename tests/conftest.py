import numpy as np
import pytest
import torch
from hypothesis import settings

from recbole_ext import run
from tests.builders import QUICK, shop_events, write_dataset

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    torch.manual_seed(0)


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def data_path(tmp_path_factory):
    """`shop` has item text and one behavior; `multi` has three behaviors and no text."""
    root = tmp_path_factory.mktemp("data")
    events = shop_events(np.random.default_rng(0))
    titles = {f"i{n}": f"group{n // 10} thing{n % 10} size{n % 3}" for n in range(60)}
    write_dataset(root, "shop", [event[:2] for event in events if event[2] == "buy"], titles)
    write_dataset(root, "multi", events)
    return root


@pytest.fixture(scope="session")
def trained(data_path, tmp_path_factory):
    """A finished run, made once for each model and settings."""
    results = {}

    def get(model, dataset="shop", **changes):
        key = repr((model, dataset, changes))
        if key not in results:
            where = {"data_path": data_path, "output_dir": tmp_path_factory.mktemp("run")}
            quick = QUICK.get(getattr(model, "__name__", model), {"epochs": 2})
            results[key] = run(model, dataset, config_dict=where | quick | changes)
        return results[key]

    return get
