"""`evaluate` and `update` on a model's folder."""

from pathlib import Path

from recbole_ext.data.formats import Table
from recbole_ext.serving.evaluating import Scores
from recbole_ext.serving.later_events import Logs
from recbole_ext.serving.recommender import Recommender
from recbole_ext.serving.updating import Update


def evaluate(
    model_dir: str | Path, events: Logs, model: type | str | None = None, use_gpu: bool = True
) -> Scores:
    """Score a saved model on later events, beside the rules. See `Recommender.evaluate`."""
    return Recommender.load(model_dir, model, use_gpu).evaluate(events)


def update(
    model_dir: str | Path,
    events: Logs,
    output_dir: str | Path,
    items: Table | None = None,
    overwrite: bool = False,
    model: type | str | None = None,
    use_gpu: bool = True,
) -> Update:
    """Write a model that has also learnt later events and items. See `Recommender.update`."""
    return Recommender.load(model_dir, model, use_gpu).update(events, output_dir, items, overwrite)
