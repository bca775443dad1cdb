"""The benchmark's table as Markdown, CSV and LaTeX."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from tabulate import tabulate

from recbole_ext.system.files import write_text

_PROTOCOL = (
    "Leave-k-out in time order; test figures, over the whole catalogue. Ranking all keeps every "
    "item, and unseen first removes what the user already had. M is the mean over the k steps, "
    "and ± the standard deviation over seeds. The 95% interval is of MNDCG over users, and p is "
    "from a paired t-test of it against the best baseline, with Holm's correction over the whole "
    "table. Coverage is the share of items in anyone's top 10. Time is the whole run's."
)


def write_tables(table: pd.DataFrame, failures: list[str], folder: Path) -> None:
    write_text(folder / "table.md", as_markdown(table, failures))
    write_text(folder / "table.tex", as_latex(table))
    # A spreadsheet would run a name that starts like a formula.
    write_text(
        folder / "table.csv", table.replace(r"^([-=+@])", r"'\1", regex=True).to_csv(index=False)
    )


def as_markdown(table: pd.DataFrame, failures: list[str]) -> str:
    parts = [textwrap.fill(_PROTOCOL, 100)]
    for title, cells in _sections(table):
        text = tabulate(cells.map(_plain), "keys", "github", showindex=False, disable_numparse=True)
        parts.append(f"### {_plain(title)}\n\n{text}")
    if failures:
        parts.append("### Failed\n\n" + "\n".join(f"- {_plain(failure)}" for failure in failures))
    return "\n\n".join(parts) + "\n"


def as_latex(table: pd.DataFrame) -> str:
    parts = [
        "% Needs \\usepackage{booktabs}.",
        textwrap.fill(_PROTOCOL, 100, initial_indent="% ", subsequent_indent="% "),
    ]
    for title, cells in _sections(table):
        body = tabulate(cells, "keys", "latex_booktabs", showindex=False, disable_numparse=True)
        caption = tabulate([[title]], tablefmt="latex").splitlines()[2].removesuffix("\\\\").strip()
        parts.append(
            f"\\begin{{table}}\n\\centering\\small\n\\caption{{{caption}}}\n{body}\n\\end{{table}}"
        )
    return "\n".join(parts).replace("±", "$\\pm$") + "\n"


def _sections(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    for (dataset, k), block in table.groupby(["dataset", "k"], sort=False):
        first = block.iloc[0]
        title = f"{dataset}, k={k}: {first['users']:,} users, split {first['split_hash']}"
        yield title, pd.DataFrame([_cells(row) for _, row in block.iterrows()])
    models = table[["model", "loss", "tuning", "seeds", "device"]].drop_duplicates()
    yield "How each model was trained", models.rename(columns=str.capitalize)


def _cells(row: pd.Series) -> dict[str, str]:
    cells = {"Ranking": row["ranking"], "Model": row["model"]}
    for name in (f"mhr@{row['cutoff']}", f"mndcg@{row['cutoff']}"):
        spread = f" ± {row[name + '_sd']:.4f}" if row["seeds"] > 1 else ""
        cells[name.upper()] = f"{row[name]:.4f}{spread}"
    p = "" if pd.isna(row["p"]) else "below 0.001" if row["p"] < 0.001 else f"{row['p']:.3f}"
    return cells | {
        "95% interval": f"{row['low']:.4f} to {row['high']:.4f}",
        "p": "best baseline" if row["model"] == row["best_baseline"] else p,
        "Coverage": f"{row['coverage']:.1%}",
        "Time": f"{row['seconds']:,.0f} s",
        "Chosen on validation": row["choices"],
    }


def _plain(text: object) -> str:
    """Text that Markdown shows as it is. An underscore inside a word is already safe."""
    return re.sub(r"([\\`*|<>\[\]$&~]|\b_|_\b)", r"\\\1", " ".join(str(text).split()))
