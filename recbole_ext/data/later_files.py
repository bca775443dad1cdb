"""Events and items for a trained model, under the names given to `convert` or the usual ones."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from recbole_ext.data.atomic import Source
from recbole_ext.data.events import Events, behaviors_from_ratings
from recbole_ext.data.formats import MissingColumn, Table, find_any, open_table
from recbole_ext.data.item_file import column_label
from recbole_ext.data.log_layout import LogFile, LogLayout, open_known
from recbole_ext.data.log_reader import Log, read_log, read_rows
from recbole_ext.data.times import is_recent_date
from recbole_ext.data.values import BadValue
from recbole_ext.errors import InputError
from recbole_ext.settings.common import Settings

log = logging.getLogger(__name__)

_TIME_NAME = re.compile(
    r"(event|unix)?[ _]?(t|ts|time|time[ _]?stamp|date|datetime|day|when)", re.I
)


def read_logs(logs: Table | Sequence[Table], settings: Settings) -> Events:
    """One or more logs as `convert` would read them, without duplicates, in time order."""
    tables = logs if isinstance(logs, list | tuple) else [logs]
    if not tables:
        raise InputError("give at least one file or DataFrame of events")
    files = [
        open_known(table) or _log_file(open_log(table, settings), settings) for table in tables
    ]
    for file in files:
        if settings.TIME_FIELD and "time" not in file.columns:
            raise InputError(f"{file.source.name} has no column {_names(settings)['time'][0]}")
    return _events(read_log(files, _layout(settings)), settings)


def read_histories(table: Table, settings: Settings) -> Events:
    """A request's events in time order. It may lack times, and be all about one user."""
    file = _log_file(open_log(table, settings), settings)
    found = read_rows([file], _layout(settings))
    return _events(found.without_duplicates() if settings.source_layout else found, settings)


def open_log(
    table: Table, settings: Settings, separator: str | None = None, encoding: str | None = None
) -> Source:
    names, layout = _names(settings), _layout(settings, table, separator, encoding)
    needed = {f"rename its column of {role}s": names[role] for role in ("user", "item")}
    with suppress(MissingColumn):
        # A file with a header is read by it, even if the first log had none.
        usual = {
            hint: [name for name in each if not name.isdigit()] for hint, each in needed.items()
        }
        if layout.no_header:
            return open_table(table, usual, replace(layout.dialect, no_header=False))
    return open_table(table, needed, layout.dialect)


def open_items(table: Table, settings: Settings) -> Source:
    layout = _layout(settings, table)
    keys = [key for key in (layout.item_key, settings.item_key, layout.item) if key]
    keys.append(settings.ITEM_ID_FIELD)
    dialect = replace(layout.dialect, no_header=False)
    try:
        source = open_table(table, {"rename its column of ids": keys}, dialect)
    except InputError:
        if not (layout.no_header and keys[0].isdigit() and layout.item_key):
            raise
        source = open_table(table, {"its ids must be there": keys[:1]}, layout.dialect)
    key = find_any(source, keys)
    assert key
    for name in list(source.types):
        if name != key and (label := column_label(name)) not in source.types:
            source.alias(name, label)
    for name in filter(None, (settings.ITEM_ID_FIELD, settings.item_key)):
        source.alias(key, name)
    return source


def _layout(
    settings: Settings,
    table: Table | None = None,
    separator: str | None = None,
    encoding: str | None = None,
) -> LogLayout:
    values = dict(settings.source_layout or {})
    if isinstance(table, str | Path) and Path(table).suffix in (".inter", ".item"):
        values.pop("encoding", None)  # The atomic files that we write are UTF-8.
    given = {"separator": separator, "encoding": encoding}
    return LogLayout.of(values | {key: value for key, value in given.items() if value})


def _names(settings: Settings) -> dict[str, list[str]]:
    """The names that each role's column may have, the user's own first."""
    usual = {
        "user": settings.USER_ID_FIELD,
        "item": settings.ITEM_ID_FIELD,
        "time": settings.TIME_FIELD or "timestamp",
        "behavior": settings.BEHAVIOR_FIELD or "behavior",
    } | ({"rating": settings.RATING_FIELD} if settings.rating_behaviors else {})
    own = _layout(settings).columns if settings.source_layout else {}
    return {role: [own.get(role, name), name] for role, name in usual.items()}


def _log_file(source: Source, settings: Settings) -> LogFile:
    names = _names(settings)
    columns = {role: name for role in names if (name := find_any(source, names[role]))}
    if "behavior" in columns:
        columns.pop("rating", None)
    others = [name for name in source.types if name not in columns.values()]
    if "time" not in columns and settings.TIME_FIELD and others:
        for name, cells in zip(others, next(source.batches(others), []), strict=False):
            if _holds_times(name, [cell for cell in cells[:5].to_pylist() if cell]):
                raise InputError(
                    f"{source.name} has no column {names['time'][0]}, but {name} seems to hold "
                    "times; rename it, or remove it to take the rows in their order"
                )
    return LogFile(source, columns)


def _holds_times(name: str, cells: list[str]) -> bool:
    if _TIME_NAME.fullmatch(name):
        return True
    is_id = re.search(r"(id|number|code|sku|phone|session|price|amount)$", name, re.I)
    return bool(cells) and not is_id and all(map(is_recent_date, cells))


def _events(found: Log, settings: Settings) -> Events:
    for remark in found.tally.remarks():
        log.warning(remark)
    events = found.events
    if found.ratings and (intervals := settings.rating_behaviors):
        try:
            kinds = behaviors_from_ratings(pa.array(found.ratings.values, pa.string()), intervals)
        except BadValue as error:
            raise InputError(f"the rating {error}") from None
        events = replace(events, behaviors=kinds[found.ratings.codes])
    return events[events.time_order()]
