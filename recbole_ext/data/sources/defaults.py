"""The settings that `convert` chooses for a log, each with a line that says why."""

import re
import shlex
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pyarrow.compute as pc

from recbole_ext.data.events import Events
from recbole_ext.data.log_layout import LogFile
from recbole_ext.data.values import composed
from recbole_ext.errors import InputError

_PERIOD_USERS = 100
_LISTED_BEHAVIORS = 20
# The surest words come first: beside `purchase`, a `checkout` is only a step on the way.
_PURCHASE_WORDS = (
    "buy|buys|bought|purchased?|purchases|purchasecompleted?|transactions?|kauf|achat|compra|购买",
    "order(s|ed|placed|completed?)?|placedorder|placeorder|paid|pay|payment|sales?|sold",
    "checkout(completed?)?|conversion",
)


def choose_target(events: Events, given: str | None) -> tuple[str | None, str]:
    """The behavior to predict, if it is given or plain to see."""
    if events.behaviors is None:
        if given:
            raise InputError(
                "--target_behavior needs a column of behaviors; name it with --behavior"
            )
        return None, ""
    counts, names = events.behaviors.counts(), events.behaviors.values
    commonest = np.argsort(-counts, kind="stable")[:_LISTED_BEHAVIORS]
    listed = ", ".join(f"{names[n]} {counts[n]:,}" for n in commonest)
    if given is not None and composed(str(given)) not in names:
        raise InputError(f"--target_behavior is {given}, but the behaviors are {listed}")
    found = (_purchases(names) or list(names)) if given is None else [composed(str(given))]
    if len(found) == 1:
        return found[0], f"Behaviors: {listed}. Models will predict {found[0]}"
    return None, f"Behaviors: {listed}. Which should models predict? Name it with --target_behavior"


def _purchases(names: Collection[str]) -> list[str]:
    """Those of these behaviors that have the surest word for a purchase."""
    for words in _PURCHASE_WORDS:
        if matches := [n for n in names if re.fullmatch(words, re.sub(r"[\W_]", "", n), re.I)]:
            return matches
    return []


def unused_behaviors(file: LogFile) -> str:
    """A line if a column that is not read seems to tell purchases from other events."""
    others = [name for name in file.source.types if name not in file.columns.values()]
    columns = []
    with suppress(InputError):  # A column that is left out need not be readable.
        columns = next(file.source.batches(others), []) if others else []
    for name, cells in zip(others, columns, strict=False):
        values = sorted(filter(None, pc.unique(cells)[: _LISTED_BEHAVIORS + 2].to_pylist()))
        if 1 < len(values) <= _LISTED_BEHAVIORS and _purchases(values):
            return (
                f"The column {name} seems to hold behaviors ({', '.join(values)}). Without "
                f"{shlex.quote(f'--behavior={name}')}, models predict every event alike"
            )
    return ""


def choose_split(events: Events, target: str | None, from_paper: bool) -> tuple[str, str]:
    if from_paper:
        reason = "this log follows its paper"
    elif events.times is None:
        reason = "the log has no times"
    elif not events.times.dated:
        reason = "its times are positions or other plain numbers, not dates"
        if 30_000 < events.times.values.min() <= events.times.values.max() < 60_000:
            reason += ". If they are a spreadsheet's dates, add --time_format=excel"
    elif (users := _period_users(events, events.times.values, target)) < _PERIOD_USERS:
        reason = (
            f"the log is too small to split by date: one of its last two tenths has {users} users "
            f"with a target event, and {_PERIOD_USERS} are needed"
        )
    else:
        return "date", "Split: date. Runs validate and test on the last two tenths of the events"
    return "leave_k_out", f"Split: leave_k_out (each user's last events), because {reason}"


def _period_users(events: Events, times: np.ndarray, target: str | None) -> int:
    """The users with a target event, in whichever of the split's periods has the fewest."""
    cuts = [min(round(share * len(times)), len(times) - 1) for share in (0.8, 0.9)]
    valid_from, test_from = np.partition(times, cuts)[cuts]
    is_target = events.has_behavior(target)
    periods = (times < valid_from, (valid_from <= times) & (times < test_from), test_from <= times)
    return min(int(np.count_nonzero(events.users[rows & is_target].counts())) for rows in periods)
