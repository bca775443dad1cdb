import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

from recbole_ext import InputError, Recommender, Result, run
from recbole_ext.cli import main
from recbole_ext.model.gcb.steps import StepGCB
from recbole_ext.system import storage
from recbole_ext.training import trainer
from tests.builders import QUICK, events_of, write_dataset

SCRIPT = str(Path(__file__).parents[1] / "run_recbole_ext.py")
CHECKPOINT = Path("out/recbole-ext-unfinished-1/checkpoints/fit.safetensors")


@pytest.fixture
def quick(data_path):
    def go(model="GCB", dataset="shop", **settings):
        return run(model, dataset, config_dict={"data_path": data_path} | QUICK[model] | settings)

    return go


def test_a_run_leaves_its_folder_and_nothing_else(data_path, capsys):
    flags = [f"--{key}={value}" for key, value in QUICK["GCB"].items()]
    assert (
        main(
            [
                "--model=GCB",
                "--dataset",
                "shop",
                "--data_path",
                str(data_path),
                "--target_len=2",
                *flags,
            ]
        )
        == 0
    )
    (folder,) = Path("saved").iterdir()
    assert os.listdir() == ["saved"]
    assert {"config.yaml", "run.log", "model.safetensors", "result.json"} <= set(os.listdir(folder))
    assert [path.name for path in folder.iterdir() if path.is_dir()] == ["tensorboard"]
    facts = json.loads((folder / "result.json").read_text())
    assert set(facts["seconds"]) == {"data", "tokenize", "train", "evaluate", "total"}
    assert (facts["users"], facts["items"], facts["target_len"], facts["seed"]) == (80, 60, 2, 2020)
    assert {"mhr@5", "shr@10", "sndcg@20", "step2_ndcg@10"} <= set(facts["test"]["unseen"])
    assert f"{facts['test']['all']['mndcg@10']:.4f}" in capsys.readouterr().out
    log = (folder / "run.log").read_text()
    assert all(
        words in log for words in (f"device {facts['device']}", "testing on the 80", "codes in use")
    )
    assert run(config_file_list=[folder / "config.yaml"]).test == facts["test"]


def test_help_needs_no_torch():
    code = "import sys; from recbole_ext.cli import main\ntry: main(['--help'])\n"
    code += "finally: print('torch' in sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=Path(SCRIPT).parent
    )
    assert "--model" in done.stdout
    assert done.stdout.endswith("False\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model=GCB"], "name a model and a dataset"),
        (["--model=sasrec", "--dataset=d"], "did you mean SASRec"),
        (["--model=GCB", "--dataset=d", "--seed=1", "--seed=2"], "given twice"),
        (["--model=GCB", "--dataset=d", "--refit"], "expected --key=value"),
        (["--model=GCB", "--dataset=d", "--config_files=none.yaml"], "cannot read none.yaml"),
        (["--model=GCB", "--dataset=d"], "d.inter"),
        (["--resume=true"], "needs output_dir"),
        (["recomend"], "did you mean recommend"),
    ],
)
def test_a_mistake_is_one_error_line_and_leaves_nothing(arguments, message, capsys):
    assert main(arguments) == 2
    output = capsys.readouterr()
    assert output.err.splitlines()[-1].startswith("error: ")
    assert (message in output.err, output.out, os.listdir()) == (True, "", [])


@pytest.mark.parametrize("model", ["GCB", "TDBSR", "BERT4Rec"])
def test_the_seed_settles_the_run(quick, model):
    runs = (quick(model, seed=seed) for seed in (1, 1, 2))
    first, again, other = ((result.epochs[-1]["loss"], result.test) for result in runs)
    assert first == again != other


def test_a_finished_run_is_never_overwritten_unasked(quick):
    first = quick("Popularity", output_dir="out")
    with pytest.raises(InputError, match="--overwrite=true"):
        quick("Recency", output_dir="out")
    assert Result.load("out") == first
    quick("Recency", output_dir="out", overwrite=True)
    assert Result.load("out").model == "Recency"


def test_a_users_own_config_file_is_not_replaced(quick):
    Path("config.yaml").write_text("seed: 1\n")
    with pytest.raises(InputError, match="would replace"):
        quick("Popularity", output_dir=".")


def test_early_stopping_keeps_the_best_weights(quick):
    result = quick(
        epochs=30,
        eval_step=1,
        stopping_step=1,
        learning_rate=0.05,
        decay_share=0,
        ranker=False,
    )
    scores = [epoch["valid_score"] for epoch in result.epochs]
    assert len(scores) == result.best_epoch + 2 < 30
    assert result.valid["all"]["mndcg@10"] == max(scores) == scores[result.best_epoch - 1]


def test_the_rate_warms_up_holds_and_decays(quick, monkeypatch):
    rates = []
    monkeypatch.setattr(
        trainer.Trainer, "step", lambda self, batch, rate: rates.append(rate) or 0.0
    )
    quick(epochs=8, train_batch_size=10**6, learning_rate=1, warmup_steps=2, decay_share=0.5)
    assert rates == [0.5, 1, 1, 1, 1, 0.75, 0.5, 0.25]


def fail_on_call(monkeypatch, owner, name, number, failure):
    original, calls = getattr(owner, name), []

    def patched(*arguments):
        calls.append(1)
        return failure(*arguments) if len(calls) == number else original(*arguments)

    monkeypatch.setattr(owner, name, patched)


def test_a_nan_loss_names_its_step_and_the_checkpoint_survives(quick, monkeypatch):
    fail_on_call(
        monkeypatch,
        StepGCB,
        "calculate_loss",
        3,
        lambda model, _: model.ahead.steps.sum() * torch.nan,
    )
    with pytest.raises(InputError, match="nan at step 1 of epoch 3"):
        quick(output_dir="out", epochs=4, train_batch_size=10**6)
    tensors, facts, _ = storage.load_tensors(CHECKPOINT)
    assert len(facts["epochs"]) == 2
    assert all(tensor.isfinite().all() for tensor in tensors.values())


def interrupt(*_):
    raise KeyboardInterrupt


def fill_the_disk(tensors, path, metadata):
    path.write_bytes(b"half")
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(
    ("model", "dataset", "write", "failure"),
    [
        ("GCB", "shop", 3, fill_the_disk),
        ("GCB", "multi", 5, interrupt),  # in the second of two variants
        ("TDBSR", "multi", 5, interrupt),  # in the refit
        ("BERT4Rec", "shop", 1, interrupt),  # before any checkpoint
        ("FPMC", "shop", 7, fill_the_disk),  # at the saved model
    ],
)
def test_a_resumed_run_ends_like_an_unbroken_one(
    quick, monkeypatch, caplog, model, dataset, write, failure
):
    settings = {"epochs": 3, "eval_step": 3, "refit": True}
    whole = quick(model, dataset, **settings)
    fail_on_call(monkeypatch, storage, "save_file", write, failure)
    with pytest.raises((KeyboardInterrupt, OSError)):
        quick(model, dataset, output_dir="my run", **settings)
    assert "--resume=true --output_dir='my run'" in caplog.text
    resumed = run(config_dict={"output_dir": "my run", "resume": True})
    assert (resumed.test, resumed.valid) == (whole.test, whole.valid)
    saved = (storage.load_tensors(r.output_dir / "model.safetensors")[0] for r in (whole, resumed))
    torch.testing.assert_close(*saved, rtol=0, atol=0)


def test_a_killed_process_resumes(quick, data_path):
    settings = QUICK["GCB"] | {"epochs": 20, "data_path": data_path, "output_dir": "out"}
    command = [
        sys.executable,
        SCRIPT,
        "--model=GCB",
        "--dataset=shop",
        *(f"--{k}={v}" for k, v in settings.items()),
    ]
    with subprocess.Popen(
        command, stderr=subprocess.DEVNULL, env=os.environ | {"OMP_NUM_THREADS": "1"}
    ) as process:
        while process.poll() is None and not CHECKPOINT.exists():
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    with pytest.raises(InputError, match="--resume=true"):
        quick(**settings)
    with pytest.raises(InputError, match="cannot resume with seed=1"):
        quick(**settings, resume=True, seed=1)
    assert quick(**settings, resume=True).test == quick(epochs=20).test
    assert "resuming after epoch" in Path("out/run.log").read_text()


def test_changed_data_is_not_resumed(quick, monkeypatch):
    write_dataset("dataset", "d", events_of([range(6)] * 3))
    fail_on_call(monkeypatch, storage, "save_file", 2, interrupt)
    with pytest.raises(KeyboardInterrupt):
        quick("GCB", "d", data_path="dataset", output_dir="out")
    write_dataset("dataset", "d", events_of([range(6)] * 4))
    with pytest.raises(InputError, match="data has changed"):
        run(config_dict={"output_dir": "out", "resume": True})


def test_refit_learns_from_all_events_and_reports_the_held_out_run(quick):
    # Only users too short to be split ever go from 8 to 9.
    write_dataset(
        "dataset",
        "d",
        events_of([*(np.arange(6) for _ in range(20)), *([8, 9] for _ in range(40))]),
    )
    settings = {
        "data_path": "dataset",
        "epochs": 10,
        "eval_step": 0,
        "train_batch_size": 16,
        "train_short_users": False,
        "ranker": False,
    }
    plain, refit = quick("GCB", "d", **settings), quick("GCB", "d", refit=True, **settings)
    assert (refit.test, refit.saved_model, plain.saved_model) == (
        plain.test,
        "all events",
        "training events",
    )
    tops = [
        Recommender.load(r.output_dir).recommend([["i8"], ["i3", "i4"]], 1)["item_id"].tolist()
        for r in (plain, refit)
    ]
    assert tops[0] != tops[1] == ["i9", "i5"]


CHANGES = {
    "GCB": {
        "item_vectors": "random",
        "vector_size": 8,
        "whitening": 0,
        "neighbor_weight": 0,
        "quantizer": "rqvae",
        "code_levels": 2,
        "codebook_size": 2,
        "hidden_size": 16,
        "n_layers": 3,
        "n_heads": 4,
        "inner_size": 8,
        "decoder_size": 8,
        "input_dropout_prob": 0,
        "hidden_dropout_prob": 0,
        "id_dropout_prob": 0,
        "temperature": 1,
        "code_loss_weight": 1,
        "negatives": 5,
        "beams": 1,
        "rerank": False,
        "code_score_weight": 0.9,
        "evidence_weight": 9,
        "ranker": False,
        "use_codes": False,
        "epochs": 1,
        "learner": "rmsprop",
        "learning_rate": 0.1,
        "weight_decay": 1,
        "warmup_steps": 9,
        "decay_share": 0,
        "eval_step": 1,
        "clip_grad_norm": {"max_norm": 1e-7},
        "train_batch_size": 64,
        "valid_users": 9,
        "eval_after": 9,
        "MAX_ITEM_LIST_LENGTH": 3,
    },
    "TDBSR": {
        "use_teem": False,
        "use_hitm": False,
        "use_abip": False,
        "use_idem": False,
        "embedding_size": 4,
        "tail_share": 0.5,
        "tail_alpha": 0.9,
        "tail_beta": 0.9,
        "tail_reach": 1,
        "tail_write_back": True,
        "recent_items": 1,
        "trend_threshold": 0.7,
        "n_layers": 2,
        "n_heads": 4,
        "token_inner_size": 3,
        "inner_size": 3,
        "intent_length": 2,
        "trend_weight": 0.1,
        "dropout_prob": 0,
        "loss_type": "BCE",
        "learn_trend_weight": False,
        "gate_bias": -1,
        "input_dropout_prob": 0.9,
        "tie_outputs": False,
        "temperature": 1,
        "repeat_mixture": False,
        "repeat_size": 4,
        "repeat_layers": 0,
        "auxiliary_ratio": 0,
    },
}


@pytest.mark.parametrize(
    ("model", "key"), [(model, key) for model in CHANGES for key in CHANGES[model]]
)
def test_each_setting_changes_the_run(trained, model, key):
    base = (
        {"dataset": "multi", "epochs": 1, "train_batch_size": 512}
        if model == "TDBSR"
        else {"rqvae_steps": 5}
    )

    def trace(result):
        return [(epoch["loss"], epoch["valid_score"]) for epoch in result.epochs], result.test

    assert trace(trained(model, **base | {key: CHANGES[model][key]})) != trace(
        trained(model, **base)
    )
