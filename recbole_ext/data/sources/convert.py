"""`convert`: from a user's own log and item table to a dataset's atomic files and settings."""

import logging
import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import yaml

from recbole_ext.data.atomic import BATCH_ROWS, write_rows
from recbole_ext.data.events import Events
from recbole_ext.data.formats import Table
from recbole_ext.data.log_layout import LogLayout, Values, open_events
from recbole_ext.data.log_reader import Log, read_log
from recbole_ext.data.sources.converted_folder import ConvertedFolder
from recbole_ext.data.sources.defaults import choose_split, choose_target, unused_behaviors
from recbole_ext.data.sources.item_table import convert_items
from recbole_ext.data.times import as_numbers
from recbole_ext.data.values import as_text
from recbole_ext.errors import InputError
from recbole_ext.settings import types
from recbole_ext.system import logs

log = logging.getLogger(__name__)


def convert(events: Table | Sequence[Table], name: str, **options: Any) -> str:
    """Make the dataset `name` from a DataFrame or files of events, and return that name.

    The options are the command's flags: the columns `user`, `item`, `time` (None takes the rows'
    order), `behavior` and `rating`; `items`, a DataFrame or file, with `item_key` and
    `item_columns`; `target_behavior`, `time_format`, `separator`, `encoding`, `no_header`,
    `missing`, `real_ids`, `data_path` and `overwrite`. What was read and left out is logged.
    """
    with logs.to_stderr():
        log.info(make_dataset(events, name, **options))
    return name


def make_dataset(
    events: Table | Sequence[Table],
    name: str,
    items: Table | None = None,
    item_columns: str | Sequence[str] = (),
    target_behavior: str | None = None,
    data_path: str | Path = "dataset",
    overwrite: bool = False,
    **flags: Any,
) -> str:
    """Write the dataset's folder, and return a report. After an error, the folder is as it was."""
    if Path(name).name != name or name in ("", ".."):
        raise InputError("--name is a plain name; --data_path says where its folder goes")
    layout = LogLayout.of(flags)
    given = events if isinstance(events, list | tuple) else [events]
    tables = list({t if isinstance(t, str | Path) else id(t): t for t in given}.values())
    if not tables:
        raise InputError("give at least one file or DataFrame of events")
    folder = ConvertedFolder(Path(data_path).expanduser() / name)
    folder.check_replaceable(
        ["inter", "yaml"] if items is None else ["inter", "yaml", "item"],
        types.convert("overwrite", overwrite, bool),
        [Path(table).expanduser() for table in (*tables, items) if isinstance(table, str | Path)],
    )
    files = [open_events(table, layout) for table in tables]
    wanted = types.convert("item_columns", item_columns, Values)
    described, item_notes = ({}, []) if items is None else convert_items(items, layout, wanted)
    found = read_log(files, layout)
    if len(found.events) == 0:
        raise InputError(". ".join(["there is no event to write", *found.tally.remarks()]))

    target, target_note = choose_target(found.events, target_behavior)
    from_paper = name in ("ub", "rec15") or files[0].from_paper
    split, split_note = choose_split(found.events, target, from_paper)
    settings: dict[str, Any] = {"split": split} | ({"target_behavior": target} if target else {})
    if split != "date" and not from_paper:
        settings["refit"] = True  # Or the saved model would lack each user's latest events.
    if found.events.times is None:
        settings["TIME_FIELD"] = None
    settings["source_layout"] = layout.model_copy(update={"time_format": found.time_format}).flat()
    writers = {"inter": partial(_write_events, found)}
    if described:
        writers["item"] = partial(_write_items, described)
        item_notes += _undescribed(found.events, described["item_id:token"])
    folder.write(writers, yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))
    if not described and folder.path("item").exists():
        item_notes = [f"Kept {folder.path('item')}, which convert did not write; runs will read it"]
    lines = [
        *(f"Read {rows:,} rows from {source}" for source, rows in found.tally.read.items()),
        *found.tally.remarks(),
        f"Wrote {len(found.events):,} events to {folder.folder}",
        *item_notes,
        target_note or unused_behaviors(files[0]),
        split_note,
        f"To train: {_command(folder.folder, found.events, target)}",
    ]
    return "\n".join(filter(None, lines))


def _write_events(found: Log, file: IO[bytes]) -> None:
    events = found.events
    coded = {
        "user_id:token": events.users,
        "item_id:token": events.items,
        "behavior:token": events.behaviors,
        "rating:float": found.ratings,
    }
    columns = {name: (pa.array(c.values, pa.string()), c.codes) for name, c in coded.items() if c}
    header, times = list(columns), events.times and as_numbers(events.times)
    if times is not None:
        header.insert(2, "timestamp:float")
    write_rows(file, [[name] for name in header])
    for start in range(0, len(events), BATCH_ROWS):
        rows = slice(start, start + BATCH_ROWS)
        cells = [values.take(codes[rows]) for values, codes in columns.values()]
        if times is not None:
            part = pa.array(times[rows])
            cells.insert(2, as_text(part) if times.dtype == np.float64 else part)
        write_rows(file, cells)


def _write_items(columns: dict[str, pa.Array], file: IO[bytes]) -> None:
    write_rows(file, [[name] for name in columns])
    write_rows(file, list(columns.values()))


def _undescribed(events: Events, ids: pa.Array) -> list[str]:
    lacking = set(events.items.values) - set(ids.to_pylist())
    total = len(events.items.values)
    note = f"{len(lacking):,} of the log's {total:,} items are not in the item table"
    return [f"{note}, such as {min(lacking)}"] if lacking else []


def _command(folder: Path, events: Events, target: str | None) -> str:
    model = "TDBSR" if events.behaviors and len(events.behaviors.values) > 1 else "GCB"
    words = ["recbole-ext", f"--model={model}", f"--dataset={folder.name}"]
    if folder.parent != Path("dataset"):
        words.append(f"--data_path={folder.parent}")
    if events.behaviors and not target:
        words.append("--target_behavior=BEHAVIOR")
    return shlex.join(words)
