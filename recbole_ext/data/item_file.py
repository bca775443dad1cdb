"""The text of items, from an `.item` file or a table like it."""

import logging
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recbole_ext import limits
from recbole_ext.data.atomic import Source
from recbole_ext.data.values import as_numpy, parse_ids
from recbole_ext.settings.common import Settings

log = logging.getLogger(__name__)


def item_key(file: Source, settings: Settings) -> str:
    """The item file's column of ids."""
    return file.require(settings.item_key or settings.ITEM_ID_FIELD, "the setting item_key")


def read_item_text(file: Source, settings: Settings) -> pd.DataFrame:
    """The text columns of an item file, indexed by item id.

    Numbers are left out: those such as `sales_rank` record popularity after the fact.
    """
    key = item_key(file, settings)
    wanted = (settings.load_col or {}).get("item", ["*"])
    unwanted = {key, *map(file.find, (settings.unload_col or {}).get("item", []))}
    if wanted == ["*"]:
        names = {name for name, kind in file.types.items() if kind.startswith("token")}
        if untyped := [
            name for name, kind in file.types.items() if not kind and name not in unwanted
        ]:
            log.warning(
                f"{file.name}: not reading {', '.join(untyped)}, which lack a `:token` type"
            )
    else:
        names = {file.require(name, "load_col") for name in wanted}
    columns = sorted(name for name in names - unwanted if not file.types[name].startswith("float"))
    table, counts = read_item_rows(file, key, columns)
    for what, count in counts.items():
        log.warning(f"{file.name}: {what}: {count:,}")
    return one_row_an_item(table).to_pandas().set_index(key)


def read_item_rows(file: Source, key: str, columns: list[str]) -> tuple[pa.Table, Counter[str]]:
    """The rows that have an id, which comes first, and counts of the unusual ones."""
    rows = file.read([key, *columns])
    ids = rows.parse(key, parse_ids)
    table = rows.table.set_column(0, key, ids).filter(pc.not_equal(ids, ""))
    counts = {
        "rows with no id, left out": len(ids) - len(table),
        "rows that repeat an id, merged": len(table) - len(pc.unique(table[key])),
    }
    return table, +Counter(counts)


def one_row_an_item(table: pa.Table) -> pa.Table:
    """Where the first column repeats an id, each other column gets all its different values."""
    ids = pc.unique(table.column(0))
    if len(ids) == len(table):
        return table
    owners, merged = pc.index_in(table.column(0), ids), [ids]
    for column in table.columns[1:]:
        values = pc.if_else(pc.equal(column, ""), None, column)
        groups = pa.table({"item": owners, "text": values}).group_by("item", use_threads=False)
        found = groups.aggregate([("text", "distinct")])
        text = pc.binary_join(found["text_distinct"], " ").take(np.argsort(as_numpy(found["item"])))
        merged.append(pc.utf8_slice_codeunits(text, 0, limits.FIELD_BYTES // 4))
    return pa.table(merged, table.column_names)


def column_label(name: str) -> str:
    """What `convert` calls a column of item text in the `.item` file."""
    return "item_id_2" if name.lower() == "item_id" else " ".join(name.replace(":", " ").split())
