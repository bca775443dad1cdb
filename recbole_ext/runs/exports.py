"""The tables that a run leaves beside its model and result, written a part at a time."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from recbole_ext.data.atomic import write_rows
from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.splits.base import Split
from recbole_ext.data.times import Times, as_numbers
from recbole_ext.errors import InputError
from recbole_ext.model.protocols import HasSemanticIds
from recbole_ext.runs.saved_model import SavedModel
from recbole_ext.settings.common import Settings
from recbole_ext.system.files import replacing

log = logging.getLogger(__name__)

HISTORIES, TARGETS, SEMANTIC_IDS = "test_histories.inter", "test_targets.tsv", "semantic_ids.tsv"
_PART_CHARACTERS = 1 << 24
_NUMBERS_WIDTH = 64  # what a row's numbers take, as text and as indices
_FORMULA = r"^(\s*[-=+@])"

Columns = Mapping[str, pa.Array | np.ndarray]


def export_test(
    folder: Path, settings: Settings, split: Split, ranks: dict[str, np.ndarray]
) -> None:
    """The test histories as an atomic file, and each target with its rank under each ranking."""
    ids, test, histories = split.ids, split.test, split.test.histories
    users = ids.users.tokens[histories.users]
    if len(np.unique(histories.users)) < len(histories):  # Pre-split files may repeat a user.
        users = np.array([f"{name}#{row}" for row, name in enumerate(users, start=1)], object)
    names, items = pa.array(users, pa.large_string()), ids.items.text
    width = sum(map(_longest, (users, ids.items.tokens, ids.behaviors.tokens)))
    times = as_numbers(Times(histories.times, ids.dated))  # All at once, so that they share a unit.
    ends = np.cumsum(histories.lengths)

    def events(numbers: np.ndarray) -> Columns:
        rows = np.searchsorted(ends, numbers, side="right")
        positions = histories.ends[rows] - (ends[rows] - numbers)
        columns = {
            f"{settings.USER_ID_FIELD}:token": names.take(rows),
            f"{settings.ITEM_ID_FIELD}:token": items.take(histories.items[positions]),
        }
        if len(ids.behaviors) > 1:
            behaviors = ids.behaviors.text.take(histories.behaviors[positions])
            columns[f"{settings.BEHAVIOR_FIELD or 'behavior'}:token"] = behaviors
        return columns | {f"{settings.TIME_FIELD or 'timestamp'}:float": times[positions]}

    _write(folder / HISTORIES, events, int(histories.lengths.sum()), width)

    target_rows, target_steps = test.targets.nonzero()
    at = None if histories.at is None else as_numbers(Times(histories.at, ids.dated))

    def targets(numbers: np.ndarray) -> Columns:
        rows, steps = target_rows[numbers], target_steps[numbers]
        columns = {
            "user_id": names.take(rows),
            "step": steps + 1,
            "item_id": items.take(test.targets[rows, steps]),
        }
        columns |= {f"rank_{name}": found[rows, steps] for name, found in ranks.items()}
        return columns if at is None else columns | {"at": at[rows]}

    _write(folder / TARGETS, targets, len(target_rows), width)


def export_semantic_ids(folder: Path, saved: SavedModel) -> None:
    """Each item's ID, and any text. Text is kept from running as a formula; ids stay exact."""
    model, ids = saved.stages.model, saved.catalogue.items.tokens[1:]
    if not isinstance(model, HasSemanticIds):
        return
    codes = model.get_tokenizer().codes[1:].cpu().numpy()
    text = _item_text(saved.catalogue).drop(columns=["item_id", "semantic_id"], errors="ignore")
    headers = _as_plain_text(pd.Series(text.columns, dtype=object))

    def items(rows: np.ndarray) -> Columns:
        spelled = [" ".join(map(str, row)) for row in codes[rows].tolist()]
        columns = {"item_id": ids[rows], "semantic_id": np.array(spelled, object)}
        for header, name in zip(headers, text, strict=True):
            columns[header] = _as_plain_text(text[name].iloc[rows + 1])
        return columns

    width = _longest(ids) + sum(_longest(text[name].astype(str)) for name in text)
    _write(folder / SEMANTIC_IDS, items, len(ids), width)


def _item_text(catalogue: Catalogue) -> pd.DataFrame:
    """A model that needed the text has read it by now, so a fault in it harms no result."""
    try:
        return catalogue.item_text
    except (InputError, OSError) as error:
        log.warning(f"{SEMANTIC_IDS} has no item text: {error}")
        return pd.DataFrame()


def _as_plain_text(cells: pd.Series) -> np.ndarray:
    """A spreadsheet takes a cell for text if it starts with an apostrophe."""
    return np.asarray(cells.astype(str).str.replace(_FORMULA, r"'\1", regex=True), object)


def _longest(texts: np.ndarray | pd.Series) -> int:
    return max(map(len, texts), default=0)


def _write(path: Path, part: Callable[[np.ndarray], Columns], n_rows: int, width: int) -> None:
    """`part` gives the columns for some row numbers. No row has more text than `width`."""
    size = max(1, _PART_CHARACTERS // (width + _NUMBERS_WIDTH))
    with replacing(path) as scratch, scratch.open("wb") as file:
        write_rows(file, [[name] for name in part(np.arange(0))])
        for start in range(0, n_rows, size):
            write_rows(file, list(part(np.arange(start, min(n_rows, start + size))).values()))
