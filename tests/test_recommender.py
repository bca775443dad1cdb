import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from recbole_ext import InputError, Recommender, limits
from recbole_ext.cli import main
from recbole_ext.data.vocabulary import Vocabulary
from recbole_ext.serving import tables
from recbole_ext.system import storage


@pytest.fixture
def gcb(trained):
    return Recommender.load(trained("GCB", epochs=8, MAX_ITEM_LIST_LENGTH=5).output_dir)


@pytest.fixture
def tdbsr(trained):
    return Recommender.load(trained("TDBSR", "multi").output_dir)


def test_a_moved_folder_recommends_in_the_users_ids(trained):
    shutil.copytree(trained("GCB", target_len=2).output_dir, "else where")
    found = Recommender.load("else where").recommend([["i1", "i2"], ["i33"]], topk=3)
    assert list(found.columns) == ["user_id", "step", "rank", "item_id", "score", "source"]
    expected = [[user, step, rank] for user in (0, 1) for step in (1, 2) for rank in (1, 2, 3)]
    assert found[["user_id", "step", "rank"]].to_numpy().tolist() == expected
    assert found["item_id"].str.fullmatch(r"i\d+").all()


def test_lists_tables_and_files_give_the_same(tdbsr):
    pairs = {"007": [("i1", "click"), ("i2", "buy"), ("i3", "cart")], "NA": [("i40", "click")]}
    rows = [
        ["007", "i3", "cart", 30],
        ["NA", "i40", "click", 5],
        ["007", "i1", "click", 4],
        ["007", "i2", "buy", 20],
    ]
    frame = pd.DataFrame(
        rows, columns=["user_id:token", "item_id:token", "behavior:token", "timestamp:float"]
    )
    frame.to_csv("h.inter", sep="\t", index=False)
    dated = pd.DataFrame(rows, columns=["user_id", "item_id", "behavior", "timestamp"])
    dated["timestamp"] = pd.to_datetime(dated["timestamp"], unit="D")
    expected = tdbsr.recommend(pairs)
    for form in (frame, "h.inter", dated, dated.iloc[[2, 3, 0, 1], :3]):
        pd.testing.assert_frame_equal(tdbsr.recommend(form), expected)


def test_without_a_ranker_unknown_items_are_skipped_and_nothing_left_gets_popular_items(trained):
    gcb = Recommender.load(trained("GCB", ranker=False).output_dir)
    found = gcb.recommend([["i1", "new", "i2"], ["new"], [], ["i1", "i2"]])
    lists = found.groupby("user_id")["item_id"].agg(list)
    popular = Recommender.load(trained("Popularity").output_dir).recommend(
        [["i1"]], exclude_seen=False
    )
    assert lists[0] == lists[3] != lists[1] == lists[2] == popular["item_id"].tolist()
    assert found.groupby("user_id")["source"].first().tolist() == [
        "model",
        "popular",
        "popular",
        "model",
    ]
    assert found.attrs["unknown_items"] == 2
    assert gcb.recommend([]).empty


def test_seen_items_are_out_beyond_the_window_or_may_come_back(gcb):
    found = gcb.recommend([[f"i{n}" for n in range(50)]], exclude_seen=True)
    assert set(found["item_id"]) == {f"i{n}" for n in range(50, 60)}
    assert "i1" in gcb.recommend([["i1", "i2", "i1"]], 60, exclude_seen=False)["item_id"].tolist()


def test_only_purchases_count_as_seen(tdbsr):
    found = tdbsr.recommend([[("i1", "buy"), ("i2", "click")]], topk=60, exclude_seen=True)
    assert set(tdbsr.items) - set(found["item_id"]) == {"i1"}


def test_allowed_and_blocked_items_leave_lists_full(gcb):
    stock = [f"i{n}" for n in range(40, 46)]
    found = gcb.recommend([["i1"], []], topk=5, allowed=[*stock, "new"], blocked=["i40"])
    assert found.groupby("user_id")["item_id"].agg(set).tolist() == [set(stock[1:])] * 2
    assert len(gcb.recommend([["i1"]], topk=10, allowed=stock)) == 6


def test_output_in_parts_equals_output_at_once(gcb, monkeypatch):
    histories = [[f"i{n % 70}"] for n in range(700)]
    whole = gcb.recommend(histories)
    monkeypatch.setattr(tables, "_ROWS_AT_ONCE", 1)
    assert len(list(gcb.lists(gcb.read(histories)))) > 2
    pd.testing.assert_frame_equal(gcb.recommend(histories), whole)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"histories": ["i1", "i2"]}, "a list of histories"),
        ({"histories": [["i1"]]}, "needs each event's behavior .buy, cart, click"),
        ({"histories": [[("i1", "view")]]}, "behavior view is not among"),
        ({"histories": [[("i1", "buy"), "i2"]]}, "either every event"),
        ({"histories": [["i1"] * (limits.HISTORY_EVENTS + 1)]}, "1,000,000"),
        ({"histories": pd.DataFrame({"user": [1]})}, "no column user_id"),
        ({"histories": [], "topk": 0}, "topk must be"),
        ({"histories": [], "topk": limits.TOPK + 1}, "topk must be"),
        ({"histories": [], "allowed": []}, "no item"),
        ({"histories": [], "blocked": "i1"}, "takes a list"),
    ],
)
def test_bad_requests_are_named(tdbsr, arguments, message):
    with pytest.raises(InputError, match=message):
        tdbsr.recommend(**arguments)


def test_only_a_model_of_users_needs_a_known_one(trained):
    fpmc, gru = (Recommender.load(trained(name).output_dir) for name in ("FPMC", "GRU4Rec"))
    assert len(fpmc.recommend({"u1": ["i1"]})) == len(gru.recommend({"stranger": ["i1"]})) == 10
    found = fpmc.recommend({"u1": ["i1"], "stranger": ["i1"], "u2": []}, topk=1)
    assert found["source"].tolist() == ["model", "popular", "popular"]


def test_the_command_writes_what_python_returns(trained, capsys):
    folder = trained("GCB").output_dir
    histories = folder / "test_histories.inter"
    Path("blocked.txt").write_text("\ufeffi1\r\n\r\ni2 \r\n", "utf-8")
    command = [
        "recommend",
        f"--model_dir={folder}",
        f"--histories={histories}",
        "--topk=4",
        "--blocked=blocked.txt",
    ]
    assert main([*command, "--output=out.tsv"]) == main(command) == 0
    assert capsys.readouterr().out == Path("out.tsv").read_text()
    expected = Recommender.load(folder).recommend(histories, 4, blocked=["i1", "i2"])
    pd.testing.assert_frame_equal(pd.read_csv("out.tsv", sep="\t"), expected, check_dtype=False)
    assert main([*command, f"--output={histories}"]) == 2


def test_added_items_are_read_recommended_and_saved_and_no_id_moves(gcb):
    before = gcb._saved.stages.model.tokenizer.codes.clone()
    twins = [f"twin{n}" for n in range(5)]
    gcb.add_items(
        pd.DataFrame(
            {"item_id": ["new", *twins], "title": ["group2 thing1 size0", *["group5 thing3"] * 5]}
        )
    )
    codes = gcb._saved.stages.model.tokenizer.codes
    assert torch.equal(codes[: len(before)], before)
    assert len(codes[1:].unique(dim=0)) == 66
    gcb.save("grown")
    with pytest.raises(InputError, match="overwrite=True"):
        gcb.save("grown")
    found = Recommender.load("grown").recommend([["i21", "i22", "i23"], ["new"]], topk=12)
    assert "new" in found["item_id"][:12].tolist()
    assert found["item_id"][12:17].str.fullmatch(r"i2\d|new").all()


def test_add_items_skips_the_items_that_it_knows(trained):
    recommender = Recommender.load(trained("GCB").output_dir)
    known = recommender.items
    table = pd.DataFrame({"item_id": ["i1", "a", "i1"], "title": [None, "group1", "group5"]})
    for _ in range(2):
        recommender.add_items(table)
        assert recommender.items == [*known, "a"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"item_id": ["a", "a"], "title": ["group1"] * 2}, "lists item a twice"),
        ({"item_id": ["a"], "title": [None]}, "nothing known about item a"),
        ({"item_id": ["a"], "name": ["group1"]}, "no column title"),
    ],
)
def test_bad_new_items_change_nothing(gcb, columns, message):
    with pytest.raises(InputError, match=message):
        gcb.add_items(pd.DataFrame(columns))
    assert len(gcb.items) == 60


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:], lambda b: b""]
)
def test_a_damaged_model_is_refused(trained, damage):
    Path("model.safetensors").write_bytes(
        damage((trained("GCB").output_dir / "model.safetensors").read_bytes())
    )
    with pytest.raises(InputError, match="damaged"):
        Recommender.load(".")


def test_a_newer_format_is_refused(gcb, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", storage.FORMAT_VERSION + 1)
        gcb.save("newer")
    with pytest.raises(InputError, match="upgrade"):
        Recommender.load("newer")


SAVED = Path(__file__).parent / "saved_models"


@pytest.mark.parametrize(
    "folder", sorted(SAVED.glob("*/*/")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_models_saved_by_earlier_releases_recommend_as_they_did(folder):
    expected = pd.read_csv(folder / "expected.tsv", sep="\t")
    found = Recommender.load(folder).recommend(SAVED / "histories.inter", topk=3)
    assert found["item_id"].tolist() == expected["item_id"].tolist()
    np.testing.assert_allclose(found["score"], expected["score"], atol=1e-3)


@pytest.mark.parametrize(
    ("model", "changes"), [("GCB", {}), ("TDBSR", {"embedding_size": 64, "ranker": True})]
)
def test_similar_items_share_words_or_use_and_follow_the_filters(trained, model, changes):
    recommender = Recommender.load(trained(model, **changes).output_dir)
    found = recommender.similar_items(["i21", "nowhere", "i45"], topk=3)
    assert list(found) == ["item_id", "rank", "similar_id", "score"]
    assert found["rank"].tolist() == [1, 2, 3] * 2
    assert found.attrs["unknown_items"] == 1
    group, thing = (found["item_id"].str[n] == found["similar_id"].str[n] for n in (1, -1))
    assert (group | thing).all()
    assert (found["item_id"] != found["similar_id"]).all()
    few = recommender.similar_items(["i21"], allowed=["i21", "i22", "i3", "i4"], blocked=["i4"])
    assert few["similar_id"].tolist() == ["i22", "i3"]
    assert recommender.similar_items([]).empty


def test_similar_items_know_added_items_and_need_vectors(gcb, trained):
    gcb.similar_items(["i21"])
    gcb.add_items(pd.DataFrame({"item_id": ["twin"], "title": ["group2 thing1 size0"]}))
    assert gcb.similar_items(["twin"], topk=1)["similar_id"].tolist() == ["i21"]
    with pytest.raises(InputError, match="no item vectors"):
        Recommender.load(trained("Popularity").output_dir).similar_items(["i21"])


def test_a_model_whose_ids_are_spelled_as_floats_still_matches_them(gcb):
    ids = Vocabulary([f"{item[1:]}.0" for item in gcb.items])
    floats = Recommender(replace(gcb.saved, catalogue=replace(gcb.saved.catalogue, items=ids)))
    expected = gcb.recommend([["i21", "i22"]], blocked=["i23"])["item_id"].str[1:] + ".0"
    found = floats.recommend([["21.0", "22.0"]], blocked=["23.0"])
    assert found["item_id"].tolist() == expected.tolist()
    assert len(floats.similar_items(["21.0"])) == 10


def test_a_model_opens_by_its_file_too(trained):
    folder = trained("Popularity").output_dir
    assert Recommender.load(folder / "model.safetensors").items == Recommender.load(folder).items


def test_a_run_named_by_its_model_file_is_still_safe_from_the_output(trained, capsys):
    folder = trained("Popularity").output_dir
    before, histories = (folder / "result.json").read_bytes(), folder / "test_histories.inter"
    flags = [f"--model_dir={folder / 'model.safetensors'}", f"--histories={histories}"]
    assert main(["recommend", *flags, f"--output={folder / 'result.json'}"]) == 2
    assert "would replace" in capsys.readouterr().err
    assert (folder / "result.json").read_bytes() == before
