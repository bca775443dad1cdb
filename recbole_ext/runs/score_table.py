"""A model's figures beside the rules' and its groups', for a terminal or a notebook."""

import html
import re
from typing import Any, Protocol

from tabulate import tabulate


class Scored(Protocol):
    test: dict[str, dict[str, float]]
    references: dict[str, dict[str, dict[str, float]]]
    groups: dict[str, dict[str, Any]]


def score_table(scored: Scored, label: str, style: str = "simple") -> str:
    """Each figure is the mean over the steps. `style` is one of tabulate's."""
    names = [key for key in scored.test["all"] if re.match("m(hr|ndcg)@", key)]
    rows = []
    for ranking, metrics in scored.test.items():
        rows.append((ranking, label, metrics))
        rows += [(ranking, f"{n} (rule)", rule[ranking]) for n, rule in scored.references.items()]
    for name, group in scored.groups.items():
        if group["count"]:
            users = "returning users, known items" if name == "known" else name.replace("_", " ")
            rows.append(("all", f"{users}: {group['count']:,}", group["all"]))
    cells = [[*labels, *(f"{metrics[name]:.4f}" for name in names)] for *labels, metrics in rows]
    headers = ["ranking", "", *(name[1:].upper() for name in names)]
    return str(tabulate(cells, headers, style, disable_numparse=True))


def score_page(scored: Scored, label: str, title: str, footer: str) -> str:
    """The classes keep a notebook from reading `$` in a name as mathematics."""
    title, footer = (html.escape(text).replace("\n", "<br>") for text in (title, footer))
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{title}</b></p>'
        f"{score_table(scored, label, 'html')}<p>{footer}</p></div>"
    )
