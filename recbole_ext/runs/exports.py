"""The tables that a run leaves beside its model and result."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from recbole_ext.data.atomic import write_table
from recbole_ext.data.splits.base import Split
from recbole_ext.data.times import Times, as_numbers
from recbole_ext.model.protocols import HasSemanticIds
from recbole_ext.runs.saved_model import SavedModel
from recbole_ext.settings.common import Settings

HISTORIES, TARGETS, SEMANTIC_IDS = "test_histories.inter", "test_targets.tsv", "semantic_ids.tsv"


def export_test(
    folder: Path, settings: Settings, split: Split, ranks: dict[str, np.ndarray]
) -> None:
    """The test histories as an atomic file, and each target with its rank under each ranking."""
    ids, test, histories = split.ids, split.test, split.test.histories
    names = ids.users.tokens[histories.users]
    if len(np.unique(histories.users)) < len(histories):  # Pre-split files may repeat a user.
        names = np.array([f"{name}#{row}" for row, name in enumerate(names, start=1)])
    users, items = pa.array(names, pa.string()), ids.items.text
    rows, positions = histories.events()
    columns = {
        f"{settings.USER_ID_FIELD}:token": users.take(rows),
        f"{settings.ITEM_ID_FIELD}:token": items.take(histories.items[positions]),
    }
    if len(ids.behaviors) > 1:
        behaviors = ids.behaviors.text.take(histories.behaviors[positions])
        columns[f"{settings.BEHAVIOR_FIELD or 'behavior'}:token"] = behaviors
    times = as_numbers(Times(histories.times[positions], ids.dated))
    write_table(
        folder / HISTORIES, columns | {f"{settings.TIME_FIELD or 'timestamp'}:float": times}
    )

    rows, steps = test.targets.nonzero()
    columns = {
        "user_id": users.take(rows),
        "step": steps + 1,
        "item_id": items.take(test.targets[rows, steps]),
    }
    columns |= {f"rank_{name}": found[rows, steps] for name, found in ranks.items()}
    if histories.at is not None:
        columns["at"] = as_numbers(Times(histories.at[rows], ids.dated))
    write_table(folder / TARGETS, columns)


def export_semantic_ids(folder: Path, saved: SavedModel) -> None:
    """Each item's ID, and its text if the IDs were made from it."""
    model, catalogue = saved.stages.model, saved.catalogue
    if not isinstance(model, HasSemanticIds):
        return
    codes = model.get_tokenizer().codes[1:].tolist()
    spelled = np.array([" ".join(map(str, row)) for row in codes])
    columns = {"item_id": catalogue.items.tokens[1:], "semantic_id": spelled}
    text = catalogue.item_text[1:]
    described = {name: text[name].to_numpy() for name in text if name not in columns}
    write_table(folder / SEMANTIC_IDS, columns | described)
