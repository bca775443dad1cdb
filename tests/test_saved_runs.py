"""Run folders of format 1 keep working whole."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

from recbole_ext import InputError, Recommender, Result, run
from recbole_ext.cli import main

pytestmark = pytest.mark.parametrize("name", ["gcb", "tdbsr"])


@pytest.fixture(autouse=True)
def saved_runs(in_scratch_folder):
    shutil.copytree(Path(__file__).with_name("saved_runs") / "format-1", ".", dirs_exist_ok=True)


def resume(folder):
    return run(config_dict={"resume": True, "output_dir": folder})


def test_the_lists_are_the_same(name):
    folder, expected = Path("finished", name), pd.read_csv(f"finished/{name}.tsv", sep="\t")
    found = Recommender.load(folder).recommend(folder / "test_histories.inter", topk=3)
    assert found["item_id"].tolist() == expected["item_id"].tolist()
    assert found["score"].tolist() == pytest.approx(expected["score"].tolist(), abs=1e-3)


def test_inspect_reports(name):
    assert main(["inspect", f"--model_dir=finished/{name}"]) == 0
    assert f"{name.upper()} on toy" in Path("finished", name, "report.html").read_text("utf-8")


def test_config_yaml_repeats_the_run(name):
    folder = Path("finished", name)
    again = run(config_file_list=[folder / "config.yaml"])
    assert again.split_hash == Result.load(folder).split_hash
    old, new = (yaml.safe_load((f / "config.yaml").read_text()) for f in (folder, again.output_dir))
    shared = (old.keys() & new.keys()) - {"data_path"}
    assert len(shared) > 50
    assert {key: new[key] for key in shared} == {key: old[key] for key in shared}


def test_an_interrupted_run_resumes(name):
    folder = Path("interrupted", name)
    resumed, whole = resume(folder), Result.load(f"finished/{name}")
    assert (resumed.split_hash, len(resumed.epochs)) == (whole.split_hash, len(whole.epochs))
    assert "resuming after epoch" in (folder / "run.log").read_text()
    assert set(os.listdir(folder)) == {
        *os.listdir(whole.output_dir),
        ".recbole-ext.json",
        "events.safetensors",
        "tensorboard",
    }


def test_changed_data_is_not_resumed(name):
    assert resume(f"finished/{name}") == Result.load(f"finished/{name}")
    events = Path("dataset/toy/toy.inter")
    events.write_text("".join(events.read_text().splitlines(keepends=True)[:-60]))
    for state in ("finished", "interrupted"):
        with pytest.raises(InputError, match="data has changed"):
            resume(f"{state}/{name}")


@pytest.mark.parametrize("state", ["finished", "interrupted"])
def test_overwriting_leaves_the_users_files_and_nothing_of_the_old_run(name, state):
    folder = Path(state, name)
    (folder / "checkpoints").mkdir(exist_ok=True)
    (folder / "checkpoints/mine.safetensors").write_text("mine")
    settings = {"output_dir": folder, "target_behavior": "buy"}
    with pytest.raises(InputError, match="--overwrite=true"):
        run("Popularity", "toy", config_dict=settings)
    run("Popularity", "toy", config_dict=settings | {"overwrite": True})
    assert Result.load(folder).model == "Popularity"
    assert os.listdir(folder / "checkpoints") == ["mine.safetensors"]
    assert not (folder / "semantic_ids.tsv").exists()
    assert name.upper() not in (folder / "run.log").read_text()
