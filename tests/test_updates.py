import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from recbole_ext import InputError, Recommender, evaluate, run, update
from recbole_ext.cli import main
from recbole_ext.runs.kept_events import FILE
from recbole_ext.system.storage import load_tensors
from recbole_ext.training.fitting import Fitter
from tests.builders import shop_items, shop_log, shop_run, write_log

LOG = shop_log()
CUTS = LOG["at"].quantile([0.7, 0.85]).tolist()
FIRST, LAST = LOG[LOG["at"] < CUTS[0]], LOG[LOG["at"] >= CUTS[1]]
SECOND = LOG.drop([*FIRST.index, *LAST.index])
HISTORY = [[("i21", "click"), ("i22", "buy")]]


@pytest.fixture(scope="module")
def gcb(tmp_path_factory):
    return shop_run(tmp_path_factory.mktemp("gcb"), FIRST, "GCB", history_events="all").output_dir


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def same_model(first, second):
    a, b = (load_tensors(Path(folder) / "model.safetensors") for folder in (first, second))
    return a.metadata == b.metadata and all(
        torch.equal(t, b.tensors[n]) for n, t in a.tensors.items()
    )


def semantic_ids(folder):
    return pd.read_csv(Path(folder) / "semantic_ids.tsv", sep="\t", index_col=0)["semantic_id"]


def more(*rows):
    return pd.DataFrame(rows, columns=["visitor", "sku", "event", "at"])


@pytest.mark.parametrize("filters", [{}, {"user_inter_num_interval": "[12,inf)"}])
def test_evaluate_on_the_test_period_repeats_the_run(filters):
    result = shop_run(".", LOG, "TDBSR", refit=False, target_len=2, **filters)
    test_from = LOG["at"][round(0.9 * len(LOG))]
    scores = evaluate("run", LOG[LOG["at"] >= test_from] if filters else LOG)
    counts = [{name: g["count"] for name, g in each.groups.items()} for each in (scores, result)]
    assert (scores.users, counts[0]["new_users"]) == (result.users, counts[1]["new_users"])
    if not filters:  # With them, users are numbered, and so drawn from, in another order.
        assert (scores.test, scores.groups) == (result.test, result.groups)
        assert scores.references == result.references
        assert scores.seen_events == (LOG["at"] < test_from).sum()


def test_seen_and_late_events_are_never_scored(gcb, capsys):
    with pytest.raises(InputError, match=f"{len(FIRST):,} events that the model has seen"):
        evaluate(gcb, FIRST)
    late = more(*(("stranger", "i1", "buy", at) for at in (LOG["at"][5], FIRST["at"].max())))
    alone, overlapping = evaluate(gcb, SECOND), evaluate(gcb, [FIRST[-300:], SECOND, SECOND[:9]])
    assert overlapping.test == alone.test
    assert (overlapping.seen_events, overlapping.later_events) == (300, len(SECOND))
    with_late = evaluate(gcb, [late, SECOND])
    assert (with_late.late_events, with_late.users) == (2, alone.users)
    assert alone.users == SECOND[SECOND["event"] == "buy"]["visitor"].nunique()
    SECOND.to_csv("later.csv", index=False)
    assert main(["evaluate", f"--model_dir={gcb}", "--events=later.csv"]) == 0
    assert capsys.readouterr().out == f"{alone}\n"
    assert "Trending (rule)" in alone._repr_html_()


def test_an_update_moves_no_id_and_the_same_events_change_nothing(gcb, capsys):
    before, end = contents(gcb), SECOND["at"].max()
    new = more(("u1", "i60", "buy", end), ("u2", "i70", "buy", end), ("u3", "i99", "buy", end))
    pd.concat([FIRST[-50:], SECOND, new]).to_csv("later.csv", index=False)
    items = pd.concat([shop_items(range(72)), pd.DataFrame({"sku": ["odd"], "title": ["zzz"]})])
    items.to_csv("items.csv", index=False)
    command = ["update", f"--model_dir={gcb}", "--events=later.csv", "--items=items.csv"]
    assert main([*command, "--output_dir=b"]) == 0
    assert f"Learnt {len(SECOND) + 3} events and 10 new items" in capsys.readouterr().out
    assert contents(gcb) == before
    assert not same_model(gcb, "b")
    assert semantic_ids("b")[:60].equals(semantic_ids(gcb)[:60])
    assert semantic_ids("b").is_unique

    # The text of i60 came with the first table, and that of i70 with the second.
    saved = Recommender.load("b").saved
    vectors, numbers = saved.stages.model.item_vectors.values, saved.catalogue.items.numbers
    torch.testing.assert_close(vectors[numbers(["i60", "i70"])], vectors[numbers(["i0", "i10"])])

    again = update("b", "later.csv", "c", items="items.csv")
    assert (again.new_events, again.new_items, again.known_events) == (0, 0, len(SECOND) + 53)
    assert same_model("b", "c")
    assert evaluate("c", LOG).later_events == update("c", LOG, "d").new_events == len(LAST)
    assert main(["inspect", "--model_dir=d"]) == 2
    assert "inspect the folder of its run" in capsys.readouterr().err
    assert main([*command, "--output_dir=b"]) == main([*command, f"--output_dir={gcb}"]) == 2
    with pytest.raises(InputError, match="name a new folder"):
        update(gcb, SECOND, gcb, overwrite=True)


@pytest.mark.parametrize("split", ["date", "leave_k_out"])
def test_an_update_also_learns_what_the_run_held_out(split):
    shop_run(".", FIRST, "Popularity", refit=False, split=split)
    assert update("run", SECOND, "b").new_events > len(SECOND)
    found = Recommender.load("b").recommend([[]], topk=60).set_index("item_id")["score"]
    sales = pd.concat([FIRST, SECOND]).query("event == 'buy'")["sku"].value_counts()
    assert found.to_dict() == sales.to_dict()


def test_the_ranker_follows_an_update():
    shop_run(".", FIRST, "TDBSR", ranker=True)
    rush = [(f"v{n}", "hit", "buy", SECOND["at"].max()) for n in range(60)]
    update("run", [SECOND, more(*rush)], "b")
    saved = Recommender.load("b").saved
    best_sellers = saved.stages.ranker.features["trend"].orders[:, 0]
    assert set(saved.catalogue.items.tokens[best_sellers]) == {"hit"}
    assert evaluate("b", LAST).users > 10


@pytest.mark.parametrize("model", ["SASRec", "FPMC"])
def test_a_model_that_cannot_go_on_is_trained_anew(model):
    shop_run(".", FIRST, model, epochs=1)
    assert update("run", [SECOND, more(("v", "new", "buy", CUTS[0]))], "b").new_items == 1
    assert evaluate("b", LAST).users > 10


def test_an_item_passes_the_core_filter_with_its_earlier_events():
    def sales(users, at):
        return more(*((f"u{n}", "slow", "buy", at) for n in users))

    log = pd.concat([FIRST, sales(range(3), LOG["at"][9])])
    shop_run(".", log, "Popularity", item_inter_num_interval="[5,inf)")
    assert update("run", sales([3], CUTS[0]), "b").new_items == 0
    found = update("b", sales([4], CUTS[1]), "c")
    assert (found.new_items, found.new_events) == (1, 5)


def test_later_events_pass_the_same_filters_by_value():
    log = FIRST.set_axis(["user_id", "item_id", "rating", "timestamp"], axis=1)
    log["rating"] = np.arange(len(log)) % 5
    Path("dataset/d").mkdir(parents=True)
    header = ["user_id:token", "item_id:token", "rating:float", "timestamp:float"]
    log.to_csv("dataset/d/d.inter", sep="\t", index=False, header=header)
    run(
        "Popularity",
        "d",
        config_dict={"val_interval": {"rating": "[3,inf)"}, "refit": True, "output_dir": "run"},
    )
    later = pd.DataFrame(
        [("u1", "good", 4, CUTS[1]), ("u1", "bad", 1, CUTS[1])], columns=log.columns
    )
    assert update("run", [log, later], "b").new_events == 1


def test_later_events_keep_the_runs_spelling_of_ids_and_its_barred_items():
    rows = [(f"u{n % 4}", ("7.0", "7.5", "gone")[n % 3], n) for n in range(48)]
    write_log("dataset", "d", rows, {"7.0": "pan", "7.5": "lid"})
    given = {"filter_inter_by_user_or_item": True, "refit": True, "output_dir": "run"}
    run("Popularity", "d", config_dict=given)
    later = pd.DataFrame({"user_id": "u1", "item_id": ["7.0", "gone"], "timestamp": [50, 51]})
    found = update("run", later, "b")
    assert (found.new_events, found.new_items) == (1, 0)


def test_an_items_latest_text_counts(gcb):
    def table(title):
        return pd.DataFrame({"sku": ["draft"], "title": [title]})

    assert update(gcb, SECOND[:0], "b", items=table("tbd")).new_items == 0
    assert update("b", SECOND[:0], "c", items=table("group1 thing2")).new_items == 1


def test_late_events_do_not_fit_the_ranker(monkeypatch):
    """The model knows what followed them."""
    shop_run(".", FIRST, "Popularity", ranker=True)
    fitted = []
    monkeypatch.setattr(Fitter, "fit_ranker", lambda _, stages, queries: fitted.append(queries))
    late = ("late", "i1", "buy", LOG["at"][5])
    assert update("run", more(late, ("u1", "i1", "buy", CUTS[1])), "b").new_events == 2
    assert list(map(len, fitted)) == [1]


def test_odd_events_do_no_harm(gcb, caplog):
    end = SECOND["at"].max()
    odd = more(("u1", "i2", "wish", end), ("u2", "i3", "buy", pd.Timestamp("2099-01-01", tz="UTC")))
    assert update(gcb, [SECOND, odd], "b").new_events == len(SECOND) + 1
    assert "skipped 1 events: the behavior wish" in caplog.text
    assert semantic_ids("b").equals(semantic_ids(gcb))
    assert evaluate("b", LAST).later_events == len(LAST)
    assert update("b", SECOND[:0], "c").new_events == 0
    for events, message in (
        (SECOND.replace("buy", "Buy"), "spell each one way"),
        (SECOND.drop(columns="event"), "need a column of behaviors"),
        (SECOND.assign(at=range(len(SECOND))), "plain numbers"),
    ):
        with pytest.raises(InputError, match=message):
            update(gcb, events, "refused")
    assert not Path("refused").exists()


def test_a_saved_copy_takes_its_events_along(gcb):
    recommender = Recommender.load(gcb)
    recommender.add_items(shop_items([77]))
    recommender.save("copy")
    assert evaluate("copy", SECOND).test == recommender.evaluate(SECOND).test
    update("copy", SECOND, "b")
    assert "i77" in Recommender.load("b").items
    shutil.copy(Path("b") / FILE, "copy")
    with pytest.raises(InputError, match="events of another model"):
        evaluate("copy", LAST)
    Path("copy", FILE).unlink()
    with pytest.raises(InputError, match=f"there is no .*{FILE}"):
        update("copy", LAST, "c")


@pytest.mark.parametrize("model", ["gcb", "tdbsr"])
def test_a_folder_of_format_1_uses_its_dataset_while_that_is_unchanged(model):
    shutil.copytree(Path(__file__).parent / "saved_runs/format-1", ".", dirs_exist_ok=True)
    path, folder = Path("dataset/toy/toy.inter"), f"finished/{model}"
    log = pd.read_csv(path, sep="\t")
    later = log.assign(**{"timestamp:float": log["timestamp:float"] + 10_000})
    assert evaluate(folder, [log, later]).users > 0
    assert update(folder, later, "b").new_events > len(later)
    assert update("b", [log, later], "c").new_events == 0
    log[:-9].to_csv(path, sep="\t", index=False)
    with pytest.raises(InputError, match="has changed since the run"):
        evaluate(folder, later)
    path.unlink()
    with pytest.raises(InputError, match="toy is gone"):
        evaluate(folder, later)


@pytest.mark.skipif(sys.platform == "win32", reason="no SIGKILL")
def test_a_killed_update_leaves_the_old_model_and_can_be_run_again(gcb):
    SECOND.to_csv("later.csv", index=False)
    command = ["update", f"--model_dir={gcb}", "--events=later.csv", "--output_dir=b"]
    killed_with_the_model_written = (
        "import os, sys; from recbole_ext.cli import main; from recbole_ext.runs import exports; "
        "exports.export_semantic_ids = lambda *_: os.kill(os.getpid(), 9); main(sys.argv[1:])"
    )
    before = contents(gcb)
    process = subprocess.run([sys.executable, "-c", killed_with_the_model_written, *command])
    assert process.returncode == -signal.SIGKILL
    assert contents(gcb) == before
    assert list(Path("b").rglob("model.safetensors"))
    with pytest.raises(InputError, match="no saved model"):
        Recommender.load("b")
    assert main(command) == 0
    update(gcb, SECOND, "whole")
    assert same_model("b", "whole")
    assert contents("b").keys() == contents("whole").keys()


def test_run_takes_a_frame_and_can_be_repeated_and_resumed():
    frame = shop_log(500).set_axis(["user_id", "item_id", "behavior", "timestamp"], axis=1)
    result = run("Popularity", frame, config_dict={"output_dir": "<b>$"})
    assert result.split == "date"
    assert run(config_file_list=["<b>$/config.yaml"]).test == result.test
    assert (
        run(dataset=frame, config_dict={"resume": True, "output_dir": "<b>$"}).test == result.test
    )
    assert run("Popularity", frame[:-1]).dataset != result.dataset
    page = result._repr_html_()
    assert "<table>" in page
    assert "&lt;b&gt;$" in page


def test_an_update_renews_the_ranker_only_when_habits_have_changed():
    """At first users buy the next item in order; later they go on so, or buy the same again."""
    rng, start = np.random.default_rng(0), pd.Timestamp("2026-03-01", tz="UTC")

    def purchases(days, stride):
        rows = [
            (f"u{user}", f"i{(first + stride * day) % 200}", start + pd.Timedelta(days=day))
            for user, first in enumerate(firsts)
            for day in days
        ]
        return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])

    firsts = rng.integers(200, size=60)
    given = {"split": "date", "ranker": True, "output_dir": "run"}
    run("Trending", purchases(range(10), 1), config_dict=given)
    before = Recommender.load("run")
    for name, stride in (("same", 1), ("changed", 0)):
        before.update(purchases(range(10, 18), stride), name)
    folders = [Recommender.load(name) for name in ("same", "changed")]
    history = purchases(range(10, 18), 0).query("user_id == 'u0'")
    best = [each.recommend(history, 1, False)["item_id"][0] for each in (before, folders[1])]
    assert best[0] != best[1] == history["item_id"].iloc[0]
    blends = [each.saved.stages.ranker.choices["blend"] for each in (before, *folders)]
    assert blends[0] == blends[1] != blends[2]


def test_a_day_without_orders_stops_no_job_but_a_broken_export_does(gcb, capsys):
    command = ["evaluate", f"--model_dir={gcb}", "--events=day.csv"]
    for day in (SECOND[SECOND["event"] == "click"], SECOND[:0], FIRST[-40:]):
        day.to_csv("day.csv", index=False)
        assert main(command) == 0
        assert capsys.readouterr().out.startswith("Nothing to score: no buy event")
    SECOND.drop(columns="sku").to_csv("day.csv", index=False)
    assert main(command) == main([*command, "--use_gpu=maybe"]) == 2
    assert "--use_gpu: it is true or false, not 'maybe'" in capsys.readouterr().err
