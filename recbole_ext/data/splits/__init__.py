"""Ways to divide a dataset into training events, validation queries and test queries."""

from collections.abc import Callable
from dataclasses import replace

from recbole_ext.data.dataset import Dataset
from recbole_ext.data.splits.base import ItemCounts, Queries, Split, TrainingData
from recbole_ext.data.splits.by_date import by_date
from recbole_ext.data.splits.leave_k_out import leave_k_out
from recbole_ext.data.splits.presplit import presplit
from recbole_ext.data.splits.ratio import by_ratio
from recbole_ext.data.training_facts import target_counts, with_training_facts
from recbole_ext.errors import InputError
from recbole_ext.settings.common import Settings

SPLITS: dict[str, Callable[[Dataset], Split]] = {
    "leave_k_out": leave_k_out,
    "date": by_date,
    "ratio": by_ratio,
}


def load_split(settings: Settings) -> Split:
    """Read the dataset that the settings name, and split it as they say."""
    return split_dataset(Dataset(settings))


def split_dataset(dataset: Dataset) -> Split:
    """Each catalogue also gets the facts of its own events, and each query the way it is scored."""
    settings = dataset.settings
    if settings.split not in SPLITS:
        raise InputError(f"split is one of {', '.join(SPLITS)}, not {settings.split}")
    split = (presplit if settings.benchmark_filename else SPLITS[settings.split])(dataset)

    def informed(data: TrainingData) -> TrainingData:
        return TrainingData(with_training_facts(*data, settings), data.events)

    def scored(queries: Queries, mode: str, known: TrainingData) -> Queries:
        catalogue, events = known
        counts = target_counts(events, catalogue.n_items, settings)
        order = dataset.file_order("items", catalogue.items)
        return replace(queries, mode=mode, item_counts=ItemCounts(counts, order))

    first = TrainingData(split.catalogue, split.train)
    return replace(
        split,
        catalogue=informed(first).catalogue,
        valid=scored(split.valid, settings.valid_mode, first),
        test=scored(split.test, settings.test_mode, split.before_test or first),
        everything=informed(split.everything),
        before_test=split.before_test and informed(split.before_test),
    )
