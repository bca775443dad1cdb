"""Users' logs as events, with every row accounted for. Only numbers are held for each row."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recbole_ext import limits
from recbole_ext.data.coding import Coded, Coder
from recbole_ext.data.events import Events
from recbole_ext.data.log_layout import LogFile, LogLayout
from recbole_ext.data.times import TimeReader, Times, describe_strays, stray_times
from recbole_ext.data.values import (
    BadValue,
    as_numpy,
    is_missing,
    may_hold,
    plain_numbers,
    refuse_inexact,
    refuse_respellings,
)
from recbole_ext.errors import InputError
from recbole_ext.system.progress import progress

_PLACEHOLDERS = ["-1", "anonymous", "anon", "guest", "00000000-0000-0000-0000-000000000000"]


@dataclass
class Tally:
    """Every row that was read is either an event or counted in `left_out`."""

    read: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def remarks(self) -> list[str]:
        lines = [f"Left out {n:,} {reason}" for reason, n in self.left_out.items() if n]
        return [line.replace("out 1 rows", "out 1 row") for line in lines] + self.notes


@dataclass(frozen=True)
class Log:
    events: Events  # in file order
    ratings: Coded | None
    time_format: str | None
    tally: Tally

    def without(self, rows: np.ndarray, reason: str) -> "Log":
        if not rows.any():
            return self
        self.tally.left_out[reason] += int(rows.sum())
        kept = self.events[~rows]
        behaviors = kept.behaviors and kept.behaviors.compacted()
        events = Events(kept.users.compacted(), kept.items.compacted(), behaviors, kept.times)
        return replace(
            self, events=events, ratings=self.ratings and self.ratings[~rows].compacted()
        )

    def without_duplicates(self) -> "Log":
        """Without times, a second event on an item cannot be told from a copy of the first."""
        events = self.events
        if events.times is None:
            return self
        coded = (events.users, events.items, events.behaviors)
        columns = [events.times.values.view(np.int64), *(c.codes for c in coded if c)]
        return self.without(
            _repeated(columns), "rows equal to another in user, item, behavior and time"
        )


def read_log(files: Sequence[LogFile], layout: LogLayout) -> Log:
    """What `convert` makes of these files."""
    log = read_rows(files, layout)
    for role, ids in (("user", log.events.users), ("item", log.events.items)):
        _refuse_placeholders(ids, files[0].columns[role], layout)
    if behaviors := log.events.behaviors:
        if len(behaviors.values) > limits.BEHAVIOR_NAMES:
            raise InputError(f"--behavior names a column of over {limits.BEHAVIOR_NAMES:,} values")
        refuse_respellings(behaviors.values, ", ".join(log.tally.read))
    log = log.without_duplicates()
    if (times := log.events.times) and (stray := stray_times(times)).any():
        log.tally.notes.append(describe_strays(times, stray))
        if files[0].from_paper:
            return log.without(stray, "rows with stray times")
        log.tally.notes[-1] += ". They are kept, and count as the oldest or the latest events"
    return log


def read_rows(files: Sequence[LogFile], layout: LogLayout) -> Log:
    """The rows that have every value, taken as they are."""
    roles = [{*file.columns, *(["behavior"] if file.behavior else [])} for file in files]
    if any(each != roles[0] for each in roles):
        raise InputError("the event files must all have the same kinds of column")
    coders, tally = {role: Coder() for role in roles[0] - {"time"}}, Tally()
    readers = [TimeReader(layout.time_format) for _ in files]
    parts = [_read_file(*pair, coders, layout, tally) for pair in zip(files, readers, strict=True)]
    coded = {role: coders.pop(role).finish() for role in list(coders)}
    behaviors = coded["behavior"].composed() if "behavior" in coded else None
    times = _joined(parts, files) if "time" in roles[0] else None
    del parts
    time_format = next((reader.layout for reader in readers if reader.layout), layout.time_format)
    log = Log(
        Events(coded["user"], coded["item"], behaviors, times),
        coded.get("rating"),
        time_format,
        tally,
    )
    for role in ("user", "item"):  # A float's `nan` shows only once its whole column is known.
        if "" in (ids := getattr(log.events, f"{role}s")).values:
            log = log.without(ids.among([""]), f"rows with no {files[0].columns[role]}")
    return log


def _read_file(
    file: LogFile, times: TimeReader, coders: dict[str, Coder], layout: LogLayout, tally: Tally
) -> Times:
    source, masks = file.source, [np.empty(0, dtype=bool)]
    tally.read[source.name] += source.title_rows
    tally.left_out["rows above the header"] += source.title_rows
    role, start = "time", 0  # the column being read, and the first mask that an error counts from
    try:
        for batch in progress(source.batches(list(file.columns.values())), source.name, True):
            columns = dict(zip(file.columns, batch, strict=True))
            complete = np.ones(len(batch[0]), dtype=bool)
            for role, column in columns.items():
                missing = _missing(column, role, layout) & complete
                tally.left_out[f"rows with no {file.columns[role]}"] += int(missing.sum())
                complete &= ~missing
            tally.read[source.name] += len(complete)
            start = len(masks)
            masks.append(complete)
            for role, column in columns.items():
                column = column if complete.all() else column.filter(complete)
                if role == "time":
                    times.add(column)
                else:
                    coders[role].add(_ratings(column) if role == "rating" else _ids(column))
            if file.behavior:
                coders["behavior"].add(pa.repeat(file.behavior, int(complete.sum())))
        role, start = "time", 0
        return times.finish()
    except BadValue as error:
        row = (
            sum(map(len, masks[:start])) + np.flatnonzero(np.concatenate(masks[start:]))[error.row]
        )
        raise source.error(int(row), f"{file.columns[role]} {error}") from None


def _missing(column: pa.Array, role: str, layout: LogLayout) -> np.ndarray:
    """`NA` may be someone's id, but is never a time or a rating."""
    empty = (
        pc.is_in(column, pa.array(["", *layout.missing]))
        if layout.missing
        else pc.equal(column, "")
    )
    # Every usual spelling has one of these characters, and a Unix time has none.
    if role in ("time", "rating") and may_hold(column, b"nN-?#"):
        return np.asarray(as_numpy(empty) | is_missing(column))
    return as_numpy(empty)


def _ids(column: pa.Array) -> pa.Array:
    refuse_inexact(column)
    return column


def _ratings(column: pa.Array) -> pa.Array:
    encoded = pc.dictionary_encode(column)
    numbers = plain_numbers(encoded.dictionary).take(encoded.indices)
    if (wrong := as_numpy(pc.equal(numbers, ""))).any():
        raise BadValue(column, wrong, "is not a number")
    return numbers


def _joined(parts: list[Times], files: Sequence[LogFile]) -> Times:
    kinds = {p.dated: f.source.name for p, f in zip(parts, files, strict=True) if len(p.values)}
    if len(kinds) > 1:
        raise InputError(
            f"the times in {kinds[True]} are dates, but those in {kinds[False]} are other numbers"
        )
    filled = [part.values for part in parts if len(part.values)] or [np.empty(0)]
    return Times(np.concatenate(filled) if filled[1:] else filled[0], True in kinds)


def _refuse_placeholders(ids: Coded, column: str, layout: LogLayout) -> None:
    """Anonymous visits under one word for "missing" would become one very busy person."""
    values, counts = pa.array(ids.values, pa.string()), ids.counts()
    suspect = is_missing(values) | as_numpy(
        pc.is_in(pc.ascii_lower(values), pa.array(_PLACEHOLDERS))
    )
    others = counts[~suspect] if not suspect.all() else np.zeros(1)
    most = max(9, 3 * np.quantile(others, 0.99), min(others.max(), len(ids.codes) / 100))
    if found := [
        value for value in ids.values[suspect & (counts > most)] if value not in layout.real_ids
    ]:
        missing, real = (",".join([*given, *found]) for given in (layout.missing, layout.real_ids))
        raise InputError(
            f"{column} is {' or '.join(found)} in {ids.among(found).mean():.1%} of the rows. If "
            f"that means missing, leave them out with {shlex.quote(f'--missing={missing}')}; if it "
            f"is one real id, keep them with {shlex.quote(f'--real_ids={real}')}"
        )


def _repeated(columns: list[np.ndarray]) -> np.ndarray:
    """The rows equal to an earlier one. Only those whose hashes meet are compared."""
    hashes = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        np.add(hashes, column, out=hashes, dtype=np.uint64, casting="unsafe")
        hashes *= np.uint64(0x9E3779B97F4A7C15)
    ordered, repeated = np.sort(hashes), np.zeros(len(hashes), dtype=bool)
    shared = ordered[1:][ordered[1:] == ordered[:-1]]
    del ordered
    if len(shared):
        rows = np.flatnonzero(as_numpy(pc.is_in(pa.array(hashes), pa.array(shared))))
        repeated[rows] = pd.DataFrame({n: c[rows] for n, c in enumerate(columns)}).duplicated()
    return repeated
