import gzip
import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from recbole_ext import InputError
from recbole_ext.data.sources import amazon, download
from tests.builders import load, settings_of, split_of


def beauty_zip():
    """Laid out like RecBole's: six users share five items, and the rest falls out of the 5-core."""
    rows = [f"u{u}\tB0{i}\t5.0\t{i}\n" for u in range(6) for i in range(5)] + [
        "lone\tB09\t1.0\t1\n"
    ]
    items = (
        "item_id:token\ttitle:token\tsales_type:token\tsales_rank:float\tcategories:token_seq\n"
        'B00\t"Soap\twith\nlid &amp; cap"\tBeauty\t10.0\t"\'Beauty\', ""Women\'s"""\n'
    )
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        header = "user_id:token\titem_id:token\trating:float\ttimestamp:float\n"
        archive.writestr("Amazon_Beauty.inter", header + "".join(rows))
        archive.writestr("../Amazon_Beauty.item", items)
    return content.getvalue()


REVIEWS, META = "reviews_Beauty_5.json.gz", "meta_Beauty.json.gz"
ITEMS = [
    {
        "asin": "000",
        "title": 'Kid&#39;s  6" comb\t&amp; \ud83d case',
        "categories": [["Beauty", "Men's"], ["Tools"]],
        "price": 2.5,
        "description": "not kept",
        "salesRank": {"Beauty": 3},
    },
    {"related": {"also_bought": ["000"]}, "asin": "001", "brand": "Acme"},
    {"asin": "999", "title": "never reviewed"},
]


def raw_files():
    reviews = (
        {"reviewerID": f"u{u}", "asin": f"00{i}", "overall": 5.0, "unixReviewTime": 86400}
        | {"reviewText": 'so "good"\n' * 9}
        for i in range(5)
        for u in range(6)
    )
    texts = {REVIEWS: map(json.dumps, reviews), META: map(ascii, ITEMS)}
    return {name: gzip.compress("\n".join(lines).encode()) for name, lines in texts.items()}


@pytest.fixture(autouse=True)
def served(monkeypatch):
    """The files of a loopback server, which stands for the publisher and for RecBole's list."""
    files = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path[1:] in files else 404)
            self.end_headers()
            self.wfile.write(files.get(self.path[1:], b""))

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    Path("url.yaml").write_text(f"listed: {address}/b.zip")
    monkeypatch.setattr(download, "URL_LIST", Path("url.yaml"))
    monkeypatch.setenv(amazon.MIRROR_VARIABLE, address)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield files
    server.shutdown()
    server.server_close()


def files_written():
    return sorted(path.name for path in Path("dataset").rglob("*.*"))


def test_an_amazon_dataset_comes_from_its_publisher_once(served):
    served.update(raw_files())
    catalogue = load("amazon-beauty")
    assert sorted(catalogue.items.ids) == ["000", "001", "002", "003", "004"]
    assert files_written() == ["amazon-beauty.inter", "amazon-beauty.item"]
    assert Path("dataset/amazon-beauty/amazon-beauty.item").read_text().splitlines()[1:] == [
        "000\tKid's 6'' comb & ? case\t\tBeauty > Men's | Tools\t2.5",
        "001\t\tAcme\t\t",
    ]
    served.clear()
    assert split_of("Amazon_Beauty").digest() == split_of("amazon-beauty").digest()


@pytest.mark.parametrize("name", ["amazon-beauty", "Amazon_Beauty"])
def test_raw_files_put_by_hand_work_gzipped_or_not(name):
    (folder := Path("dataset", name)).mkdir(parents=True)
    (folder / REVIEWS).write_bytes(raw_files()[REVIEWS])
    (folder / META).with_suffix("").write_bytes(gzip.decompress(raw_files()[META]))
    assert load("amazon-beauty").item_text.loc["001", "brand"] == "Acme"
    assert (folder / REVIEWS).is_file()


@pytest.mark.parametrize(
    ("name", "body", "cause"),
    [
        (REVIEWS, None, "404"),
        (REVIEWS, b"", "holds nothing"),
        (META, raw_files()[META][:-20], "ended before"),
        (META, b"<html>Access Denied</html>", "Not a gzipped file"),
        (META, gzip.compress(b"{'asin': '000', 'title': open('ran', 'w')}"), "line 1 is not"),
    ],
    ids=["absent", "empty", "cut short", "a web page", "code"],
)
def test_a_failure_leaves_nothing_and_says_what_to_get(served, name, body, cause):
    served.update(
        {key: raw for key, raw in (raw_files() | {name: body}).items() if raw is not None}
    )
    advice = rf"Get http.*/{REVIEWS} and http.*/{META}, put both in .*dataset.amazon-beauty"
    with pytest.raises(InputError, match=f"{name} .*{cause}.*{advice}"):
        load("amazon-beauty")
    assert [path.name for path in Path().iterdir()] == ["url.yaml"]


@pytest.mark.parametrize(("ours", "category"), download.AMAZON_CATEGORIES.items())
def test_recboles_name_has_the_same_settings(ours, category):
    theirs = settings_of(f"Amazon_{category}")
    assert theirs.replace(dataset=ours) == settings_of(ours)
    assert (theirs.item_inter_num_interval, theirs.train_short_users) == ("[5,inf)", False)


def test_a_recbole_users_own_folder_is_cut_to_its_5_core():
    zipfile.ZipFile(io.BytesIO(beauty_zip())).extractall("dataset/Amazon_Beauty")
    for name in ("Amazon_Beauty", "amazon-beauty"):
        catalogue = load(name)
        assert (len(catalogue.users.ids), len(catalogue.items.ids)) == (6, 5)
        assert list(catalogue.item_text.columns) == ["categories", "title"]


def test_a_download_that_comes_split_keeps_its_parts(served):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for part in ("train", "test"):
            rows = "user_id:token\titem_id_list:token_seq\titem_id:token\n" + "u\ta b\tc\n" * 10
            archive.writestr(f"x/sessions.{part}.inter", rows)
    served["b.zip"] = content.getvalue()
    assert len(split_of("listed", benchmark_filename="train,test").test) == 10
    assert files_written() == ["listed.test.inter", "listed.train.inter"]


def test_a_dataset_on_recboles_list_is_unpacked_under_its_name(served):
    served["b.zip"] = beauty_zip()
    assert len(load("listed").users.ids) == 7
    assert files_written() == ["listed.inter", "listed.item"]


@pytest.mark.parametrize("files", [{}, {"b.zip": beauty_zip()[:200]}], ids=["absent", "cut short"])
def test_a_failure_on_recboles_list_says_what_to_get(served, files):
    served.update(files)
    with pytest.raises(InputError, match=r"Get b\.zip from http.*file at .*listed\.inter"):
        load("listed")
    assert not Path("dataset").exists()
