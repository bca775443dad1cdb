from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbole_ext import InputError, limits
from recbole_ext.data.atomic import AtomicFile, write_table
from tests.builders import as_ids, load, load_events, write_file

HEADER = "user_id:token\titem_id:token\ttimestamp:float\n"
CLEAN = HEADER + "u\ta\t1\nu\tb\t2\nv\tb\t1\n"


def sequences(text, **settings):
    write_file(text)
    return as_ids(*load_events(**settings))


@pytest.mark.parametrize(
    "times",
    [
        [1700000003, 1700000001, 1700000002],
        [1700000000003, 1700000000001, 1700000000002],
        [1700000000000000003, 1700000000000000001, 1700000000000000002],
        ["1700000000.3", "1700000000.1", "1700000000.2"],
        ["10", "-1", "9"],
        [1700000003, 1700000001000, 1700000002000000],
        ["01032025", "31012025", "2022025"],
        [20250301, 20250131, 20250202],
        ["01/03/2025", "31/01/2025", "02/02/2025"],
        ["2024-01-01 00:00:01 UTC", "2024-01-01 00:00:00.123456 UTC", "2024-01-01 00:00:00.2 UTC"],
        ["2024-01-02", "2024-01-01T12:00:00+05:00", "2024-01-01 08:00:00"],
    ],
)
def test_events_are_in_true_time_order(times):
    rows = "".join(f"u\t{item}\t{time}\n" for item, time in zip("cab", times, strict=True))
    assert sequences(HEADER + rows) == {"u": ["a", "b", "c"]}


@pytest.mark.parametrize("target", ["achet\u00e9", "achete\u0301"])
def test_a_behavior_is_the_same_however_its_accent_is_encoded(target):
    rows = "u\ta\t1\tachet\u00e9\nu\tb\t2\tvu\nu\tc\t3\tachete\u0301\n"
    write_file(HEADER.replace("\n", "\tbehavior:token\n") + rows)
    assert load_events(target_behavior=target)[1].is_target.tolist() == [True, False, True]


def test_equal_times_keep_file_order():
    items = [f"i{n}" for n in np.random.default_rng(0).permutation(200)]
    rows = "".join(f"u\t{item}\t{n % 2}\n" for n, item in enumerate(items))
    assert sequences(HEADER + rows) == {"u": items[::2] + items[1::2]}


@pytest.mark.parametrize("load_col", [None, {"item": ["title", "sales_rank"]}])
def test_numbers_are_never_item_text(load_col):
    write_file(HEADER + "u\ta\t1\n")
    write_file("item_id:token\ttitle:token\tsales_rank:float\na\tPan\t3\n", suffix="item")
    assert list(load(load_col=load_col).item_text) == ["title"]


def test_ids_stay_text():
    users = ["NA", "null", "007", "7", "[PAD]"]
    found = sequences(HEADER + "".join(f"{user}\t0439893577\t1\n" for user in users))
    assert found == {user: ["0439893577"] for user in users}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\n" + CLEAN.replace("\n", "\n\n"),
        CLEAN + "\t\t\n  \n",
        CLEAN.replace("\t", " \t "),
        CLEAN.rstrip(),
        CLEAN.replace(HEADER, HEADER.upper()),
        CLEAN.replace("\n", "\tRemarks\n"),
        CLEAN.replace("\n", "\t\n"),
        CLEAN.replace("\ta\t", '\t"a"\t'),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(text):
    assert sequences(text) == {"u": ["a", "b"], "v": ["b"]}


def test_another_encoding_is_an_error_until_it_is_named():
    text = CLEAN.replace("\ta\t", "\té\t").encode("cp1252")
    with pytest.raises(InputError, match="--encoding"):
        sequences(text)
    assert sequences(text, encoding="cp1252")["u"] == ["é", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "\nu\tc\tyesterday\n", 'line 6: timestamp "yesterday" is neither'),
        (CLEAN + "u\tc\tnan\n", 'line 5: timestamp "nan"'),
        (CLEAN + "u\tc\t1.43322E+12\n", "line 5.*rounded by a spreadsheet"),
        (CLEAN + "\t\t\nu\t\t3\n", "line 6: item_id is empty"),
        (CLEAN + "u\tc\n", "line 5: 2 fields"),
        (CLEAN + "u\tc\t3\textra\n", "line 5: 4 fields"),
        (CLEAN.replace("\t", ","), "field_separator"),
        (CLEAN.replace("item_id", "itemid"), "no column item_id.*did you mean itemid"),
        (HEADER, "read: 0 events"),
        ("", "is empty"),
        (CLEAN + "u\t1.8446744073709552e+19\t3\n", "line 5.*too large to be exact"),
        (HEADER + "u\ta\t01022025\nu\tb\t02012025\n", "day or the month first"),
        (CLEAN + f"u\t{'x' * (limits.FIELD_BYTES + 1)}\t3\n", "longer than the limit"),
    ],
    ids=range(13),
)
def test_bad_files_name_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        sequences(text)


def test_a_missing_dataset_names_the_path():
    with pytest.raises(InputError, match="convert") as error:
        load("nowhere")
    assert str(Path("dataset/nowhere/nowhere.inter").absolute()) in str(error.value)


def item_text(rows, **settings):
    write_file(CLEAN)
    write_file(
        "item_id:token\ttitle:token_seq\tbrand:token\tsales_rank:float\n" + rows, suffix="item"
    )
    return load(**settings).item_text


def test_quoted_fields_may_hold_tabs_and_line_breaks():
    text = item_text('a\t"12"" 口红\twith\nlid"\tX\t1\nb\t5" heel\t\t\n')
    assert list(text.loc[["a", "b"], "title"]) == ['12" 口红\twith\nlid', '5" heel']


@pytest.mark.parametrize(
    ("rows", "titles"),
    [
        ('a\t"open\tX\t1\n"b"\t"5"" heel"\tY\t2\n', ['"open', '5" heel']),
        ('a\t"open\tX\t1\nb\t12"\tY\t2\n', ['"open', '12"']),
        ('a\tt\tX\t"1', ["t", ""]),
    ],
)
def test_an_unclosed_quote_is_text_where_every_line_is_a_row(rows, titles):
    assert list(item_text(rows).loc[["a", "b"], "title"]) == titles


def test_elsewhere_an_unclosed_quote_never_swallows_rows():
    with pytest.raises(InputError, match=r"d\.item, line 4: a field opens with.*quote the whole"):
        item_text('a\t"two\nlines"\tX\t1\nb\t"open\tY\t2\n')


def test_item_rows_without_an_id_are_counted_and_those_of_one_item_merged(caplog):
    text = item_text("a\tsoap\t\t1\n\tlost\tZ\t2\nb\tpan\tY\t3\na\tbar\tX\t1\na\tsoap\tX\t1\n")
    assert text.loc[["a", "b"]].to_dict("list") == {
        "brand": ["X", "Y"],
        "title": ["soap bar", "pan"],
    }
    assert "no id, left out: 1" in caplog.text


def test_an_item_file_keyed_by_another_name():
    write_file(CLEAN)
    write_file("id:token\tname:token\na\tPortal\n", suffix="item")
    with pytest.raises(InputError, match="item_key"):
        _ = load().item_text
    assert load(item_key="id").item_text.loc["a"].to_dict() == {"name": "Portal"}


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (["12.0", "12", "x.0", "007"], ["12", "12", "x.0", "007"]),
        (["1.0", "1.1", "1.10", "1"], ["1.0", "1.1", "1.10", "1"]),
    ],
)
def test_whole_floats_are_integers_unless_points_matter(written, read):
    rows = "".join(f"u\t{item}\t{time}\n" for time, item in enumerate(written))
    assert sequences(HEADER + rows) == {"u": read}


def test_a_counter_as_large_as_unix_times_keeps_its_order():
    numbers = np.linspace(1e9, 4e12, 50).astype(int)
    rows = "".join(f"u\ti{number}\t{number}\n" for number in numbers)
    assert sequences(HEADER + rows) == {"u": [f"i{number}" for number in numbers]}


def test_stray_times_are_named(caplog):
    rows = "".join(f"u\ti{n}\t{1700000000 + n}\n" for n in range(20))
    assert sequences(HEADER + "u\tz\t253402300799\n" + rows)["u"][-1] == "z"
    assert "1 events have stray times" in caplog.text


def test_item_text_drops_no_event_and_holds_no_number():
    text = item_text("a\tsoap\tX\t1\nz\tunsold\tY\t2\n")
    assert text.drop("[PAD]").to_dict("index") == {
        "a": {"brand": "X", "title": "soap"},
        "b": {"brand": "", "title": ""},
    }


def test_load_col_picks_item_text_and_never_hides_a_needed_column():
    text = item_text("a\tsoap\tX\t1\n", load_col={"inter": ["user_id"], "item": ["brand"]})
    assert list(text.columns) == ["brand"]


def test_item_numbers_ignore_file_order_and_sort_rank():
    rows = [f"u\t{n:03}\t{n}\n" for n in range(300)]
    write_file(HEADER + "".join(rows))
    forward = load().items.ids
    write_file(HEADER + "".join(reversed(rows)))
    assert load().items.ids == forward
    assert abs(np.corrcoef(np.arange(300), [int(item) for item in forward])[0, 1]) < 0.2


cells = st.text('ab"\t\n é,', min_size=1, max_size=6).filter(lambda text: text == text.strip())


@given(st.lists(st.tuples(st.text("xy", min_size=1), cells, st.just("z")), min_size=1, max_size=5))
def test_what_is_written_is_read_back(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("t") / "t.item"
    columns = list(map(list, zip(*rows, strict=True)))
    write_table(path, dict(zip(["a:token", "b:token", "c:token"], columns, strict=True)))
    assert list(AtomicFile(path).read("abc").table.to_pydict().values()) == columns
