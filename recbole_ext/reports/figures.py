"""The benchmark's figures, under the `all` ranking: a panel for each dataset and k."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from recbole_ext.reports.formats import metric_label
from recbole_ext.system.files import replacing

_MARKERS = "osD^vP*X"
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
Draw = Callable[[Axes, pd.Series, dict[str, Any]], None]


def draw_figures(table: pd.DataFrame, folder: Path) -> None:
    table = table[table["ranking"] == "all"]
    longest = table[table["k"] == table.groupby("dataset")["k"].transform("max")]
    with matplotlib.rc_context(_STYLE):
        _figure(longest, _by_step, folder / "accuracy_by_step.png")
        _figure(table, _against_time, folder / "accuracy_against_time.png")


def _figure(table: pd.DataFrame, draw: Draw, path: Path) -> None:
    panels = list(table.groupby(["dataset", "k"], sort=False))
    models = list(table["model"].unique())
    across = min(3, len(panels))
    down = -(-len(panels) // across)
    figure = Figure((4 * across + 2, 3.4 * down), dpi=130, layout="constrained")
    legend = {}
    for number, ((dataset, k), rows) in enumerate(panels, start=1):
        axes = figure.add_subplot(down, across, number, title=f"{dataset}, k={k}")
        for _, row in rows.iterrows():
            index = models.index(row["model"])
            draw(
                axes,
                row,
                {"color": f"C{index}", "marker": _MARKERS[index % len(_MARKERS)], "clip_on": False},
            )
            legend[row["model"]] = axes.lines[-1]
        axes.set_ylim(bottom=0)
        axes.grid(axis="y", alpha=0.25)
    figure.legend(list(legend.values()), list(legend), loc="outside right upper", frameon=False)
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png")


def _by_step(axes: Axes, row: pd.Series, style: dict[str, Any]) -> None:
    steps = range(1, row["k"] + 1)
    axes.plot(steps, [row[f"step{step}_ndcg@{row['cutoff']}"] for step in steps], **style)
    axes.set(xticks=steps, xlabel="Steps ahead", ylabel=f"NDCG@{row['cutoff']}, all items")


def _against_time(axes: Axes, row: pd.Series, style: dict[str, Any]) -> None:
    axes.vlines(row["seconds"], row["low"], row["high"], color=style["color"])
    metric = f"mndcg@{row['cutoff']}"
    axes.plot(row["seconds"], row[metric], linestyle="", **style)
    axes.set(
        xscale="log",
        xlabel="Seconds for the whole run",
        ylabel=f"{metric_label(metric, row['k'])}, all items",
    )
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
