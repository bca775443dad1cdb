import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from recbole_ext import InputError
from recbole_ext.reports import figures
from recbole_ext.reports.finished import Finished, Point
from recbole_ext.reports.latex import as_latex
from recbole_ext.reports.markdown import as_markdown, breakdowns_as_markdown
from recbole_ext.reports.options import TableOptions
from recbole_ext.reports.panels import Figure
from recbole_ext.reports.table import summarize

ROW = {
    **{"dataset": "d", "k": 1, "model": "GCB", "ranking": "all", "split": "leave_k_out"},
    **{"ranker": True, "seeds": 1, "users": 9, "split_hash": "f0f0", "loss": "CE"},
    **{"choices": "", "seconds": 90, "coverage": 1, "cutoff": 10, "p": 0.5, "mode": "full"},
    **{"low": 0.1, "high": 0.3, "reference": "GCB", "mhr@10": 0.4, "mndcg@10": 0.2},
    **{"tuning": "a note", "processor": "Chip", "hardware": "CPU, 2 threads"},
}
SASREC = {"model": "SASRec", "ranker": False}


def table_of(*changes):
    return pd.DataFrame([ROW | change for change in changes])


def options(**values):
    return TableOptions.of({"columns": "HR@10,NDCG@10"} | values)


def markdown(*changes, **values):
    return " ".join(as_markdown(table_of(*changes), options(**values)).split())


def latex(*changes, **values):
    return as_latex(table_of(*changes), options(**values))


def test_latex_marks_places_spread_significance_and_the_ranker():
    text = latex(
        {"mhr@10_sd": 0.01, "seeds": 3},
        SASREC | {"mhr@10": 0.3, "mhr@10_p": 0.01, "mndcg@10": 0.20004, "mndcg@10_p": 0.06},
        SASREC | {"model": "FPMC", "mhr@10": 0.1, "mndcg@10": 0.1},
    )
    assert text.split("\\midrule\n")[1].splitlines()[:3] == [
        r"GCB$^{\mathrm{R}}$ & \textbf{0.4000}{\scriptsize$\,\pm\,$0.0100} & \textbf{0.2000} \\",
        r"SASRec & \underline{0.3000}$^\dagger$ & \textbf{0.2000} \\",
        r"FPMC & 0.1000 & \underline{0.1000} \\",
    ]
    assert "difference from GCB" in text
    assert not re.search("f0f0|a note|threads", text)


def test_less_is_better_where_recbole_says_so():
    text = markdown({"giniindex@10": 0.9}, SASREC | {"giniindex@10": 0.8}, columns="giniindex@10")
    assert "| GiniIndex@10 |" in text
    assert "| SASRec | no | **0.8000** |" in text


def test_names_stay_text_in_latex():
    text = latex({"model": "[a] b", "dataset": "x_y"}, {"model": "*\\c{&}~^#", "dataset": "x_y"})
    assert not re.search(r"(\\\\|rule)\s*[\[*]", text)
    assert r"{}*\textbackslash{}c\{\&\}\textasciitilde{}\textasciicircum{}\#" in text
    assert r"Results on x\_y." in text


def test_the_steps_layout_is_the_gcb_papers():
    first = {"shr@10": 0.4, "step1_hr@10": 0.4}
    second = {"k": 2, "shr@10": 0.3, "step1_hr@10": 0.5, "step2_hr@10": 0.2}
    rows = [first, first | SASREC, second, second | SASREC | {"step2_hr@10": 0.25}]
    text = latex(*rows, columns="HR@10", layout="steps")
    assert r" & \multicolumn{2}{c}{Seq-1} & \multicolumn{2}{c}{Seq-2} \\" in text
    lines = text.split("\\midrule\n")[1].split("\\bottomrule")[0].splitlines()
    assert [line.split()[0] for line in lines] == ["MHR@10", "SHR@10", r"1st\_HR@10", r"2nd\_HR@10"]
    assert lines[-1].endswith(r"& -- & -- & \underline{0.2000} & \textbf{0.2500} \\")


def test_the_protocol_follows_the_split():
    assert markdown({}).startswith("Leave-k-out in time order;")
    assert "Leave-k-out" not in markdown({"split": "date"})
    assert re.match(
        r"Leave.*\(d\)\. Split by date.*\(e\)", markdown({}, {"split": "date", "dataset": "e"})
    )


def test_every_row_says_whether_it_had_the_ranker_and_its_budget():
    text = markdown({}, SASREC)
    assert text.count("| GCB | yes |") == text.count("| SASRec | no |") == 2
    assert text.count("| CPU, 2 threads, 1.5 min |") == 2


def test_metrics_are_means_only_over_several_steps():
    assert "| HR@10 | NDCG@10 |" in markdown({})
    assert "MNDCG" not in markdown({})
    assert "| MHR@10 | MNDCG@10 |" in markdown({"k": 3})


@pytest.fixture
def runs(trained):
    results = [trained(name, target_len=2, metrics="mrr") for name in ("Popularity", "Recency")]
    return [Finished(result.model, "", {}, result) for result in results]


def test_each_metric_is_tested_against_the_reference(runs):
    def by_user(run, gain, steps):
        targets = pd.read_csv(run.result.output_dir / "test_targets.tsv", sep="\t")
        targets = targets[targets["step"].isin(steps)]
        found = targets["rank_all"].map(lambda rank: gain(rank) if 0 < rank <= 5 else 0)
        return found.groupby(targets["user_id"]).mean()

    table = summarize(runs, "Popularity").query("ranking == 'all'").set_index("model")
    assert table.loc["Popularity"].filter(regex="_p$").isna().all()
    for key, *how in (
        ("mhr@5", lambda rank: 1, [1, 2]),
        ("mrr@5", lambda rank: 1 / rank, [1, 2]),
        ("step2_ndcg@5", lambda rank: 1 / np.log2(rank + 1), [2]),
    ):
        expected = stats.ttest_rel(*(by_user(run, *how) for run in runs)).pvalue
        assert table.loc["Recency", f"{key}_p"] == pytest.approx(expected, rel=1e-6, abs=0)


def test_the_default_reference_is_chosen_on_validation(runs):
    assert summarize(runs)["reference"][0] == "Recency"
    lucky = replace(runs[0].result, valid={key: {"mndcg@10": 1} for key in ("all", "unseen")})
    assert summarize([replace(runs[0], result=lucky), runs[1]])["reference"][0] == "Popularity"


def test_one_seed_does_not_count_twice(runs):
    with pytest.raises(InputError, match="both Recency on shop at k=2 with seed 2020"):
        summarize([*runs, runs[1]])


def test_breakdowns_are_tabulated_and_old_runs_have_none(runs):
    group = runs[1].result.breakdowns["item_popularity"]["50-100%"]
    old = replace(runs[0], result=replace(runs[0].result, breakdowns={}))
    text = breakdowns_as_markdown(summarize([old, runs[1]]))
    assert f"50-100% ({group['count']})" in text
    assert f"{group['unseen']['ndcg@10']:.4f}" in text
    assert breakdowns_as_markdown(summarize([old])) == ""


def test_pictures_hold_the_tables_figures(trained, monkeypatch):
    result = trained("Popularity")
    epochs = [{"loss": 2.0, "valid_score": 0.1}]
    runs = [
        Finished(f"n={n}", "", {}, replace(result, epochs=epochs), point=Point("A", "n", n))
        for n in "12"
    ]
    drawn = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: drawn.append(figure))
    names = figures.Figures(summarize(runs), runs).draw()
    first = {Path(name).stem: figure.axes[0] for name, figure in zip(names, drawn, strict=True)}
    test = result.test["all"]
    assert set(names) == set(figures.FILES)
    assert [bar.get_width() for bar in first["accuracy_by_step"].patches] == [test["mndcg@10"]] * 2
    assert list(first["sweep"].lines[0].get_ydata()) == [test["mhr@10"]] * 2
    curves = first["training_curves"]
    low, high = curves.get_xlim()
    assert [tick for tick in curves.get_xticks() if low <= tick <= high] == [1]
    assert [line.get_label() for line in curves.lines] == ["n=1", "n=2"]


def test_p_is_corrected_for_the_number_of_models(runs):
    alone = summarize(runs, "Popularity")["p"][1]
    beside_a_twin = summarize([*runs, replace(runs[1], name="Twin")], "Popularity")["p"][1]
    assert beside_a_twin == pytest.approx(2 * alone, rel=1e-6, abs=0)
