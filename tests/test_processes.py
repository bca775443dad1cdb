"""Two processes on loopback against one."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest
from safetensors.torch import load_file
from torch.testing import assert_close

from recbole_ext import Recommender, Result
from recbole_ext.cli import main
from tests.process_worker import CASES, gradients_and_metrics


@pytest.fixture(scope="module")
def launched(data_path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("torchrun")
    torchrun = ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    variables = {"PYTHONPATH": os.pathsep.join(sys.path), "GLOO_SOCKET_IFNAME": loopback}
    worker = ["--nproc-per-node=2", "-m", "tests.process_worker", data_path]
    subprocess.run(
        [sys.executable, "-m", *torchrun, *worker],
        cwd=folder,
        env=os.environ | variables | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""},
        check=True,
        timeout=240,
    )
    return folder


@pytest.mark.parametrize("case", CASES)
def test_two_processes_have_the_gradients_and_metrics_of_one(launched, data_path, case):
    gradients, metrics = gradients_and_metrics(case, data_path)
    assert metrics["mhr@20"] > 0
    for folder in (launched / "process-0", launched / "process-1"):
        assert_close(load_file(folder / f"{case}.safetensors"), gradients, atol=1e-5, rtol=1e-3)
        assert json.loads((folder / f"{case}.json").read_text()) == metrics


@pytest.mark.parametrize("name", ["GCB", "TDBSR"])
def test_the_saved_model_of_two_processes_gives_their_metrics_in_one(launched, name):
    folder = launched / name
    result = Result.load(folder)
    assert json.loads((launched / "process-1" / f"{name} run.json").read_text()) == result.test
    assert (folder / "run.log").read_text().count("epoch 1/2") == 1
    found = Recommender.load(folder).recommend(folder / "test_histories.inter", exclude_seen=False)
    targets = pd.read_csv(folder / "test_targets.tsv", sep="\t")
    hits = len(targets.merge(found, on=["user_id", "item_id"])) / len(targets)
    assert hits == pytest.approx(result.test["all"]["mhr@10"])
    assert hits > 0.4


@pytest.mark.parametrize("command", ["benchmark", "tune"])
def test_commands_for_one_process_refuse_torchrun(monkeypatch, capsys, command):
    monkeypatch.setenv("WORLD_SIZE", "2")
    model = "--models=GCB" if command == "benchmark" else "--model=GCB"
    assert main([command, model, "--dataset=ml-100k"]) == 2
    assert "without torchrun" in capsys.readouterr().err
