import io
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from recbole_ext import Recommender, run
from recbole_ext.cli import main
from recbole_ext.data import coding, delimited
from recbole_ext.data.sources.convert import convert as convert_in_python
from recbole_ext.errors import InputError
from recbole_ext.settings.yaml_files import read_settings
from tests.builders import as_ids, load, load_events, shop_log

CSV = "visitor,sku,event,when\n007,a,view,1700000002\nNA,b,buy,1700000001\n"
FLAGS = ["--user=visitor", "--item=sku", "--behavior=event", "--time=when"]
HEADER = "user_id:token\titem_id:token\ttimestamp:float\tbehavior:token\n"
EXPECTED = HEADER + "007\ta\t1700000002\tview\nNA\tb\t1700000001\tbuy\n"
INTER = Path("dataset/d/d.inter")
ITEM, YAML = INTER.with_suffix(".item"), INTER.with_suffix(".yaml")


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


TABLE = pd.DataFrame(
    [["007", "a", "view", 1700000002], ["NA", "b", "buy", 1700000001]],
    columns=["visitor", "sku", "event", "when"],
)
SAVERS = {
    **{f"e.csv.{end}": lambda p: TABLE.to_csv(p, index=False) for end in ("gz", "GZ", "xz", "zip")},
    "e.jsonl": lambda path: TABLE.to_json(path, orient="records", lines=True),
    "e.json.gz": lambda path: TABLE.to_json(path, orient="records"),
    "ratings.xlsx": lambda path: TABLE.to_excel(path, index=False, startrow=2),
    "folder": lambda path: TABLE.assign(day=[1, 2]).to_parquet(path, partition_cols=["day"]),
    "e.dat": lambda path: Path(path).write_text(CSV.replace(",", "::")),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_same(name):
    SAVERS[name](name)
    assert main(["convert", name, "--name=d", *FLAGS]) == 0
    assert INTER.read_text() == EXPECTED


@pytest.mark.parametrize("end", ["csv.gz", "csv.xz", "zip", "xlsx", "parquet", "jsonl"])
def test_a_damaged_file_is_named(end, capsys):
    assert convert(CSV, name=f"e.{end}") == 2
    assert f"cannot read e.{end}" in capsys.readouterr().err


def test_a_first_row_of_data_is_never_taken_for_a_header(capsys):
    content = "7\t70\t1700000001\n7\t71\t1700000002\n"
    assert convert(content, "--user=7", "--item=70", "--time=1700000001") == 2
    assert "--no_header" in capsys.readouterr().err
    assert convert(content, "--no_header", "--user=1", "--item=2", "--time=3") == 0
    assert INTER.read_text().split("\n", 1)[1] == content


def test_without_times_file_order_holds_and_repeats_stay():
    assert convert("user_id,item_id\nu,b\nu,a\nu,b\n", "--time=null") == 0
    assert as_ids(*load_events()) == {"u": ["b", "a", "b"]}


def test_uuids_and_floats_as_ids():
    users = pa.array([UUID(int=5).bytes] * 3, pa.binary(16))
    table = pa.table({"user_id": users, "item_id": [1e10, np.nan, 3], "timestamp": [1, 2, 3]})
    pyarrow.parquet.write_table(table, "e.parquet")
    convert_in_python("e.parquet", "d")
    assert as_ids(*load_events()) == {str(UUID(int=5)): ["10000000000", "3"]}


@pytest.mark.parametrize("ids", [np.array([1, 2.0**64]), np.float32([1, 2**25]), ["1", 2.0**53]])
def test_a_float_too_large_to_be_an_id_is_refused(ids):
    with pytest.raises(InputError, match="row 1: user_id.*too large"):
        convert_in_python(pd.DataFrame({"user_id": ids, "item_id": 1, "timestamp": 1}), "d")


def test_files_in_different_units_share_one(capsys):
    Path("ms.csv").write_text("user_id,item_id,timestamp\nu,a,1700000000000\n")
    Path("iso.csv").write_text("user_id,item_id,timestamp\nu,b,2024-01-01\n")
    Path("steps.csv").write_text("user_id,item_id,timestamp\nu,c,3\n")
    assert main(["convert", "iso.csv", "steps.csv", "--name=d"]) == 2
    assert "those in steps.csv are other numbers" in capsys.readouterr().err
    assert main(["convert", "iso.csv", "ms.csv", "--name=d"]) == 0
    assert as_ids(*load_events()) == {"u": ["a", "b"]}


def test_a_spreadsheets_day_numbers_are_dates_on_request(capsys):
    content = with_dates("45244.9259490741", "45244.9259375")
    assert convert(content) == 0
    assert "--time_format=excel" in capsys.readouterr().out
    assert convert(content, *FLAGS, "--time_format=excel", "--overwrite") == 0
    assert INTER.read_text() == EXPECTED


def test_a_late_row_settles_day_and_month(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 64)
    rows = "".join(f"u,i{day},{day:02}/02/2024\n" for day in range(1, 14))
    assert convert("user_id,item_id,timestamp\n" + rows, "--user=user_id") == 0
    assert read_settings(YAML)["source_layout"]["time_format"] == "%d/%m/%Y"


@pytest.mark.parametrize(("flag", "rows"), [("--missing=null", 2), ("--real_ids=null", 32)])
def test_a_busy_user_called_null_needs_a_decision(flag, rows, capsys):
    content = CSV + "".join(f"null,a,view,{1700000000 + n}\n" for n in range(30))
    assert convert(content) == 2
    assert flag in capsys.readouterr().err
    assert convert(content, *FLAGS, flag) == 0
    assert len(INTER.read_text().splitlines()) == 1 + rows


def test_equal_events_count_once(capsys):
    assert convert(CSV + "007,a,view,1700000002.0\nNA,b,buy,1700000001\n") == 0
    assert "Left out 2 rows equal to another" in capsys.readouterr().out
    assert INTER.read_text() == EXPECTED


@pytest.mark.parametrize(
    ("behaviors", "target"),
    [("view Purchase checkout refund", "Purchase"), ("play play skip", None), ("play", "play")],
)
def test_the_target_is_a_purchase_or_is_asked_for(behaviors, target, capsys):
    rows = "".join(f"u,a,{name},{n}\n" for n, name in enumerate(behaviors.split()))
    assert convert("visitor,sku,event,when\n" + rows) == 0
    assert read_settings(YAML).get("target_behavior") == target
    assert ("Which should models predict?" in capsys.readouterr().out) == (target is None)


@pytest.mark.parametrize(
    ("name", "users", "start", "reason"),
    [
        ("d", 100, 1.7e9, None),
        ("d", 99, 1.7e9, "too small"),
        ("d", 100, 0, "positions"),
        ("ub", 100, 1.7e9, "paper"),
    ],
)
def test_the_split_is_by_date_where_it_can_be(name, users, start, reason, caplog):
    rows = np.arange(2000)
    events = pd.DataFrame({"who": rows % users, "item_id": rows % 7, "at": start + rows})
    assert convert_in_python(events, name=name, user="who", time="at") == name
    settings = read_settings(Path(f"dataset/{name}/{name}.yaml"))
    assert settings["split"] == ("leave_k_out" if reason else "date")
    assert (reason or "Split: date") in caplog.text


def test_overwrite_removes_its_own_item_file_and_no_one_elses(capsys):
    Path("items.csv").write_text("sku,title\na,pan\n")
    assert convert(CSV, *FLAGS, "--items=items.csv") == convert(CSV, *FLAGS, "--overwrite") == 0
    assert not ITEM.exists()
    ITEM.write_text("mine")
    assert convert(CSV, *FLAGS, "--overwrite") == 0
    assert convert(CSV, *FLAGS, "--overwrite", "--items=items.csv") == 2
    YAML.write_text(edited := YAML.read_text() + "epochs: 3\n")
    assert convert(CSV, *FLAGS, "--overwrite") == 2
    assert (ITEM.read_text(), YAML.read_text()) == ("mine", edited)


@pytest.mark.parametrize(
    "prices", [["9.5", "n/a", "1,299.00"], ["9,5", "", "1.299,00 €"], ["$9.50", "-", "1299"]]
)
def test_prices_stay_numbers(prices):
    items = pd.DataFrame({"sku": [1.0, 2.0, 3.0], "price": prices})
    convert_in_python(TABLE, "d", user="visitor", item="sku", time="when", items=items)
    written = pd.read_csv(ITEM, sep="\t", dtype={"item_id:token": str})
    assert written.fillna(0).to_dict("list") == {
        "item_id:token": ["1", "2", "3"],
        "price:float": [9.5, 0, 1299],
    }


def test_stray_times_are_named_and_leave_only_taobaos_log(capsys):
    times = [-2134949234, *range(1511544070, 1511544090), 2122867355]
    content = "".join(f"1,22,5,pv,{time}\n" for time in times)
    assert convert(content, "--no_header", "--user=1", "--item=2", "--time=5") == 0
    assert convert(content, "--overwrite", name="UserBehavior.csv") == 0
    kept, known, _ = capsys.readouterr().out.split("To train")
    assert "Wrote 22 events" in kept
    assert "Wrote 20 events" in known
    assert all("2 events have stray" in text and "1902-" in text for text in (kept, known))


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
    monkeypatch.setattr(coding, "_ROWS_AT_ONCE", 4)
    rows = [f",a,buy,1\nu,,buy,2\nu,a,buy,\nu,i{n},buy,1700000003\n" for n in range(20)]
    assert convert(CSV + "".join(rows)) == 0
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
    assert INTER.read_text() == EXPECTED + "".join(f"u\ti{n}\t1700000003\tbuy\n" for n in range(20))
    assert convert(CSV + "".join(rows) + "u,a,buy,soon\n", *FLAGS, "--overwrite") == 2
    assert "line 84: when" in capsys.readouterr().err


def test_a_dataset_is_replaced_only_on_request_and_only_by_a_whole_one():
    assert convert(CSV) == 0
    assert (
        convert(CSV + "u,c,buy,1700000003\n")
        == convert(CSV + "u,c,buy,never\n", *FLAGS, "--overwrite")
        == 2
    )
    assert INTER.read_text() == EXPECTED
    assert convert(CSV + "u,c,buy,1700000003\n", *FLAGS, "--overwrite") == 0
    assert INTER.read_text() == EXPECTED + "u\tc\t1700000003\tbuy\n"


def test_an_item_table_keeps_its_text(capsys):
    Path("items.csv").write_text(
        'sku,title,price\na,"12"" pan,\twith,\na, lid",9.5\nb,口红,\na,again,1\n', "utf-8"
    )
    assert convert(CSV, *FLAGS, "--items=items.csv") == 0
    assert "rows that repeat an id, merged: 1" in capsys.readouterr().out
    assert load().item_text.loc[["a", "b"]].to_dict("list") == {
        "title": ['12" pan, with, a, lid again', "口红"]
    }


def test_movielens_layout():
    assert convert("1::22::4.5::978300760\n", "--separator=::", name="ratings.dat") == 0
    assert INTER.read_text().splitlines()[1:] == ["1\t22\t978300760\t4.5"]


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


def test_a_column_of_behaviors_that_is_not_used_is_pointed_out(capsys):
    flags = ["--user=visitor", "--item=sku", "--time=when", "--overwrite"]
    assert convert(CSV, *flags) == 0
    assert "behaviors (buy, view). Without --behavior=event" in capsys.readouterr().out
    assert convert(CSV, *FLAGS, "--overwrite") == convert(CSV.replace("buy", "red"), *flags) == 0
    assert "seems to hold" not in capsys.readouterr().out


def test_the_model_of_a_small_log_has_learnt_its_latest_events(capsys):
    log = shop_log(20).replace("buy", "purchase").rename(columns={"at": "when"})
    assert convert(log.to_csv()) == 0
    command = capsys.readouterr().out.split("To train: recbole-ext")[1]
    assert command.split() == ["--model=TDBSR", "--dataset=d"]
    result = run("Popularity", "d")
    sales = Recommender.load(result.output_dir).recommend([[]], topk=100)["score"].sum()
    assert (result.split, sales) == ("leave_k_out", (log["event"] == "purchase").sum())
    convert_in_python(log, "ub", user="visitor", item="sku", time="when")
    assert "refit" not in read_settings(Path("dataset/ub/ub.yaml"))


def test_the_report_is_printed_in_any_locale(monkeypatch):
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert convert(CSV.replace("buy", "购买")) == 0
