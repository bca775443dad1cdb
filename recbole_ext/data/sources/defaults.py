"""The settings that `convert` chooses for a log, each with a line that says why."""

import re

import numpy as np

from recbole_ext.data.events import Events
from recbole_ext.data.values import composed
from recbole_ext.errors import InputError

_PERIOD_USERS = 100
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
    listed = ", ".join(f"{names[n]} {counts[n]:,}" for n in np.argsort(-counts, kind="stable")[:20])
    if given is not None and composed(str(given)) not in names:
        raise InputError(f"--target_behavior is {given}, but the behaviors are {listed}")
    found = list(names) if given is None else [composed(str(given))]
    for words in _PURCHASE_WORDS:
        if matches := [n for n in found if re.fullmatch(words, re.sub(r"[\W_]", "", n), re.I)]:
            found = matches
            break
    if len(found) == 1:
        return found[0], f"Behaviors: {listed}. Models will predict {found[0]}"
    return None, f"Behaviors: {listed}. Which should models predict? Name it with --target_behavior"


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
    return "leave_k_out", f"Split: leave_k_out, because {reason}"


def _period_users(events: Events, times: np.ndarray, target: str | None) -> int:
    """The users with a target event, in whichever of the split's periods has the fewest."""
    cuts = [min(round(share * len(times)), len(times) - 1) for share in (0.8, 0.9)]
    valid_from, test_from = np.partition(times, cuts)[cuts]
    is_target = events.has_behavior(target)
    periods = (times < valid_from, (valid_from <= times) & (times < test_from), test_from <= times)
    return min(int(np.count_nonzero(events.users[rows & is_target].counts())) for rows in periods)
