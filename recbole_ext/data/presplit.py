"""Data that comes already split (`benchmark_filename`): one history and one target a row."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbole_ext.config.config import Config
from recbole_ext.data.events import Coded, open_atomic
from recbole_ext.data.histories import Histories
from recbole_ext.data.split import HeldOut, Split
from recbole_ext.data.values import as_numpy, split_values
from recbole_ext.data.vocabulary import Vocabulary
from recbole_ext.errors import InputError


def read_presplit(folder: Path, config: Config) -> tuple[Vocabulary, Vocabulary, Histories, Split]:
    """The users, the items, every row as a sequence that ends in its target, and the split."""
    if config["target_len"] != 1:
        raise InputError("benchmark_filename gives one target a row, so target_len must be 1")
    paths = [folder / f"{folder.name}.{part}.inter" for part in config["benchmark_filename"]]
    tables = [_read_part(path, config) for path in paths]
    rows = pa.concat_tables(tables)
    user_ids, item_ids = Coded.of(rows["user"]), Coded.of(pc.list_flatten(rows["items"]))
    users, items = Vocabulary.hashed(user_ids.values), Vocabulary.hashed(item_ids.values)
    lengths = as_numpy(pc.list_value_length(rows["items"]))
    ones = np.ones(len(item_ids.codes), dtype=np.int32)
    sequences = Histories.from_lengths(
        item_ids.numbered(items), ones, ones > 0, user_ids.numbered(users), lengths
    )
    bounds = np.cumsum([len(table) for table in tables])
    valid, test = (
        HeldOut(part.until(part.ends - 1), part.items[part.ends - 1, None])
        for part in (sequences[bounds[0] : bounds[1]], sequences[bounds[1] :])
    )
    return users, items, sequences, Split(sequences[: bounds[0]], valid, test)


def _read_part(path: Path, config: Config) -> pa.Table:
    file, separator = open_atomic(path, config), config["seq_separator"]
    user = file.require(config["USER_ID_FIELD"], "USER_ID_FIELD")
    item = file.require(config["ITEM_ID_FIELD"], "ITEM_ID_FIELD")
    history = file.require(item + config["LIST_SUFFIX"], "RecBole's layout for benchmark_filename")
    rows = file.read([user, item, history])
    if len(rows.table) == 0:
        raise InputError(f"{path} has no rows")
    joined = pc.binary_join_element_wise(rows.ids(history), rows.ids(item), separator)
    items = split_values(joined, separator)
    return pa.table({"user": rows.ids(user), "items": items})
