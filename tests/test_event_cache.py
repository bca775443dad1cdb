"""Prepared events in the cache, against the same dataset read afresh."""

import logging
import os
import shutil
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from recbole_ext import InputError, run
from recbole_ext.data import blocks, cache, coding, delimited, digests
from recbole_ext.data.dataset import Dataset
from recbole_ext.data.sources.download import data_digest
from recbole_ext.data.splits import load_split, prepare, stored
from recbole_ext.data.splits.packing import pack
from tests.builders import QUICK, settings_of, shop_log, split_of, write_file, write_log

CASES = [
    {},
    {"target_len": 2, "rm_held_out_items": True, "leave_out": "test_only"},
    {"split": "date"},
    {"split": "date", "item_inter_num_interval": "[4,inf)", "rm_dup_inter": "last"},
    {"split": "ratio", "split_by_user": False, "test_mode": "uni5"},
    {"benchmark_filename": "train,test"},
    {"val_interval": {"behavior": ["buy", "cart"]}, "filter_inter_by_user_or_item": True},
]
INTER = Path("dataset/d/d.inter")


@pytest.fixture(autouse=True)
def readings(in_scratch_folder, monkeypatch):
    """A dataset with one stray time, which counts as large. Gives a note for each reading of it."""
    log = shop_log(40)
    seconds = [int(moment.timestamp()) for moment in log["at"]]
    rows = [("u1", "é", 200_000_000, "click")]
    rows += zip(log["visitor"], log["sku"], seconds, log["event"], strict=True)
    write_log("dataset", "d", rows, {f"i{n}": f"thing{n % 7}" for n in range(55)})
    monkeypatch.setattr(cache, "LEAST_BYTES", 0)
    monkeypatch.setattr(digests, "SETTLED_SECONDS", 0)
    notes, read = [], Dataset.read
    monkeypatch.setattr(Dataset, "read", lambda self: notes.append(1) or read(self))
    return notes


def contents(split):
    arrays = []
    nodes = pack(split, lambda array: arrays.append(array) or len(arrays))
    return nodes, [(array.dtype, array.tolist()) for array in arrays], split.digest()


def fresh(**settings):
    return contents(split_of(cache_events=False, **settings))


def entries():
    return sorted(cache.root().glob("*/*-*"))


def write_parts():
    rows = "".join(f"u{n}\ti{n % 5} i{n % 3}\ti{n % 4}\n" for n in range(30))
    for part in ("train", "test"):
        write_file(
            f"user_id:token\titem_id_list:token_seq\titem_id:token\n{rows}", "d", f"{part}.inter"
        )


@pytest.mark.parametrize("settings", CASES)
def test_a_later_run_has_the_split_and_the_log_of_a_fresh_one(settings, caplog, monkeypatch):
    write_parts()
    caplog.set_level(logging.INFO, "recbole_ext")
    expected, lines = fresh(**settings), list(caplog.record_tuples)
    for _ in range(2):
        caplog.clear()
        assert contents(split_of(**settings)) == expected
        assert caplog.record_tuples[:-1] == lines
        assert str(entries()[0].parent) in caplog.messages[-1]
        monkeypatch.setattr(stored, "_write", None)


@pytest.mark.parametrize("settings", CASES[:5])
def test_the_split_is_the_same_in_small_blocks(settings, monkeypatch):
    expected = fresh(**settings)
    monkeypatch.setattr(blocks, "SIZE", 37)
    monkeypatch.setattr(coding, "_ROWS_AT_ONCE", 20)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 500)
    assert fresh(**settings) == expected


def test_an_error_names_its_line_across_batches(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 100)
    start = "user_id:token\titem_id:token\ttimestamp:float\n" + "u\ti\t1\n\t\t\n" * 50
    for row, message in (("u\ti\tsoon\n", "timestamp"), ("u\t\t2\n", "item_id is empty")):
        write_file(start + row)
        with pytest.raises(InputError, match=f"line 102: {message}"):
            split_of()
        assert not entries()


def test_stable_order_is_numpys():
    keys = np.random.default_rng(0).integers(-5, 5, 1000).astype(np.int32)
    for column in (keys, np.sort(keys), keys.astype(float), keys[:0]):
        assert blocks.stable_order(column).tolist() == np.argsort(column, kind="stable").tolist()


def test_every_setting_that_is_read_names_the_entry():
    write_parts()

    class Watched:
        def __getattr__(self, name):
            read.add(name)
            method = getattr(type(settings), name, None)
            return method.__get__(self) if callable(method) else getattr(settings, name)

    read = set()
    for case in CASES:
        settings = settings_of(**case)
        dataset = Dataset(settings)
        dataset.settings = Watched()
        prepare(dataset)
    named = {*stored.reading_settings(settings), "reads_event_columns", "loads_file"}
    assert "target_len" in read
    assert read <= named


def test_runs_of_other_models_share_an_entry_and_get_the_same_result(readings):
    given = QUICK["GCB"] | {"split": "date", "epochs": 1, "ranker": False}
    expected = run("GCB", "d", config_dict=given | {"cache_events": False})
    assert not cache.root().exists()
    split_of(split="date", seed=1, data_path=Path("dataset").absolute())
    readings.clear()
    found = run("GCB", "d", config_dict=given)
    assert not readings
    assert (found.test, found.split_hash) == (expected.test, expected.split_hash)
    for name in ("test_histories.inter", "events.safetensors"):
        assert (found.output_dir / name).stat().st_size == (
            expected.output_dir / name
        ).stat().st_size
    log = (found.output_dir / "run.log").read_text()
    assert f"  warning: {INTER}: 1 events have stray times" in log


def test_an_edit_that_keeps_size_and_time_is_seen_and_the_old_events_go(monkeypatch):
    monkeypatch.setattr(digests, "_SAMPLES", 0)
    before, times = contents(split_of()), INTER.stat()
    time.sleep(0.02)
    INTER.write_bytes(INTER.read_bytes().replace(b"u2\t", b"u3\t"))
    os.utime(INTER, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert contents(split_of()) == fresh() != before
    assert len(entries()) == 1


def test_only_settled_files_are_not_hashed_again(monkeypatch):
    expected = data_digest(settings_of(cache_events=False))
    assert data_digest(settings_of()) == expected
    monkeypatch.setattr(digests, "digest_of", lambda paths: "hashed again")
    assert data_digest(settings_of()) == (expected if os.name == "posix" else "hashed again")
    monkeypatch.setattr(digests, "SETTLED_SECONDS", 60)
    assert data_digest(settings_of()) == "hashed again"


def test_changed_code_does_not_use_an_entry(readings, monkeypatch):
    split_of()
    monkeypatch.setattr(stored, "_CODE", stored._CODE[1:])
    split_of()
    assert len(readings) == 2


def test_a_dataset_that_changes_while_it_is_read_is_not_kept(monkeypatch):
    read = Dataset.read
    monkeypatch.setattr(Dataset, "read", lambda self: (read(self), INTER.write_text("x"))[0])
    split_of()
    assert not entries()


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) * 3 // 4] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("name", ["index.json", "0.npy", "../source.json"])
@pytest.mark.parametrize("damage", [flip, Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_damaged_or_unfinished_entry_is_made_anew(name, damage, readings):
    expected = contents(split_of())
    damage(entries()[0] / name)
    assert contents(split_of()) == contents(split_of()) == expected
    assert len(readings) == 2


@pytest.mark.parametrize("room", [0, 20_000, 45_000])
def test_a_full_disk_costs_a_warning_and_keeps_nothing(room, monkeypatch, caplog):
    usage = shutil.disk_usage(".")._replace(free=room)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert contents(split_of(split="date")) == fresh(split="date")
    assert caplog.text.count("cannot keep the prepared events") == 1
    assert not entries()


def test_a_cache_that_cannot_be_made_costs_a_warning(caplog):
    Path("cache").write_text("not a folder")
    assert contents(split_of()) == fresh()
    assert caplog.text.count("cannot keep the prepared events") == 1


def test_runs_at_once_read_the_files_once(readings):
    with ThreadPoolExecutor(3) as pool:
        splits = list(pool.map(load_split, [settings_of()] * 3))
    assert len(readings) == 1
    splits[0].train.items[:] = 0  # It reaches neither the file nor another run.
    assert contents(splits[1]) == contents(splits[2]) == contents(split_of()) == fresh()


def test_the_cache_is_private_and_bounded(readings):
    for count in (1, 2, 3, 4, 1, 5, 1):
        split_of(item_inter_num_interval=f"[{count},inf)")
        time.sleep(0.01)
    assert (len(entries()), len(readings)) == (cache.MOST_ENTRIES, 5)
    assert os.name != "posix" or stat.S_IMODE(cache.root().stat().st_mode) == 0o700
    os.utime(entries()[0] / "index.json", (0, 0))
    cache.tidy()
    assert len(entries()) == cache.MOST_ENTRIES - 1
    Path("dataset/d").rename("dataset/e")
    Path("dataset/e/d.inter").rename("dataset/e/e.inter")
    split_of("e", cache_events=False)
    assert not any(path.is_dir() for path in cache.root().iterdir())


def test_small_data_is_not_kept(monkeypatch):
    monkeypatch.setattr(cache, "LEAST_BYTES", INTER.stat().st_size + 1)
    run("Popularity", "d")
    assert not Path("cache").exists()
