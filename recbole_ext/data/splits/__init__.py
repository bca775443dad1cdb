"""Ways to divide a dataset into training events, validation queries and test queries."""

from collections.abc import Callable

from recbole_ext.data.dataset import Dataset
from recbole_ext.data.splits.base import Split
from recbole_ext.data.splits.by_date import by_date
from recbole_ext.data.splits.leave_k_out import leave_k_out
from recbole_ext.data.splits.presplit import presplit
from recbole_ext.errors import InputError
from recbole_ext.settings.common import Settings

SPLITS: dict[str, Callable[[Dataset], Split]] = {
    "leave_k_out": leave_k_out,
    "date": by_date,
}


def load_split(settings: Settings) -> Split:
    """Read the dataset that the settings name, and split it as they say."""
    if settings.split not in SPLITS:
        raise InputError(f"split is one of {', '.join(SPLITS)}, not {settings.split}")
    split = presplit if settings.benchmark_filename else SPLITS[settings.split]
    return split(Dataset(settings))
