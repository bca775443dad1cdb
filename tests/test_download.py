import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from recbole_ext import InputError
from recbole_ext.data.sources import download
from tests.builders import load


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


@pytest.fixture
def serve(monkeypatch):
    """Answer for amazon-beauty from a loopback server."""
    answer = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(answer["status"])
            self.send_header("Content-Length", str(len(beauty_zip())))
            self.end_headers()
            self.wfile.write(answer["body"])

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    Path("url.yaml").write_text(f"amazon-beauty: http://127.0.0.1:{server.server_port}/b.zip")
    monkeypatch.setattr(download, "URL_LIST", Path("url.yaml"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield lambda body, status=200: answer.update(body=body, status=status)
    server.shutdown()
    server.server_close()


def test_an_absent_dataset_is_downloaded_once_and_cut_to_its_5_core(serve):
    serve(beauty_zip())
    dataset = load("amazon-beauty")
    assert (len(dataset.users.ids), len(dataset.items.ids)) == (6, 5)
    assert list(dataset.item_text.columns) == ["categories", "title"]
    files = sorted(path.name for path in Path("dataset").rglob("*.*"))
    assert files == ["amazon-beauty.inter", "amazon-beauty.item"]
    serve(b"", 500)
    assert load("amazon-beauty").items.ids == dataset.items.ids


@pytest.mark.parametrize(("length", "status"), [(200, 200), (0, 404)])
def test_a_failed_download_leaves_nothing_and_says_where_the_files_go(serve, length, status):
    serve(beauty_zip()[:length], status)
    with pytest.raises(InputError, match=r"put its files at .*amazon-beauty\.inter"):
        load("amazon-beauty")
    assert not Path("dataset").exists()


def test_recbole_lists_both_amazon_datasets():
    listed = download.read_settings(download.URL_LIST)
    assert {"amazon-beauty", "amazon-cell-phones-accessories"} <= set(listed)
