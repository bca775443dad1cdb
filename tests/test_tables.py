import re

import pandas as pd

from recbole_ext.reports.formats import as_latex, as_markdown

ROW = {
    **{"dataset": "d", "k": 1, "model": "GCB", "ranking": "all", "split": "leave_k_out"},
    **{"ranker": True, "seeds": 1, "users": 9, "split_hash": "f0", "loss": "CE", "tuning": "none"},
    **{"choices": "", "device": "cpu", "seconds": 1, "coverage": 1, "cutoff": 10, "p": 0.5},
    **{"low": 0.1, "high": 0.3, "best_baseline": "", "mhr@10": 0.4, "mndcg@10": 0.2},
    "mode": "full",
}


def table_of(*changes):
    return pd.DataFrame([ROW | change for change in changes])


def markdown(*changes):
    return " ".join(as_markdown(table_of(*changes), []).split())


def test_no_latex_row_starts_like_an_option():
    latex = as_latex(table_of({"model": "[a] b"}, {"model": "*c"}))
    assert not re.search(r"(\\\\|rule)\s*[\[*]", latex)
    assert "{}[a] b" in latex


def test_the_protocol_follows_the_split():
    assert markdown({}).startswith("Leave-k-out in time order;")
    assert "Leave-k-out" not in markdown({"split": "date"})
    assert re.match(
        r"Leave.*\(d\)\. Split by date.*\(e\)", markdown({}, {"split": "date", "dataset": "e"})
    )


def test_every_table_says_which_rows_have_the_ranker():
    text = markdown({}, {"model": "SASRec", "ranker": False})
    assert text.count("| GCB | yes |") == text.count("| SASRec | no |") == 2


def test_metrics_are_means_only_over_several_steps():
    assert "| HR@10 | NDCG@10 |" in markdown({})
    assert "MNDCG" not in markdown({})
    assert "| MHR@10 | MNDCG@10 |" in markdown({"k": 3})
