"""GCB and TDBSR for RecBole, with leave-k-out splits and a multi-step evaluator."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recbole_ext.errors import InputError

if TYPE_CHECKING:
    from recbole_ext.comparison.benchmark import benchmark
    from recbole_ext.comparison.tuning import tune
    from recbole_ext.pipeline import run
    from recbole_ext.recommender import Recommender
    from recbole_ext.result import Result

__all__ = ["InputError", "Recommender", "Result", "benchmark", "run", "tune"]

# Imported on first use, so that `--help` and `convert` do not wait for torch.
_HOMES = {
    "run": "pipeline",
    "Recommender": "recommender",
    "Result": "result",
    "benchmark": "comparison.benchmark",
    "tune": "comparison.tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__} has no attribute {name}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
