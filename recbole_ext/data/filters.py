"""RecBole's filters, in its order, and those that count behaviors."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from recbole_ext.config.config import Config
from recbole_ext.config.intervals import within
from recbole_ext.config.schema import Interval, convert, split_list
from recbole_ext.data.atomic import AtomicFile, Rows
from recbole_ext.data.events import Events, open_atomic
from recbole_ext.data.values import Strings, as_numpy, parse_numbers
from recbole_ext.errors import InputError

log = logging.getLogger(__name__)


def value_columns(file: AtomicFile, config: Config) -> list[str]:
    """The columns of this file that `val_interval` names."""
    return [name for name in config["val_interval"] or {} if name in file.types]


def filter_events(
    events: Events, order: np.ndarray, file: AtomicFile, rows: Rows, config: Config
) -> Events:
    """The events that pass every filter, in time order."""
    steps = [_describe("read", events)]
    for name, kept in _filters(events, order, file, rows, config):
        if len(kept) < len(order):
            steps.append(_describe(f"after {name}", events[kept]))
        order = kept
    if len(order) == 0:
        raise InputError(f"no event of {file.path} is left:\n  " + "\n  ".join(steps))
    for step in steps:
        log.info(step)
    return events[order]


def _describe(step: str, events: Events) -> str:
    users, items = len(events.users.used()), len(events.items.used())
    return f"{step}: {len(events):,} events, {users:,} users, {items:,} items"


def _filters(
    events: Events, kept: np.ndarray, file: AtomicFile, rows: Rows, config: Config
) -> Iterator[tuple[str, np.ndarray]]:
    """Each filter's name, and the rows that are left after it."""
    if keep := config["rm_dup_inter"]:
        kept = kept[~_repeated([events.users.codes[kept], events.items.codes[kept]], keep)]
        yield "rm_dup_inter", kept
    if config["rm_dup_behavior"]:
        columns = [c.codes[kept] for c in (events.users, events.items, events.behaviors) if c]
        kept = kept[~_repeated(columns, "first")]
        yield "rm_dup_behavior", kept
    for name, passed in _value_filters(events, file, rows, config):
        kept = kept[passed[kept]]
        yield name, kept
    if config["user_inter_num_interval"] or config["item_inter_num_interval"]:
        kept = _core(events, kept, config)
        yield "user_inter_num_interval and item_inter_num_interval", kept
    if interval := config["item_target_num_interval"]:
        targets = kept[events.has_behavior(config["target_behavior"])[kept]]
        kept = kept[within(events.items[targets].counts(), interval)[events.items.codes[kept]]]
        yield "item_target_num_interval", kept


def _repeated(columns: list[np.ndarray], keep: str) -> np.ndarray:
    return np.asarray(pd.DataFrame(dict(enumerate(columns))).duplicated(keep=keep))


def _value_filters(
    events: Events, file: AtomicFile, rows: Rows, config: Config
) -> Iterator[tuple[str, np.ndarray]]:
    """`val_interval` on the events' own columns, and then on those of their users and items."""
    unused = set(config["val_interval"] or {}) - set(file.types)
    yield "val_interval", _passing(file, rows, config)
    listed_only = config["filter_inter_by_user_or_item"]
    for suffix, column in (("user", events.users), ("item", events.items)):
        path: Path = file.path.with_suffix(f".{suffix}")
        if not path.is_file() or not (listed_only or unused):
            continue
        side, setting = open_atomic(path, config), f"{suffix.upper()}_ID_FIELD"
        if listed_only or unused & set(side.types):
            key = side.require(config[setting], setting)
            table = side.read([key, *value_columns(side, config)])
            ids = as_numpy(table.ids(key))[_passing(side, table, config)]
            unused -= set(side.types)
            yield f"filtering by {path.name}", column.among(ids)
    if unused:
        raise InputError(f"val_interval names {min(unused)}, a column that no file has")


def _passing(file: AtomicFile, rows: Rows, config: Config) -> np.ndarray:
    passed = np.ones(len(rows.table), dtype=bool)
    for name in value_columns(file, config):
        rule = config["val_interval"][name]
        if file.types[name] == "float":
            interval = convert(f"val_interval's {name}", rule, Interval)
            passed &= within(rows.parse(name, _numbers_or_nan), interval)
        else:
            passed &= np.isin(as_numpy(rows.table[name]), split_list(rule))
    return passed


def _numbers_or_nan(column: Strings) -> np.ndarray:
    empty = pc.equal(column, "")
    return np.where(as_numpy(empty), np.nan, parse_numbers(pc.if_else(empty, "0", column)))


def _core(events: Events, kept: np.ndarray, config: Config) -> np.ndarray:
    """Drop users and items by their counts, again and again, until none is out of range."""
    rules = [
        (events.users, config["user_inter_num_interval"]),
        (events.items, config["item_inter_num_interval"]),
    ]
    while True:
        passed = np.ones(len(kept), dtype=bool)
        for column, interval in rules:
            if interval:
                left = column[kept]
                passed &= within(left.counts(), interval)[left.codes]
        if passed.all():
            return kept
        kept = kept[passed]
