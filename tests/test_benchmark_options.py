"""Sweeps, tables of finished runs, and the folder that tables go to."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from recbole_ext import InputError, benchmark, run, tune
from recbole_ext.cli import main
from recbole_ext.reports import figures
from recbole_ext.reports.report_folder import RECORD
from recbole_ext.reports.suite import plan
from recbole_ext.system.locks import locked
from recbole_ext.training.fitting import Fitter

OLD_RUNS = Path(__file__).parent / "saved_runs/format-1/finished"


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    monkeypatch.setattr(figures, "as_png", lambda *_: b"a picture")


@pytest.fixture
def folders(trained):
    variants = [{}, {"seed": 1}, {"MAX_ITEM_LIST_LENGTH": 2}]
    results = [trained("Popularity"), *(trained("Recency", **each) for each in variants)]
    return [result.output_dir for result in results]


@pytest.fixture
def no_training(folders, monkeypatch):
    monkeypatch.setattr(Fitter, "fit", lambda *_: pytest.fail("it trained"))


def test_a_sweep_varies_one_setting_at_a_time_in_the_models_that_have_it():
    values = {"models": "TDBSR,Popularity", "dataset": "d", "epochs": 3}
    jobs = plan(None, None, values | {"sweep": ["n_heads=1,4", "trend_weight=0.1,0.9"]})
    found = [(job.settings.n_heads, job.settings.trend_weight) for job in jobs[:-1]]
    assert found == [(1, 0.8), (4, 0.8), (2, 0.1), (2, 0.9)]
    assert [job.row.name for job in jobs[-2:]] == ["TDBSR, trend_weight=0.9", "Popularity"]


def test_a_sweep_is_run_and_drawn_and_its_picture_goes_with_it(data_path):
    flags = ["benchmark", "--models=Recency", "--dataset=shop", f"--data_path={data_path}"]
    assert main([*flags, "--sweep=MAX_ITEM_LIST_LENGTH=1,20", "--ranking=all"]) == 0
    table = pd.read_csv("saved/benchmark/table.csv").query("ranking == 'all'")
    assert table["value"].tolist() == [1, 20]
    assert table["mhr@10"].nunique() == 2
    assert Path("saved/benchmark/sweep.png").exists()
    assert Path("saved/benchmark/table.tex").read_text().count("\\caption") == 1
    assert main(flags) == 0
    assert not Path("saved/benchmark/sweep.png").exists()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"sweep": "n_head=1,2"}, "did you mean n_heads"),
        ({"sweep": "n_heads"}, "two or more values"),
        ({"sweep": "n_heads=1,x"}, "n_heads cannot be 'x'"),
        ({"sweep": "n_heads=1,2", "n_heads": 4}, "both set and swept"),
        ({"sweep": {"seed": [1, 2]}}, "not to the model"),
        ({"sweep": "reproducibility=true,false"}, "changes nothing"),
        ({"columns": "HR"}, "with their cut-offs"),
        ({"columns": "MAP@3"}, "needs runs with 3 in topk and map in metrics"),
        ({"reference": "TDBRS"}, "did you mean TDBSR"),
        ({"layout": "wide"}, "layout cannot be"),
    ],
)
def test_mistakes_are_refused_before_any_run(values, message):
    with pytest.raises(InputError, match=message):
        benchmark(config_dict={"models": "TDBSR", "dataset": "d"} | values)
    assert not list(Path().iterdir())


@pytest.mark.usefixtures("no_training")
def test_finished_runs_are_grouped_by_their_settings(folders, capsys):
    runs = [f"Mine={folders[0]}", *map(str, folders[1:])]
    assert main(["benchmark", "--runs", *runs, "--reference=Mine", "--columns=Recall@5"]) == 0
    table = pd.read_csv("saved/benchmark/table.csv").query("ranking == 'all'")
    assert table[["model", "seeds"]].to_numpy().tolist() == [
        ["Mine", 1],
        ["Recency", 2],
        ["Recency, MAX_ITEM_LIST_LENGTH=2", 1],
    ]
    assert table["p"].isna().tolist() == [True, False, False]
    assert "| Recall@5 " in capsys.readouterr().out
    named = benchmark(runs=[f"Recency={folders[1]}", folders[3]]).table["model"][:2]
    assert named.tolist() == ["Recency", "Recency, MAX_ITEM_LIST_LENGTH=2"]
    with pytest.raises(InputError, match="named A differ in MAX_ITEM_LIST_LENGTH"):
        benchmark(runs=[f"A={folder}" for folder in folders[1:]])
    with pytest.raises(InputError, match="so epochs has no use"):
        benchmark(config_dict={"epochs": 1}, runs=folders)
    with pytest.raises(InputError, match="no finished run in nowhere"):
        benchmark(runs="nowhere")


def test_runs_of_format_1_are_tabulated():
    assert set(benchmark(runs=OLD_RUNS).table["model"]) == {"GCB", "TDBSR"}


@pytest.mark.usefixtures("no_training")
def test_an_edited_table_is_never_replaced(folders, data_path):
    table = benchmark(runs=folders).output_dir / "table.tex"
    table.write_text(edited := table.read_text() + "% mine\n")
    with pytest.raises(InputError, match=r"table\.tex, which"):
        benchmark(config_dict={"models": "Recency", "dataset": "shop", "data_path": data_path})
    assert table.read_text() == edited


def test_tables_of_release_0_1_are_replaced_and_a_run_leaves_tables_alone(folders, data_path):
    Path("table.md").write_text("Leave-k-out in time order; test figures")
    Path("table.csv").write_text("dataset,k,model,ranking,seeds")
    Path("accuracy_by_step.png").write_text("old")
    benchmark(config_dict={"output_dir": "."}, runs=folders)
    run("Popularity", "shop", config_dict={"data_path": data_path, "output_dir": "."})
    assert "Recency" in Path("table.md").read_text("utf-8")
    assert Path(RECORD).exists()


@pytest.mark.usefixtures("no_training")
def test_one_writer_at_a_time_and_tune_keeps_the_users_files(folders, data_path):
    values = {"data_path": data_path, "output_dir": "out"}
    Path("out").mkdir()
    with locked(Path("out")):
        with pytest.raises(InputError, match="another run is writing"):
            benchmark(config_dict=values, runs=folders)
        with pytest.raises(InputError, match="another run is writing"):
            tune("GCB", "shop", config_dict=values)
    for name in ("best.yaml", "study.db"):
        Path("out", name).write_text(mine := "learning_rate: 0.1\n" * 9)
        with pytest.raises(InputError, match=f"{name}.*move it"):
            tune("GCB", "shop", config_dict=values)
        assert Path("out", name).read_text() == mine
        shutil.move(Path("out", name), name)


def test_a_typed_seed_lies_over_a_suites_seeds_and_a_files_model_is_no_setting():
    Path("s.yaml").write_text("{models: [Recency], model: SASRec, dataset: d, seeds: [1, 2]}")
    assert [job.settings.seed for job in plan("s.yaml", None, {})] == [1, 2]
    (job,) = plan("s.yaml", None, {"seed": 5})
    assert (job.settings.seed, job.row.provenance) == (5, "defaults")


def test_mrr_is_shown_for_runs_that_did_not_ask_for_it(trained):
    plain, asked = (trained("Recency", target_len=2, **more) for more in ({}, {"metrics": "mrr"}))
    found = benchmark(config_dict={"columns": "MRR@5"}, runs=plain.output_dir)
    assert "MRR@5" in found.markdown
    for _, row in found.table.iterrows():
        for key in ("mrr@5", "step2_mrr@5"):
            assert row[key] == pytest.approx(asked.test[row["ranking"]][key])


def test_a_rows_tuning_leaves_out_how_files_are_read_and_lists_are_scored():
    Path("a.yaml").write_text("{USER_ID_FIELD: u, eval_args: {mode: full}, topk: 10, epochs: 3}")
    (job,) = plan(None, ["a.yaml"], {"models": "TDBSR", "dataset": "d"})
    assert job.row.provenance == "defaults, epochs=3"
