"""A made-up shop of any size: a long tail of items, and a few very long histories."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

NAME = "generated"
EVENTS_EACH = 20  # of a user, and of an item, on average
GROUP = 50  # items that are alike


def write_shop(root, n_events):
    """Write `.inter` and `.item` files, and the same events as `events.csv`."""
    rng, size = np.random.default_rng(0), n_events // EVENTS_EACH
    activity = rng.lognormal(0, 0.6, size)
    activity[:5] = activity.sum() / 500
    users = np.repeat(np.arange(size), rng.multinomial(n_events, activity / activity.sum()))
    # A user stays within a group for a few events. Groups, and the items in one, have long tails.
    visits = np.cumsum((rng.random(n_events) < 0.25) | (np.diff(users, prepend=-1) != 0))
    groups = (rng.random(visits[-1] + 1) ** 3 * (size // GROUP)).astype(int)[visits]
    items = groups * GROUP + (rng.random(n_events) ** 2 * GROUP).astype(int)
    items[rng.choice(n_events, size, replace=False)] = np.arange(size)
    times = 1_700_000_000 + rng.integers(10**7, size=size)[users] + np.arange(n_events) % 10**9
    behaviors = pa.array(["click", "cart", "buy"]).take(rng.choice(3, n_events, p=[0.5, 0.1, 0.4]))
    names = ["user_id:token", "item_id:token", "behavior:token", "timestamp:float"]
    events = pa.table([users, items, behaviors, times], names).take(np.argsort(times))

    numbers = np.arange(size)
    words = [numbers // GROUP % 5000, numbers // GROUP // 40, *rng.zipf(1.3, (4, size)) % 9000]
    spelled = [pa.array(word + 10_000 * n).cast(pa.string()) for n, word in enumerate(words)]
    titles = pc.binary_join_element_wise(*spelled, " ")
    (folder := Path(root, NAME)).mkdir()
    _write(events, folder / f"{NAME}.inter", "\t")
    _write(
        pa.table([numbers, titles], [names[1], "title:token_seq"]), folder / f"{NAME}.item", "\t"
    )
    plain = events.rename_columns([name.partition(":")[0] for name in names])
    _write(plain, Path(root, "events.csv"), ",")


def _write(table, path, separator):
    with path.open("wb") as file:
        file.write(f"{separator.join(table.column_names)}\n".encode())
        options = csv.WriteOptions(include_header=False, delimiter=separator, quoting_style="none")
        csv.write_csv(table, file, options)
