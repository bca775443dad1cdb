import gzip
from pathlib import Path

import pandas as pd
import pytest

from recbole_ext.cli import main
from recbole_ext.data import delimited
from tests.builders import as_ids, load, load_events

CSV = "visitor,sku,event,when\n007,a,view,1700000002\nNA,b,buy,1700000001\n"
FLAGS = ["--user=visitor", "--item=sku", "--behavior=event", "--time=when"]
HEADER = "user_id:token\titem_id:token\ttimestamp:float\tbehavior:token\n"
EXPECTED = HEADER + "007\ta\t1700000002\tview\nNA\tb\t1700000001\tbuy\n"
INTER = Path("dataset/d/d.inter")


def convert(content, *flags, name="events.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return main(["convert", name, "--name=d", *(flags or FLAGS)])


def with_dates(first, second):
    return CSV.replace("1700000002", first).replace("1700000001", second)


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.replace(",", "\t"),
        "\ufeffsep=;\r\n" + CSV.replace(",", ";").replace("\n", "\r\n"),
        "Export of Monday\n\n" + CSV.replace("visitor", " Visitor "),
        "\n".join('"' + line.replace(",", '","') + '"' for line in CSV.splitlines()),
        with_dates("2023-11-14T22:13:22Z", "2023-11-14 23:13:21+01:00"),
        with_dates("14/11/2023 22:13:22", "14/11/2023 22:13:21"),
        with_dates("11/14/2023 10:13:22 PM", "11/14/2023 10:13:21 PM"),
    ],
)
def test_exports_as_people_save_them(content):
    assert convert(content) == 0
    assert INTER.read_text() == EXPECTED


def test_gzip():
    assert convert(gzip.compress(CSV.encode()), name="events.csv.gz") == 0
    assert INTER.read_text() == EXPECTED


def test_parquet_with_typed_columns():
    times = pd.to_datetime([1700000002, 1700000001, 5], unit="s", utc=True).tz_convert("Asia/Tokyo")
    frame = pd.DataFrame(
        {"user_id": [12345678901.0, 8, None], "item_id": [1, 2, 3], "timestamp": times}
    )
    assert convert(frame.to_parquet(), "--encoding=utf-8", name="events.parquet") == 0
    assert INTER.read_text().splitlines()[1:] == ["12345678901\t1\t1700000002", "8\t2\t1700000001"]


def test_an_ambiguous_date_needs_the_flag(capsys):
    content = with_dates("01/02/2024", "02/01/2024")
    assert convert(content) == 2
    assert '--time_format="%d/%m/%Y" or --time_format="%m/%d/%Y"' in capsys.readouterr().err
    assert convert(content, *FLAGS, "--time_format=%d/%m/%Y") == 0
    assert "\t1706745600\t" in INTER.read_text().splitlines()[1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("visitor", "visitors"), "no column visitor; name the right one with --user"),
        (CSV + ",c,buy,1\nu,c,buy,yesterday\n", 'line 5: when "yesterday"'),
        (CSV + "1.23457E+11,c,buy,1\n", "line 4: visitor"),
        (CSV + "u,c,buy\n", "line 4: 3 fields"),
        (CSV + 'u,"c,buy,1\nu,d,buy,2\n', "line 4: a field opens with"),
        (with_dates("01/02/24", "13/02/24"), "--time_format"),
        (CSV.splitlines()[0], "no event"),
    ],
)
def test_an_error_names_its_cause_and_leaves_nothing(content, message, capsys):
    assert convert(content) == 2
    assert message in capsys.readouterr().err
    assert not Path("dataset").exists()


def test_every_row_is_accounted_for_across_batches(capsys, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 64)
    assert convert(CSV + ",a,buy,1\nu,,buy,2\nu,a,buy,\nu,a,buy,3\n" * 20) == 0
    report = capsys.readouterr().out
    for line in (
        "Read 82 rows",
        "20 rows with no visitor",
        "20 rows with no sku",
        "20 rows with no when",
        "Wrote 22 events",
        "buy 21, view 1",
    ):
        assert line in report
    assert len(INTER.read_text().splitlines()) == 23


def test_a_dataset_is_replaced_only_on_request_and_only_by_a_whole_one():
    assert convert(CSV) == 0
    assert (
        convert(CSV + "u,c,buy,3\n") == convert(CSV + "u,c,buy,never\n", *FLAGS, "--overwrite") == 2
    )
    assert INTER.read_text() == EXPECTED
    assert convert(CSV + "u,c,buy,3\n", *FLAGS, "--overwrite") == 0
    assert INTER.read_text() == EXPECTED + "u\tc\t3\tbuy\n"


def test_an_item_table_keeps_its_text(capsys):
    Path("items.csv").write_text(
        'sku,title,price\na,"12"" pan,\twith,\na, lid",9.5\nb,口红,\na,again,1\n', "utf-8"
    )
    assert convert(CSV, *FLAGS, "--items=items.csv") == 0
    assert "1 item rows that repeat an id" in capsys.readouterr().out
    assert load().item_text.loc[["a", "b"]].to_dict("list") == {
        "title": ['12" pan, with, a, lid', "口红"]
    }


def test_taobaos_layout():
    assert (
        convert(
            "1,22,5,pv,1511544070\n1,23,5,buy,1511544071\n",
            "--encoding=utf-8",
            name="UserBehavior.csv",
        )
        == 0
    )
    assert INTER.read_text() == HEADER + "1\t22\t1511544070\tpv\n1\t23\t1511544071\tbuy\n"


def test_yoochooses_clicks_and_buys_merge_by_the_millisecond():
    Path("yoochoose-buys.dat").write_text("1,2014-04-07T10:51:09.278Z,22,12462,1\n")
    Path("yoochoose-clicks.dat").write_text(
        "1,2014-04-07T10:51:09.277Z,21,0\n1,2014-04-07T10:51:09.279Z,23,S\n"
    )
    assert main(["convert", "yoochoose-clicks.dat", "yoochoose-buys.dat", "--name=d"]) == 0
    catalogue, sequences = load_events()
    assert as_ids(catalogue, sequences) == {"1": ["21", "22", "23"]}
    assert sequences.is_target.tolist() == [False, True, False]
