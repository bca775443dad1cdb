"""A run owns only what it wrote, and replaces an earlier run only once it is complete."""

import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from recbole_ext import InputError, Recommender, Result, run
from recbole_ext.cli import main
from recbole_ext.runs import exports
from recbole_ext.runs.output_folder import OutputFolder, save_model, writing_model
from recbole_ext.runs.saved_model import SavedModel
from recbole_ext.system import storage
from tests.builders import QUICK, events_of, write_dataset
from tests.test_run import fail_on_call, interrupt

OF_A_RUN = {".recbole-ext.json", "config.yaml", "model.safetensors", "result.json"}
OF_A_RUN |= {"run.log", "events.safetensors", "test_histories.inter", "test_targets.tsv"}


@pytest.fixture
def go(data_path):
    def go(model="Popularity", dataset="shop", **settings):
        where = {"data_path": data_path, "output_dir": "out"}
        return run(model, dataset, config_dict=where | QUICK[model] | settings)

    return go


@pytest.fixture
def old(trained):
    """A finished GCB run in `out`, with its report."""
    shutil.copytree(trained("GCB").output_dir, "out")
    assert main(["inspect", "--model_dir=out"]) == 0
    return contents("out")


def contents(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text)


def resume():
    return run(config_dict={"resume": True, "output_dir": "out"})


@pytest.mark.parametrize("overwrite", [False, True])
def test_the_users_files_are_never_replaced(go, overwrite):
    mine = {"checkpoints/fit.safetensors": b"weights", "run.log": b"", "report.html": b"<p>"}
    write(mine | {"config.yaml": b"seed: 1\n"})
    before = contents(".")
    with pytest.raises(InputError, match=r"would replace config\.yaml"):
        go("FPMC", output_dir=".", overwrite=overwrite)
    assert contents(".") == before
    os.remove("config.yaml")
    go("FPMC", output_dir=".", overwrite=overwrite)
    go(output_dir=".", overwrite=True)
    assert main(["inspect", "--model_dir=."]) == 2
    assert contents(".").items() >= mine.items()
    left = {name for name in contents(".") if not name.startswith("cache/")}
    assert left == {*OF_A_RUN, *mine, "recbole-ext.log"}


def test_a_file_that_was_changed_is_the_users(go, old):
    write({"out/semantic_ids.tsv": b"my notes", "out/run.log": b""})
    go(overwrite=True)
    assert (contents("out")["semantic_ids.tsv"], contents("out")["run.log"]) == (b"my notes", b"")


def test_so_is_the_edited_config_of_an_unfinished_run(go, monkeypatch):
    fail_on_call(monkeypatch, storage, "save_file", 1, interrupt)
    with pytest.raises(KeyboardInterrupt):
        go()
    write({"out/config.yaml": b"seed: 1"})
    with pytest.raises(InputError, match="would replace"):
        go(overwrite=True)


def test_a_run_that_fails_on_its_inputs_changes_nothing(go, old):
    for folder in ("out", "new/deep", None):
        with pytest.raises(InputError, match="no .item file with text"):
            go("GCB", "multi", item_vectors="text", overwrite=True, output_dir=folder)
    assert (os.listdir(), contents("out")) == (["out"], old)


def test_the_old_run_stays_until_the_new_one_is_resumed_to_its_end(go, old, monkeypatch):
    fail_on_call(monkeypatch, storage, "save_file", 2, interrupt)
    with pytest.raises(KeyboardInterrupt):
        go("FPMC", overwrite=True)
    with pytest.raises(InputError, match="no .item file with text"):
        go("GCB", "multi", item_vectors="text", overwrite=True)
    del old[".recbole-ext.json"]
    assert contents("out").items() >= old.items()
    write({"out/notes.txt": b"mine"})
    assert resume().model == Result.load("out").model == "FPMC"
    assert "resuming after epoch 1" in Path("out/run.log").read_text()
    assert set(os.listdir("out")) == {*OF_A_RUN, "notes.txt", "tensorboard"}


def test_a_swap_that_is_cut_short_at_any_step_is_finished_later(monkeypatch):
    def replace_all(files):
        with OutputFolder.open(Path("out")) as folder:
            folder.begin()
            write({folder.work / name: text for name, text in files.items()})
            folder.commit()

    first = {"result.json": b"1", "model.safetensors": b"1", "board/a/events": b"1"}
    second = {"result.json": b"2", "model.safetensors": b"2", "events.parquet": b"2"}
    seen = []
    for step in itertools.count(1):
        replace_all(first)
        with monkeypatch.context() as patch:
            fail_on_call(patch, Path, "replace", step, interrupt)
            try:
                replace_all(second)
                break
            except KeyboardInterrupt:
                found = contents("out")
        assert found.get("result.json") in (None, found["model.safetensors"])
        with OutputFolder.open(Path("out")):
            pass
        seen.append({n: t for n, t in contents("out").items() if "recbole-ext" not in n})
    assert seen == [first] * 2 + [second] * 4
    assert set(os.listdir("out")) == {*second, ".recbole-ext.json"}


def test_a_file_edited_before_a_swap_is_finished_stays(monkeypatch):
    def write_run(name):
        with OutputFolder.open(Path("out")) as folder:
            folder.begin()
            write({folder.work / name: b"ours"})
            folder.commit()

    write_run("old.tsv")
    with monkeypatch.context() as patch:
        fail_on_call(patch, OutputFolder, "_swap", 1, interrupt)
        with pytest.raises(KeyboardInterrupt):
            write_run("new.tsv")
    write({"out/old.tsv": b"my notes"})
    with OutputFolder.open(Path("out")):
        assert contents("out").items() >= {"old.tsv": b"my notes", "new.tsv": b"ours"}.items()


def test_a_link_to_a_file_that_was_moved_away_is_the_users(go):
    go()
    Path("out/model.safetensors").rename("moved")
    Path("out/model.safetensors").symlink_to("../moved")
    with pytest.raises(InputError, match="would replace"):
        go(overwrite=True)


def test_a_second_run_is_refused_until_the_first_ends_even_by_a_kill(go):
    code = "from pathlib import Path; from recbole_ext.system.locks import locked\n"
    code += "with locked(Path('out')): print(flush=True); input()"
    Path("out").mkdir()
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], env=environment, **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match="another run is writing"):
            go(overwrite=True)
        holder.kill()
        holder.wait()
    go()
    assert set(os.listdir("out")) == OF_A_RUN


def test_a_finished_run_is_not_resumed_on_changed_data(go):
    write_dataset("dataset", "d", events_of([range(6)] * 3))
    assert go(dataset="d", data_path="dataset") == resume()
    write_dataset("dataset", "d", events_of([range(6)] * 4))
    with pytest.raises(InputError, match="data has changed"):
        resume()


def test_the_model_and_result_outlast_a_failed_export(go, monkeypatch):
    fail_on_call(monkeypatch, exports, "write_rows", 1, lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        go()
    assert len(Recommender.load("out").items) == Result.load("out").items
    resume()
    assert set(os.listdir("out")) == OF_A_RUN


def test_exports_in_many_parts_are_the_same(go, monkeypatch):
    go(dataset="multi", target_len=2)
    monkeypatch.setattr(exports, "_PART_CHARACTERS", 1000)
    go(dataset="multi", target_len=2, output_dir="parts")
    for name in (exports.HISTORIES, exports.TARGETS):
        assert contents("parts")[name] == contents("out")[name]


def test_item_text_stays_text_and_an_unneeded_item_file_may_be_unreadable(go):
    events = [(f"u{user}", f"-{(user + n) % 9}") for user in range(20) for n in range(6)]
    folder = write_dataset("dataset", "d", events, {"-1": "@SUM(A1)", "-2": "a = b"})
    settings = {"data_path": "dataset", "item_vectors": "random", "epochs": 1, "overwrite": True}
    go("GCB", "d", **settings)
    table = pd.read_csv("out/semantic_ids.tsv", sep="\t", dtype=str).set_index("item_id")
    assert table.loc[["-1", "-2"], "title"].tolist() == ["'@SUM(A1)", "a = b"]
    (folder / "d.item").write_bytes(b"\x00\xff\xfe no table")
    go("GCB", "d", **settings)
    assert Path("out/semantic_ids.tsv").read_text().startswith("item_id\tsemantic_id\n")


def test_inspect_never_replaces_a_file_of_the_run(old):
    for name in ("model.safetensors", "../out/run.log"):
        assert main(["inspect", "--model_dir=out", f"--output=out/{name}"]) == 2
    assert contents("out") == old


def test_saving_a_model_is_as_safe(old):
    saved = SavedModel.load(Path("out"))
    write({"theirs/model.safetensors": b"another library's"})
    with pytest.raises(InputError, match="would replace"):
        save_model(saved, Path("theirs"), overwrite=True)
    with pytest.raises(InputError, match="overwrite=True"):
        save_model(saved, Path("out"), overwrite=False)
    save_model(saved, Path("out"), overwrite=True)
    assert contents("out").keys() == old.keys()

    with writing_model(Path("new"), False, "") as folder:
        saved.save(folder.work)
        shutil.copytree("new", "killed", ignore=shutil.ignore_patterns("*.lock"))
    assert not Path("new").exists()
    save_model(saved, Path("killed"), overwrite=False)
    assert set(os.listdir("killed")) == {".recbole-ext.json", "model.safetensors"}
