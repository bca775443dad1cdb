"""The package's imports run one way, and the library leaves its host alone."""

import ast
import os
import random
from importlib.util import resolve_name
from pathlib import Path

import numpy as np
import pytest
import torch

import recbole_ext
from recbole_ext import Recommender, run
from tests.builders import QUICK

PACKAGE = Path(recbole_ext.__file__).parent
# Each may import only from those before it.
LAYERS = [
    *("errors", "limits", "system", "settings", "data", "items", "model", "ranking"),
    *("evaluation", "training", "recbole", "runs", "serving", "reports", "cli", "__init__"),
]


def imported(node, package):
    """The full names that are imported at any depth, except under `if TYPE_CHECKING`."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = resolve_name("." * node.level + (node.module or ""), package)
        yield from (f"{module}.{alias.name}" for alias in node.names)
    for_types = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in node.orelse if for_types else ast.iter_child_nodes(node):
        yield from imported(child, package)


def test_imports_run_one_way():
    found = []
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        package = ".".join([PACKAGE.name, *parts[:-1]])
        for name in imported(ast.parse(path.read_text("utf-8")), package):
            root, layer, *_ = [*name.split("."), ""]
            if root == PACKAGE.name:
                found.append((parts, name, layer in LAYERS[: LAYERS.index(parts[0]) + 1]))
    assert len(found) > 100
    assert [("/".join(parts), name) for parts, name, allowed in found if not allowed] == []


def host_state():
    numpy_state = [np.asarray(part).tolist() for part in np.random.get_state()]
    return random.getstate(), numpy_state, torch.get_rng_state().tolist(), dict(os.environ)


@pytest.mark.parametrize("model", ["GCB", "TDBSR", "BERT4Rec"])
def test_the_host_keeps_its_generators_and_environment(data_path, model):
    torch.optim.Adam([torch.zeros(1)])  # With its first optimizer, torch sets a variable itself.
    before = host_state()
    result = run(model, "shop", config_dict=QUICK[model] | {"data_path": data_path, "epochs": 1})
    assert host_state() == before
    recommender = Recommender.load(result.output_dir)
    assert host_state() == before
    recommender.recommend([["i1", "i2"]])
    assert host_state() == before
