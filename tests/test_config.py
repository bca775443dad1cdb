import sys
from pathlib import Path

import pytest

from recbole_ext import InputError
from recbole_ext.recbole.config import vary
from recbole_ext.runs.pipeline import make_settings
from tests.builders import write_file


def config(model="GCB", files=None, dataset="d", **settings):
    settings = make_settings(model, dataset, files, settings)
    assert settings.device
    return settings.values()


def test_later_layers_win():
    Path("a.yaml").write_text("epochs: 7\nn_layers: 5\n")
    Path("b.yaml").write_text("epochs: 8\nlearning_rate: 2e-3\n")
    found = config("TDBSR", ["a.yaml", "b.yaml"], preset="paper", learning_rate=0.5)
    assert [found[key] for key in ("epochs", "n_layers", "learning_rate")] == [8, 5, 0.5]
    assert found["tie_outputs"] is False


def test_a_preset_builds_on_the_one_that_it_names():
    found = config("TDBSR", preset="bmlp")
    assert (found["preset"], found["loss_type"], found["use_idem"]) == ("bmlp", "BCE", False)


def test_text_is_read_against_the_settings_type():
    found = config(
        target_behavior="007", topk="10,3", rerank="false", data_path="1e3", text_encoder="null"
    )
    assert [found[key] for key in ("target_behavior", "topk", "rerank")] == ["007", [3, 10], False]
    assert (found["data_path"], found["text_encoder"]) == ("1e3", None)


def test_yaml_keeps_ids_as_text():
    Path("a.yaml").write_text(
        "\ufefftarget_behavior: 010\nUSER_ID_FIELD: no\nitem_inter_num_interval: [5,10]\n", "utf-8"
    )
    found = config(files=["a.yaml"])
    assert (found["target_behavior"], found["USER_ID_FIELD"]) == ("010", "no")
    assert found["item_inter_num_interval"] == "[5,10]"


def test_values_are_never_evaluated():
    code = "__import__('pathlib').Path('touched').touch()"
    with pytest.raises(InputError, match="layer_norm_eps cannot be"):
        config("SASRec", layer_norm_eps=code)
    assert not Path("touched").exists()


def test_the_process_arguments_are_not_read(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["program", "--seed=1"])
    assert config()["seed"] == 2020


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_rte": "0.01"}, "did you mean learning_rate"),
        ({"use_idem": "false"}, "GCB has no setting use_idem"),
        ({"epochs": "many"}, "epochs cannot be 'many'"),
        ({"epochs": True}, "epochs cannot be .True"),
        ({"learning_rate": "nan"}, "finite"),
        ({"target_len": 1000}, "less than or equal to 32"),
        ({"beams": 10**6}, "less than or equal to 10000"),
        ({"topk": "5,100000"}, "less than or equal to 1000"),
        ({"topk": "[5"}, "topk cannot be"),
        ({"topk": "5"}, "topk lacks 10"),
        ({"user_inter_num_interval": "5"}, "expected an interval"),
        ({"preset": "fast"}, "no preset 'fast'"),
        ({"metrics": "MMR"}, "expected some of recall"),
        ({"eval_args": {"mode": "uni"}}, "expected full, or uniN"),
        ({"eval_args": {"split": {"RS": [0, 1, 1]}}}, "needs a share for training"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        config(**settings)


def test_a_usual_recbole_file_is_accepted_where_it_agrees():
    Path("a.yaml").write_text(
        "train_neg_sample_args: ~\nmetrics: [Recall, NDCG]\nvalid_metric: NDCG@10\ngpu_id: ~\n"
        "eval_args: {split: {LS: valid_and_test}, order: TO, mode: full}\nlog_wandb: False\n"
    )
    assert config("SASRec", ["a.yaml"])["valid_metric"] == "mndcg@10"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nuser_inter_num_interval: [5,inf)\n", "line 2.*needs quotes"),
        ("seed: 1\nseed: 2\n", "line 2: seed is set twice"),
        ("- seed\n", "key: value"),
        ("seed: !!python/object/apply:os.getpid []\n", "line 1"),
    ],
)
def test_bad_yaml_is_located(text, message):
    Path("a.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        config(files=["a.yaml"])


def test_settings_rebuild_the_same_config():
    first = make_settings("BERT4Rec", "ml-100k", None, {"clip_grad_norm": "{max_norm: 5}"})
    assert first.replace() == vary(first) == first


def test_settings_are_frozen():
    with pytest.raises(ValueError, match="frozen"):
        make_settings("GCB", "d").epochs = 1


def test_the_yaml_beside_a_dataset_lies_under_the_users_values():
    write_file("target_behavior: like\nsplit: date\n", suffix="yaml")
    found = config(split="leave_k_out")
    assert (found["target_behavior"], found["split"]) == ("like", "leave_k_out")
