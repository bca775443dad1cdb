"""Time `convert` on generated logs in Taobao's layout (Unix times) and yoochoose's (ISO dates)."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from serving_speed import command

BLOCK = 500_000


def blocks():
    rng = np.random.default_rng(0)
    users, items = rng.integers(10**6, size=BLOCK), rng.integers(4 * 10**6, size=BLOCK)
    times = 1511544070 + rng.integers(10**6, size=BLOCK)
    behaviors = rng.choice(["pv", "buy"], BLOCK)
    dates = np.datetime_as_string(times.astype("datetime64[s]"), "ms", "UTC")
    layouts = {
        "UserBehavior.csv": [users, items, items // 100, behaviors, times],
        "yoochoose-clicks.dat": [users, dates, items, items % 12],
    }
    for name, columns in layouts.items():
        yield name, pd.DataFrame(dict(enumerate(columns))).to_csv(header=False, index=False)


if __name__ == "__main__":
    for name, block in blocks():
        for rows in (2_000_000, 20_000_000):
            with tempfile.TemporaryDirectory() as scratch:
                with Path(scratch, name).open("w") as file:
                    file.writelines([block] * (rows // BLOCK))
                wall, peak = command("convert", file.name, "--name=log", f"--data_path={scratch}")
            print(f"{name}, {rows:,} rows: {rows / wall:,.0f}/s with start-up, {peak:,.0f} MiB")
