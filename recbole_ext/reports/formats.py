"""The benchmark's table as Markdown, CSV and LaTeX."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from tabulate import tabulate

from recbole_ext.system.files import write_text

_SPLITS = {
    "leave_k_out": "Leave-k-out in time order",
    "date": "Split by date, with the last period held out",
    "ratio": "Split by ratio in time order",
}
_PROTOCOL = (
    "{splits}; test figures, {items}. Ranking all keeps every item, and unseen "
    "first removes what the user already had. Ranker says whether a second stage ordered the "
    "model's candidates. {steps}± is the standard deviation over seeds. The 95% interval is of "
    "{metric} over users, and p is from a paired t-test of it against the best baseline, with "
    "Holm's correction over the whole table. Coverage is the share of items in anyone's top 10. "
    "Time is the whole run's."
)


def metric_label(name: str, k: int) -> str:
    """`mhr@10` is a mean over k steps, so with one step it is plain HR@10."""
    return (name.removeprefix("m") if k == 1 else name).upper()


def write_tables(table: pd.DataFrame, failures: list[str], folder: Path) -> None:
    write_text(folder / "table.md", as_markdown(table, failures))
    write_text(folder / "table.tex", as_latex(table))
    # A spreadsheet would run a name that starts like a formula.
    write_text(
        folder / "table.csv", table.replace(r"^([-=+@])", r"'\1", regex=True).to_csv(index=False)
    )


def as_markdown(table: pd.DataFrame, failures: list[str]) -> str:
    parts = [textwrap.fill(_protocol(table), 100)]
    for title, cells in _sections(table):
        text = tabulate(cells.map(_plain), "keys", "github", showindex=False, disable_numparse=True)
        parts.append(f"### {_plain(title)}\n\n{text}")
    if failures:
        parts.append("### Failed\n\n" + "\n".join(f"- {_plain(failure)}" for failure in failures))
    return "\n\n".join(parts) + "\n"


def as_latex(table: pd.DataFrame) -> str:
    parts = [
        "% Needs \\usepackage{booktabs}.",
        textwrap.fill(_protocol(table), 100, initial_indent="% ", subsequent_indent="% "),
    ]
    for title, cells in _sections(table):
        body = tabulate(cells, "keys", "latex_booktabs", showindex=False, disable_numparse=True)
        # After the `\\` or the rule above it, a row's first `[` or `*` would be read as an option.
        body = re.sub(r"(?m)^ *(?=[\[*])", " {}", body)
        caption = tabulate([[title]], tablefmt="latex").splitlines()[2].removesuffix("\\\\").strip()
        parts.append(
            f"\\begin{{table}}\n\\centering\\small\n\\caption{{{caption}}}\n{body}\n\\end{{table}}"
        )
    return "\n".join(parts).replace("±", "$\\pm$") + "\n"


def _protocol(table: pd.DataFrame) -> str:
    splits = {
        _SPLITS.get(split, f"Split {split}"): ", ".join(datasets.unique())
        for split, datasets in table.groupby("split", sort=False)["dataset"]
    }
    named = splits if len(splits) == 1 else [f"{how} ({on})" for how, on in splits.items()]
    k = table["k"].max()
    steps = "M is the mean over the k steps. " if k > 1 else ""
    mode = table["mode"].iloc[0]
    items = "over the whole catalogue" if mode == "full" else f"among sampled items ({mode})"
    return _PROTOCOL.format(
        splits=". ".join(named), items=items, steps=steps, metric=metric_label("mndcg", k)
    )


def _sections(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    for (dataset, k), block in table.groupby(["dataset", "k"], sort=False):
        first = block.iloc[0]
        title = f"{dataset}, k={k}: {first['users']:,} users, split {first['split_hash']}"
        yield title, pd.DataFrame([_cells(row) for _, row in block.iterrows()])
    models = table[["model", "ranker", "loss", "tuning", "seeds", "device"]].drop_duplicates()
    models["ranker"] = models["ranker"].map(_yes_or_no)
    yield "How each model was trained", models.rename(columns=str.capitalize)


def _cells(row: pd.Series) -> dict[str, str]:
    cells = {"Ranking": row["ranking"], "Model": row["model"], "Ranker": _yes_or_no(row["ranker"])}
    for name in (f"mhr@{row['cutoff']}", f"mndcg@{row['cutoff']}"):
        spread = f" ± {row[name + '_sd']:.4f}" if row["seeds"] > 1 else ""
        mark = "" if row["mode"] == "full" else f" ({row['mode']})"
        cells[metric_label(name, row["k"]) + mark] = f"{row[name]:.4f}{spread}"
    p = "" if pd.isna(row["p"]) else "below 0.001" if row["p"] < 0.001 else f"{row['p']:.3f}"
    return cells | {
        "95% interval": f"{row['low']:.4f} to {row['high']:.4f}",
        "p": "best baseline" if row["model"] == row["best_baseline"] else p,
        "Coverage": f"{row['coverage']:.1%}",
        "Time": f"{row['seconds']:,.0f} s",
        "Chosen on validation": row["choices"],
    }


def _yes_or_no(flag: bool) -> str:
    return "yes" if flag else "no"


def _plain(text: object) -> str:
    """Text that Markdown shows as it is. An underscore inside a word is already safe."""
    return re.sub(r"([\\`*|<>\[\]$&~]|\b_|_\b)", r"\\\1", " ".join(str(text).split()))
