"""YAML files as RecBole's users write them."""

import logging
import re
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from recbole_ext import InputError, benchmark, run, tune
from recbole_ext.cli import main
from recbole_ext.recbole import keys
from recbole_ext.recbole.settings import BaselineSettings
from recbole_ext.runs.pipeline import make_settings
from recbole_ext.settings.yaml_files import RECBOLE, read_settings
from tests.builders import QUICK, write_file

LOAD = "load_col:\n  inter: [user_id, item_id, rating, timestamp]\n"
# Each with its model, and settings that it must come to.
FILES = {
    "quick start": (
        "GRU4Rec",
        f"""{LOAD}USER_ID_FIELD: user_id
embedding_size: 8
hidden_size: 8
train_neg_sample_args: ~
eval_args:
  group_by: user
  order: TO
  split: {{'LS': 'valid_and_test'}}
  mode: full
metrics: ['Recall', 'MRR', 'NDCG', 'Hit', 'Precision']
topk: 10
valid_metric: MRR@10
metric_decimal_place: 4""",
        {"valid_metric": "mrr@10", "topk": [10], "BEHAVIOR_FIELD": None},
    ),
    "leftovers": (
        "SASRec",
        f"""{LOAD}gpu_id: '0,1'
embedding_size: 16
device: cuda
worker: 4
neg_sampling: ~
unused_col: {{inter: [rating]}}
save_dataset: True
my_notes: third try
learning_rate: 1e-3
stopping_step: 5
worker: 4""",
        {"warmup_steps": 0, "decay_share": 0, "eval_step": 1, "gpu_id": 0},
    ),
    "version 0.2": (
        "NARM",
        f"""{LOAD}gpu_id: -1
min_user_inter_num: 5
lowest_val: {{rating: 3}}
eval_setting: TO_LS,full
training_neg_sample_num: 0
RATING_FIELD: ~""",
        {"use_gpu": False, "user_inter_num_interval": None},
    ),
    "pairwise": (
        "GRU4Rec",
        f"""{LOAD}gpu_id: ""
loss_type: 'BPR'
train_neg_sample_args:
  distribution: popularity
  sample_num: 2
  alpha: 0.75
  dynamic: False
  candidate_num: 0
clip_grad_norm: {{'max_norm': 5, 'norm_type': 2}}""",
        {"use_gpu": False},
    ),
    "sampled": (
        "BERT4Rec",
        f"""{LOAD}eval_args: {{split: {{LS: valid_and_test}}, order: TO, mode: pop100}}
transform: mask_itemseq
eval_batch_size: 40960000
metrics: [Hit, NDCG]
valid_metric: Hit@10
repeatable: True""",
        {"valid_mode": "pop100", "test_mode": "pop100"},
    ),
    "by ratio": (
        "GCB",
        f"""{LOAD}eval_args:
  split: {{RS: [8, 1, 1]}}
  group_by: ~
  order: TO
  mode: {{valid: uni10, test: full}}
train_neg_sample_args: None
loss_type: CE
attn_dropout_prob: 0.5""",
        {"split": "ratio", "split_by_user": False, "valid_mode": "uni10", "test_mode": "full"},
    ),
    "no validation": (
        "TDBSR",
        """load_col: ~
eval_args: {split: {LS: test_only}, order: TO}
metrics: [ItemCoverage, AveragePopularity, GiniIndex, ShannonEntropy, TailPercentage, MAP]
tail_ratio: 0.2
valid_metric: map@20""",
        {"leave_out": "test_only", "target_behavior": None},
    ),
    "features": (
        "SASRecF",
        """load_col: {inter: [user_id, item_id, timestamp], item: "*"}
selected_features: [genre, price]
numerical_features: [price]
normalize_all: True
seq_len: {genre: 1}
val_interval: {price: "[1,inf)"}
user_inter_num_interval: "[5,inf)"
rm_dup_inter: first""",
        {"filter_inter_by_user_or_item": True},
    ),
    "sessions": (
        "STAMP",
        """USER_ID_FIELD: session_id
load_col: ~
neg_sampling: ~
benchmark_filename: [train, test]
alias_of_item_id: [item_id_list]
topk: [20]
metrics: [Recall, MRR]
valid_metric: MRR@20""",
        {"benchmark_filename": ["train", "test"]},
    ),
    "every default": (
        "FPMC",
        "".join(
            (RECBOLE / "properties" / name).read_text("utf-8") + "\n"
            for name in ("overall.yaml", "dataset/sample.yaml")
        ).replace("order: RO", "order: TO"),
        {"split": "ratio", "split_ratios": [0.8, 0.1, 0.1], "train_batch_size": 2048},
    ),
}


@pytest.fixture(autouse=True)
def files(in_scratch_folder):
    rng = np.random.default_rng(0)
    rows = [f"u{n % 20}\ti{rng.integers(25)}\t{n % 5}\t{n}\tv{n % 2}\n" for n in range(240)]
    header = "user_id:token\titem_id:token\trating:float\ttimestamp:float\tbehavior:token\n"
    write_file(header + "".join(rows))
    items = "".join(f"i{n}\tg{n % 3} g{n % 4}\t{n}\n" for n in range(22))
    write_file("item_id:token\tgenre:token_seq\tprice:float\n" + items, suffix="item")
    sessions = "".join(f"s{n}\t{n % 7} {n % 5}\t{n % 9}\n" for n in range(30))
    for part in ("train", "test"):
        header = "session_id:token\titem_id_list:token_seq\titem_id:token\n"
        write_file(header + sessions, suffix=f"{part}.inter")


def from_file(text, model="SASRec", **typed):
    Path("a.yaml").write_text(text, "utf-8")
    return make_settings(model, "d", ["a.yaml"], typed)


@pytest.mark.parametrize("name", FILES)
def test_a_file_runs_unchanged_with_at_most_one_warning(name, caplog):
    model, text, expected = FILES[name]
    Path("a.yaml").write_text(text, "utf-8")
    quick = (QUICK[model] if model in ("GCB", "TDBSR") else {}) | {"epochs": 1}
    result = run(model, "d", ["a.yaml"], quick)
    assert len([record for record in caplog.records if record.levelno >= logging.WARNING]) <= 1
    settings = make_settings(model, "d", ["a.yaml"], quick)
    assert {key: getattr(settings, key) for key in expected} == expected
    assert {f"{m}@{k}" for m in settings.metrics for k in settings.topk} <= set(result.test["all"])
    again = make_settings(None, None, [result.output_dir / "config.yaml"])
    incidental = {key: getattr(settings, key) for key in ("data_path", "use_gpu", "gpu_id")}
    assert again.replace(**incidental) == settings


def test_one_warning_names_every_idle_key_and_the_log_each_other_default(caplog):
    Path("a.yaml").write_text(f"{LOAD}worker: 2\nmin_item_inter_num: 3\nnum_layers: 4\nexp: a\n")
    result = run("SASRec", "d", ["a.yaml"], {"epochs": 1})
    (warning,) = [r.message for r in caplog.records if r.levelno >= logging.WARNING]
    assert warning.endswith(
        "worker, min_item_inter_num (RecBole now reads item_inter_num_interval), num_layers, exp"
    )
    log = (result.output_dir / "run.log").read_text()
    assert re.search(r"\n +learning_rate +0.003 +0.001\n", log)
    assert not re.search(r"\n +epochs ", log)


def test_other_defaults_are_listed_only_for_a_recbole_config_or_on_request():
    assert from_file("epochs: 3", "GCB").remarks.notes == ()
    for settings in (from_file(LOAD, "GCB"), from_file("", "GCB", state="DEBUG")):
        (note,) = settings.remarks.notes
        assert re.search(r"\n +ranker +True +False\n", note)


def test_a_gpu_that_is_asked_for_and_absent_is_noted(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    assert from_file("gpu_id: 0", "GCB").remarks.notes[0].startswith("gpu_id is 0, but")
    for text in ("gpu_id: -1", "gpu_id: ~", "gpu_id: 0\nuse_gpu: false"):
        assert from_file(text, "GCB").remarks.notes == ()


@pytest.mark.parametrize(
    "key", ["learning_rte", "topK", "epoch", "max_item_list_length", "eval_arg"]
)
def test_a_near_miss_is_an_error(key):
    with pytest.raises(InputError, match=f"no setting {key}; did you mean"):
        from_file(f"{key}: 5")


def test_a_typed_key_must_be_real_even_if_a_file_has_it_too():
    with pytest.raises(InputError, match="no setting my_notes"):
        from_file("my_notes: a", my_notes="b")


def test_eval_args_and_our_settings_lie_in_the_order_of_their_layers():
    ratios = "{split: {RS: [8, 1, 1]}}"
    assert from_file(f"eval_args: {ratios}", split="date").split == "date"
    assert from_file("split: date", eval_args=ratios).split == "ratio"


def test_tune_and_benchmark_take_the_same_files():
    Path("a.yaml").write_text(
        f"{LOAD}exp: a\nvalid_metric: GiniIndex@10\neval_args: {{mode: uni15}}"
    )
    best = tune("SASRec", "d", 1, None, ["a.yaml"], {"epochs": 1})
    again = run("SASRec", "d", [best.path])
    assert (again.test_mode, again.valid["all"]["giniindex@10"]) == ("uni15", best.score)
    found = str(benchmark(None, ["a.yaml"], {"models": "Popularity", "dataset": "d"}))
    assert ("HR@10 (uni15)" in found, "whole catalogue" in found) == (True, False)
    with pytest.raises(InputError, match="holds out no test"):
        benchmark(None, None, {"models": "Recency", "dataset": "d", "leave_out": "valid_only"})


def test_all_that_is_not_supported_is_named_at_once():
    text = "shuffle: False\nmetrics: [GAUC]\npreload_weight: {a: b}\nlearner: sparse_adam\n"
    text += "train_neg_sample_args: {dynamic: True}\neval_args: {order: RO, mode: labeled}"
    with pytest.raises(InputError, match="^not supported") as caught:
        from_file(text)
    for word in ("shuffle", "GAUC", "preload_weight", "sparse_adam", "dynamic", "RO", "labeled"):
        assert word in str(caught.value)


def test_a_rate_keeps_a_schedule_that_is_asked_for():
    for more, expected in (("warmup_steps: 5", (5, 0.6)), ("preset: tuned", (60, 0.6))):
        settings = from_file(f"learning_rate: 0.01\n{more}")
        assert (settings.warmup_steps, settings.decay_share) == expected


def test_a_format_1_load_col_still_limits_only_item_text():
    old = {"model": "Popularity", "dataset": "d", "preset": None, "refit": False}
    old |= {"rm_held_out_items": False, "eval_batch_size": 256, "target_behavior": "v1"}
    old |= {"load_col": {"inter": ["user_id"]}, "filter_inter_by_user_or_item": True}
    settings = from_file(str(old).replace("None", "null"), None)
    assert (settings.loads_file("item"), settings.test_short_users) == (True, False)


def test_the_table_of_keys_is_the_codes():
    page = (Path(__file__).parents[1] / "docs/recbole-keys.md").read_text("utf-8")
    listed = {}
    for section in page.split("\n## ")[1:4]:
        title, table, *_ = section.split("\n\n")
        listed[title] = set(re.findall(r"`(\w+)`", "".join(re.findall(r"(?m)^\|[^|]*", table))))
    general = {*keys.recbole_defaults(), "encoding", "tail_ratio"}
    general |= read_settings(RECBOLE / "properties/dataset/ml-100k.yaml").keys()
    honoured = {*BaselineSettings.names(), *keys.TRANSLATED, *keys.OF_MODELS}
    assert listed == {
        "Honoured": general & honoured,
        "Harmless": set(keys.HARMLESS),
        "Not supported": set(keys.NOT_SUPPORTED),
    }
    assert general <= set().union(*listed.values())
    assert sum(map(len, listed.values())) == len(set().union(*listed.values()))


def test_the_command_line_takes_a_class_and_a_saved_model_never_imports_it(capsys):
    Path("mine.py").write_text(
        "from recbole.model.sequential_recommender import GRU4Rec\n"
        "open('imported', 'w').close()\nclass Mine(GRU4Rec): pass\n"
    )
    where = ["--dataset=d", "--epochs=1", "--output_dir=out", "--target_behavior=v1"]
    assert main(["--model=mine.py:Mine", *where]) == 0
    Path("imported").unlink()
    Path("mine.py").rename("moved.py")
    recommend = ["recommend", "--model_dir=out", "--histories=out/test_histories.inter"]
    assert main(recommend) == 2
    with pytest.raises(InputError, match="no sequential model moved.py:Mine"):
        from_file("model: moved.py:Mine", None)
    assert not Path("imported").exists()
    assert "--model=FILE.py:Mine" in capsys.readouterr().err
    assert main([*recommend, "--model=moved.py:Mine", "--output=lists.tsv"]) == 0
    assert len(Path("lists.tsv").read_text().splitlines()) == 1 + 10 * 10


def test_a_run_leaves_its_curves_in_its_folder_and_replaces_them():
    settings = {"epochs": 2, "output_dir": "out", "overwrite": True, "target_behavior": None}
    *_, result = (run("GRU4Rec", "d", config_dict=settings | {"seed": n}) for n in (1, 2))
    (file,) = Path("out/tensorboard/fit").iterdir()
    curves = EventAccumulator(str(file)).Reload()
    for tag, key in (("train/loss", "loss"), ("valid/mndcg@10", "valid_score")):
        found = [event.value for event in curves.Scalars(tag)]
        assert found == pytest.approx([epoch[key] for epoch in result.epochs])
    assert sorted(path.name for path in Path().iterdir()) == ["dataset", "out"]


def test_wandb_gets_the_curves_and_the_test(monkeypatch, tmp_path):
    wandb = pytest.importorskip("wandb")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "home"))
    settings = {"epochs": 1, "output_dir": "out", "log_wandb": True, "target_behavior": None}
    run("GRU4Rec", "d", config_dict=settings | {"wandb_project": "my-project"})
    wandb.teardown()
    (file,) = Path("out/wandb").glob("offline-run-*/*.wandb")
    assert all(
        word in file.read_bytes() for word in (b"my-project", b"fit/train/loss", b"test/mhr@10")
    )
