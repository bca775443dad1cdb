"""A user's table of items, as the columns of an `.item` file."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from recbole_ext.data.formats import Table, find_any, open_table
from recbole_ext.data.item_file import column_label, one_row_an_item, read_item_rows
from recbole_ext.data.log_layout import LogLayout
from recbole_ext.data.values import Strings, as_numpy, is_missing, plain_numbers


def convert_items(
    items: Table, layout: LogLayout, wanted: Sequence[str]
) -> tuple[dict[str, pa.Array], list[str]]:
    """The columns, and lines for the report. Numbers become floats, unless `wanted` names them."""
    keys = [layout.item_key] if layout.item_key else [layout.item, "item_id"]
    dialect = replace(
        layout.dialect, no_header=layout.no_header and (layout.item_key or "").isdigit()
    )
    if layout.no_header and not layout.item_key:
        keys = ["item_id"]
    needed = {"name the right one with --item_key": keys}
    needed |= {f"--item_columns names {name}": [name] for name in wanted}
    source = open_table(items, needed, dialect)
    key = find_any(source, keys)
    assert key
    found = [source.require(name, "--item_columns") for name in wanted or source.types]
    names = [name for name in dict.fromkeys(found) if name != key]
    table, counts = read_item_rows(source, key, names)
    notes = [f"In {source.name}, {what}: {count:,}" for what, count in counts.items()]
    merged, text = one_row_an_item(table), []
    columns = {"item_id:token": merged[key]}
    for name in names:
        label = column_label(name)
        numbers, others = (None, 0) if wanted else _as_numbers(table[name])
        if numbers is None:
            columns[f"{label}:token_seq"] = pc.replace_substring_regex(merged[name], r"\s+", " ")
            text.append(label)
            continue
        filled = pc.not_equal(numbers, "")  # Of several rows, the first with a number counts.
        first = pc.index_in(merged[key], table[key].filter(filled).combine_chunks())
        columns[f"{label}:float"] = numbers.filter(filled).take(first)
        if others:
            notes.append(
                f"In {source.name}, cells of {name} that are no number, emptied: {others:,}"
            )
    notes.append(f"Wrote {len(merged):,} items, with the text of {', '.join(text) or 'no column'}")
    return columns, notes


def _as_numbers(column: Strings) -> tuple[Strings | None, int]:
    """The column's numbers if nearly every filled cell is one, and how many are not."""
    filled = ~is_missing(column)
    tolerated = max(filled.sum() // 20, int(filled.sum() >= 5))
    if (filled & as_numpy(pc.match_substring_regex(column, r"\pL\pL"))).sum() > tolerated:
        return None, 0
    numbers = plain_numbers(column)
    others = int((filled & as_numpy(pc.equal(numbers, ""))).sum())
    return (numbers, others) if others <= tolerated else (None, 0)
