"""The text of items, from an `.item` file or a table like it."""

import logging

import pandas as pd

from recbole_ext.data.atomic import Source
from recbole_ext.settings.common import Settings

log = logging.getLogger(__name__)


def read_item_text(file: Source, settings: Settings) -> pd.DataFrame:
    """The text columns of an item file, indexed by item id.

    Numbers are left out: those such as `sales_rank` record popularity after the fact.
    """
    key = file.require(settings.ITEM_ID_FIELD, "ITEM_ID_FIELD")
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
    rows = file.read([key, *columns])
    rows.ids(key)
    return rows.table.to_pandas().drop_duplicates(key).set_index(key)
