"""The benchmark's table as Markdown."""

import re
import textwrap
from collections.abc import Iterator, Sequence

import pandas as pd
from tabulate import tabulate

from recbole_ext.reports import captions, grids
from recbole_ext.reports.columns import Column
from recbole_ext.reports.grids import Cell, Grid, Model, Score
from recbole_ext.reports.options import TableOptions

_KEY = (
    "Ranking all keeps every item, and unseen first removes what the user already had. Ranker "
    "says whether a second stage ordered the model's candidates. {steps}The 95% interval, over "
    "users, and p are of {metric}. Coverage is the share of items in anyone's top 10. The budget "
    "is the whole run's."
)


def as_markdown(table: pd.DataFrame, options: TableOptions, failures: Sequence[str] = ()) -> str:
    k = table["k"].max()
    steps = "M is the mean over the k steps, and S the geometric mean. " if k > 1 else ""
    key = _KEY.format(steps=steps, metric=Column("ndcg", table["cutoff"].iloc[0]).heading(k))
    opening = " ".join([captions.protocol(table), captions.marks(table, options), key])
    parts = [textwrap.fill(plain(opening), 100)]
    parts += [f"### {plain(title)}\n\n{write(grid)}" for title, grid in _grids(table, options)]
    if failures:
        parts.append("### Failed\n\n" + "\n".join(f"- {plain(failure)}" for failure in failures))
    return "\n\n".join(parts) + "\n"


def breakdowns_as_markdown(table: pd.DataFrame) -> str:
    """A table for each breakdown and metric, or no text if no run has breakdowns."""
    parts, cutoff = [], table["cutoff"].iloc[0]
    for (dataset, k, ranking), block in table.groupby(["dataset", "k", "ranking"], sort=False):
        for breakdown, words in grids.BREAKDOWNS.items():
            for metric in ("hr", "ndcg") if grids.group_counts(block, breakdown) else ():
                column = Column(metric, cutoff)
                title = f"{dataset}, k={k}, ranking {ranking}: {column.heading(1)} by {words}"
                grid = grids.by_group(block, breakdown, column)
                parts.append(f"### {plain(title)}\n\n{write(grid)}\n")
    opening = "Popularity is by training events. In brackets is each group's number of targets.\n"
    return "\n".join([opening, *parts]) if parts else ""


def write(grid: Grid) -> str:
    """Markdown has one line of headings, so each takes its group's name."""
    groups = [f"{name}: " for name, width in grid.groups for _ in range(width)]
    header = [
        plain(groups[number - 1]) + " " + text if 0 < number <= len(groups) else text
        for number, text in enumerate(map(cell, grid.header))
    ]
    rows = []
    for title, lines in grid.sections.items():
        rows += [[f"**{plain(title)}**"]] if len(grid.sections) > 1 else []
        rows += [list(map(cell, line)) for line in lines]
    return pipe_table(header, rows)


def pipe_table(header: list[str], rows: list[list[str]]) -> str:
    """From cells that are Markdown already. A short row is filled up."""
    filled = [row + [""] * (len(header) - len(row)) for row in rows]
    return str(tabulate(filled, header, "github", disable_numparse=True))


def cell(content: Cell) -> str:
    if not isinstance(content, Score):
        return plain(content.name if isinstance(content, Model) else content or "")
    text = {1: "**{:.4f}**", 2: "<ins>{:.4f}</ins>"}.get(content.place, "{:.4f}")
    spread = "" if pd.isna(content.spread) else f" ± {content.spread:.4f}"
    return text.format(content.mean) + spread + "†" * content.differs


def yes_or_no(flag: bool) -> str:
    return "yes" if flag else "no"


def plain(text: object) -> str:
    """Text that Markdown shows as it is. An underscore inside a word is already safe."""
    return re.sub(r"([\\`*|<>\[\]$&~]|\b_|_\b)", r"\\\1", " ".join(str(text).split()))


def _grids(table: pd.DataFrame, options: TableOptions) -> Iterator[tuple[str, Grid]]:
    for (dataset, k), block in grids.blocks(table):
        first, rankings = block.iloc[0], list(block.groupby("ranking", sort=False))
        title = f"{dataset}, k={k}: {first['users']:,} users, split {first['split_hash']}"
        lines = [line for _, rows in rankings for line in _lines(rows, options.columns)]
        yield title, Grid(list(lines[0]), {"": [list(line.values()) for line in lines]})
        for ranking, rows in rankings if options.layout == "steps" and k > 1 else ():
            grid = grids.by_step(rows, options.columns)
            yield f"{dataset}, k={k}, by step, ranking {ranking}", Grid(grid.header, grid.sections)
    names = ["model", "ranker", "loss", "tuning", "seeds", "processor"]
    models = table[names].drop_duplicates().astype({"seeds": str})
    models["ranker"] = models["ranker"].map(yes_or_no)
    header: list[Cell] = [name.capitalize() for name in names]
    yield "How each model was trained", Grid(header, {"": models.to_numpy().tolist()})


def _lines(rows: pd.DataFrame, columns: Sequence[Column]) -> Iterator[dict[str, Cell]]:
    found = {grids.heading(column, rows): grids.scores(rows, column.key) for column in columns}
    for model, (_, row) in zip(grids.models_of(rows), rows.iterrows(), strict=True):
        p = "" if pd.isna(row["p"]) else "below 0.001" if row["p"] < 0.001 else f"{row['p']:.3f}"
        yield {
            "Ranking": row["ranking"],
            "Model": model,
            "Ranker": yes_or_no(model.ranker),
            **{heading: scores.get(model) for heading, scores in found.items()},
            "95% interval": f"{row['low']:.4f} to {row['high']:.4f}",
            "p": "reference" if row["model"] == row["reference"] else p,
            "Coverage": f"{row['coverage']:.1%}",
            "Budget": grids.budget(rows[rows["model"] == model.name]),
            "Chosen on validation": row["choices"],
        }
