"""A trained model reads requests, later logs and items as `convert` read the first log."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recbole_ext import InputError, Recommender, run
from recbole_ext.cli import main
from recbole_ext.data.later_files import open_items, read_logs
from recbole_ext.data.sources.convert import convert

ROWS = np.arange(120)
LOG = pd.DataFrame(
    {
        "who": ROWS % 12,
        "sku": 100 + ROWS * 7 % 23,
        "day": pd.date_range("2025-01-01", periods=120).strftime("%d/%m/%Y"),
    }
)
# Day first, as in the log. Read month first, these would swap.
OWN = pd.DataFrame({"who": [7, 7], "sku": [102, 101], "day": ["01/06/2025", "06/05/2025"]})


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    root = tmp_path_factory.mktemp("own")
    items = pd.DataFrame({"code": [100], "name: en": ["pan"]})
    convert(
        LOG, "own", user="who", item="sku", time="day", items=items, item_key="code", data_path=root
    )
    return run("Recency", "own", config_dict={"data_path": root, "output_dir": root / "run"})


@pytest.fixture
def recommender(result):
    return Recommender.load(result.output_dir)


def lists(recommender, histories, **options):
    found = recommender.recommend(histories, topk=2, exclude_seen=False, **options)
    return found.groupby("user_id")["item_id"].agg(list).to_dict()


@pytest.mark.parametrize(
    "histories",
    [
        OWN,
        OWN.assign(who=7.0, sku=[102.0, 101.0], day=[1748736000.0, 1746489600000.0]),
        OWN.set_axis(["user_id", "item_id", "timestamp"], axis=1),
        OWN[::-1].drop(columns="day").assign(price=[1999.5, 3], order_id=1700000000),
        {7.0: [np.float32(101), None, np.nan, "102.0"]},
        pd.Series({7: [101, 102]}),
    ],
)
def test_every_form_of_a_history_gives_the_same(recommender, histories):
    assert lists(recommender, histories) == {"7": ["102", "101"]}


def test_floats_name_blocked_items_and_the_users_of_at(recommender):
    assert lists(recommender, OWN, blocked=[102.0, np.nan])["7"][0] == "101"
    at = pd.Series([1.8e12, 1.9e9], index=[8.0, 7.0])
    assert recommender.read({7: [], 8: []}, at).histories.at.tolist() == [19 * 10**17, 18 * 10**17]
    with pytest.raises(InputError, match="user 7 twice"):
        recommender.read({7.0: [], "7": []})


@pytest.mark.parametrize(
    "times", [{"seen": OWN["day"]}, {"seen": [1748736000, 1746489600]}, {"ts": [2, 1]}]
)
def test_times_under_another_name_are_refused(recommender, times):
    with pytest.raises(InputError, match=f"no column day, but {next(iter(times))} seems"):
        recommender.read(OWN.drop(columns="day").assign(**times))


def test_a_list_is_never_shown_before_the_historys_last_event(recommender):
    history = OWN.assign(day=["2031-01-01", "2031-02-01"])
    for at, shown in ((None, "2031-02-01"), ("2030-01-01", "2031-02-01"), ("2032-01-01",) * 2):
        assert recommender.read(history, at).histories.at.tolist() == [pd.Timestamp(shown).value]


def test_later_logs_and_items_are_read_as_convert_did(recommender):
    settings = recommender.read([]).saved.settings
    OWN.to_csv("later.csv.gz", sep=";")
    events = read_logs(["later.csv.gz", OWN], settings)
    assert events.items.values[events.items.codes].tolist() == ["101", "102"]
    items = open_items(pd.DataFrame({"code": [5.0], "name: en": ["lid"]}), settings)
    assert items.read(["item_id", "name en"]).table.to_pylist() == [
        {"item_id": "5", "name en": "lid"}
    ]


@pytest.fixture
def command(result):
    OWN.to_parquet("h.parquet")
    return ["recommend", f"--model_dir={result.output_dir}", "--histories=h.parquet", "--topk=1"]


def test_the_command_takes_any_table_a_time_and_an_empty_blocked_file(command, capsys):
    Path("none.txt").touch()
    assert main([*command, "--blocked=none.txt", "--at=2026-01-01", "--exclude_seen=false"]) == 0
    assert capsys.readouterr().out.splitlines()[1].startswith("7\t1\t1\t102\t")
    assert main([*command, "--at=soon"]) == 2
    assert capsys.readouterr().err.endswith('at "soon" is not a Unix time or an ISO date\n')


@pytest.mark.parametrize("name", ["model.safetensors", "result.json", "config.yaml", "run.log"])
def test_output_never_replaces_a_file_of_the_run(command, result, name):
    path = result.output_dir / name
    before = path.read_bytes()
    os.link(path, "alias")
    assert main([*command, f"--output={path}"]) == main([*command, "--output=alias"]) == 2
    assert path.read_bytes() == before


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_output_goes_through_links_and_pipes(command, result):
    lists = result.output_dir / "lists.tsv"
    lists.write_text("old")
    Path("link").symlink_to(lists)
    os.mkfifo("pipe")
    pipe = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert main([*command, "--output=link"]) == main([*command, "--output=pipe"]) == 0
    assert os.read(pipe, 1000) == lists.read_bytes() != b"old"
    os.close(pipe)
    assert Path("link").is_symlink()
