import asyncio
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pandas as pd
import pytest

from recbole_ext import Recommender, limits, update
from recbole_ext.cli import main
from recbole_ext.serving.http.batching import Batcher
from recbole_ext.serving.http.messages import RecommendRequest
from tests.builders import shop_items, shop_log, shop_run

LOG = shop_log()
EARLY = LOG[:2000]
CLICK = {"item_id": "i21", "behavior": "click"}


@contextmanager
def serving(*arguments):
    """The real command, on a free port of loopback."""
    program = "import sys; from recbole_ext.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", program, *arguments, "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            ready = (re.search(r"ready at (http://127\.0\.0\.1:\d+)", n) for n in process.stderr)
            with httpx.Client(
                base_url=next(filter(None, ready))[1], timeout=60, trust_env=False
            ) as client:
                yield client
        finally:
            process.kill()


def wait_for_version(client, version):
    deadline = time.monotonic() + 60
    while client.get("/health").json()["version"] < version:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def switch(link, folder):
    os.symlink(folder, f"{link}.new")
    os.replace(f"{link}.new", link)


@pytest.fixture(scope="module")
def link(tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    switch(root / "current", shop_run(root, EARLY, "TDBSR", ranker=True).output_dir)
    return root / "current"


@pytest.fixture(scope="module")
def client(link):
    with serving("serve", f"--model_dir={link}") as client:
        yield client


def assert_same(response, expected):
    found = pd.DataFrame(response.json()["items"])
    expected = expected.drop(columns="user_id", errors="ignore")
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-3)


def test_concurrent_requests_get_the_recommenders_lists(client, link):
    recommender, cases = Recommender.load(link), []
    options = [{}, {"topk": 3, "blocked": ["i1", "nowhere"]}, {"at": "2026-03-09T09:00:00Z"}]
    for number, (_, events) in enumerate(list(LOG.groupby("visitor"))[:36]):
        events = events.replace("i7", "unheard of")
        events = pd.concat([events, events[-1:]])[::-1] if number % 2 else events.drop(columns="at")
        columns = {"item_id": events["sku"], "behavior": events["event"]}
        if number % 2:
            columns["timestamp"] = events["at"].map(lambda at: int(at.timestamp()))
        body = {"history": pd.DataFrame(columns).to_dict("records")} | options[number % 3]
        cases.append((body, recommender.recommend(events, **options[number % 3])))
    cases.append(({"history": []}, recommender.recommend([[]])))
    cases.insert(5, ({"history": [CLICK | {"behavior": "wish"}]}, None))
    with ThreadPoolExecutor(16) as pool:
        responses = pool.map(lambda case: client.post("/recommend", json=case[0]), cases)
    for response, (_, expected) in zip(responses, cases, strict=True):
        assert response.status_code == (422 if expected is None else 200)
        if expected is not None:
            assert_same(response, expected)


def test_each_request_of_a_batch_keeps_its_own_options(link):
    recommender, bought = Recommender.load(link), CLICK | {"behavior": "buy"}
    batcher = Batcher(lambda: recommender)
    options = [{"exclude_seen": False}, {"exclude_seen": True}]
    options += [{"exclude_seen": False, "allowed": ["i2"]}]

    async def together():
        requests = (RecommendRequest(history=[bought], topk=100, **each) for each in options)
        return await asyncio.gather(*map(batcher.recommend, requests))

    lists = [[row["item_id"] for row in rows] for rows in asyncio.run(together())]
    assert ["i21" in each for each in lists] == [True, False, False]


def test_similar_items_health_and_the_openapi_page(client, link):
    expected = Recommender.load(link).similar_items(["i21"], 4, blocked=["i22"])
    assert_same(client.get("/similar/i21?topk=4&blocked=i22"), expected)
    assert client.get("/similar/no/such item").json()["detail"][0]["loc"] == ["item_id"]
    assert client.get("/similar/nothing").status_code == client.get("/similar/").status_code == 404
    assert client.get("/similar/i21?topk=0").status_code == 422
    assert client.get("/health").json()["model"] == "TDBSR"
    assert "/recommend" in client.get("/openapi.json").json()["paths"]
    assert client.get("/docs").status_code == 200


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "history"),
        ({"history": [CLICK] * (limits.REQUEST_EVENTS + 1)}, "history"),
        ({"history": [CLICK | {"item_id": " "}]}, "item_id"),
        ({"history": [CLICK | {"item_id": 1e30}]}, "item_id"),
        ({"history": [{"item_id": "i1"}]}, "behavior"),
        ({"history": [CLICK, {"item_id": "i1"}]}, "behavior"),
        ({"history": [CLICK | {"timestamp": "yesterday"}]}, "timestamp"),
        ({"history": [], "topk": limits.TOPK + 1}, "topk"),
        ({"history": [], "top_k": 3}, "top_k"),
        ({"history": [], "at": 17}, "at"),
        ({"history": [], "allowed": ["nowhere"]}, "allowed"),
        ({"history": [], "blocked": "i1"}, "blocked"),
    ],
)
def test_a_bad_request_is_told_which_field(client, body, field):
    response = client.post("/recommend", json=body)
    assert (response.status_code, response.json()["detail"][0]["loc"][-1]) == (422, field)


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (b"{", 422),
        (b'{"history": [], "topk": NaN}', 422),
        (b'{"history": [{"item_id": "\\ud83d", "behavior": "buy"}]}', 422),
        ('{"history": [{"item_id": "café"}]}'.encode("cp1252"), 422),
        (b" " * (limits.REQUEST_BYTES + 1), 413),
    ],
    ids=["cut short", "NaN", "half an emoji", "not UTF-8", "too large"],
)
def test_a_bad_body_is_refused(client, content, status):
    headers = {"content-type": "application/json"}
    assert client.post("/recommend", content=content, headers=headers).status_code == status


def test_a_body_sent_as_a_form_is_told_of_the_header(client):
    headers = {"content-type": "application/x-www-form-urlencoded"}  # curl's default
    response = client.post("/recommend", content=b'{"history": []}', headers=headers)
    assert "Content-Type: application/json" in response.json()["detail"][0]["msg"]


def test_a_port_in_use_is_named(client, link, capsys):
    assert main(["serve", f"--model_dir={link}", f"--port={client.base_url.port}"]) == 2
    assert f"cannot listen on 127.0.0.1:{client.base_url.port}" in capsys.readouterr().err


def test_a_new_model_is_taken_up_without_a_failed_request(client, link):
    first, body = link.resolve(), {"history": [CLICK]}
    update(link, LOG.replace("i23", "i83"), "new", items=shop_items([83]))
    Path("broken").mkdir()
    Path("broken/model.safetensors").write_text("cut short")
    statuses, calling = [], [True]

    def call():
        while calling:
            statuses.append(client.post("/recommend", json=body).status_code)

    with ThreadPoolExecutor(3) as pool:
        callers = [pool.submit(call) for _ in range(3)]
        try:
            switch(link, Path("broken").absolute())
            time.sleep(0.8)
            assert client.get("/health").json()["version"] == 1
            switch(link, Path("new").absolute())
            wait_for_version(client, 2)
        finally:
            calling.clear()
    assert [caller.exception() for caller in callers] == [None] * 3
    assert set(statuses) == {200}
    expected = Recommender.load("new").recommend([[("i21", "click")]])
    assert_same(client.post("/recommend", json=body), expected)
    assert client.get("/similar/i83").status_code == 200

    Recommender.load(first).save("new", overwrite=True)
    wait_for_version(client, 3)
    assert client.get("/similar/i83").status_code == 404
    time.sleep(1.2)  # An unchanged model is not loaded again.
    assert client.get("/health").json()["version"] == 3
