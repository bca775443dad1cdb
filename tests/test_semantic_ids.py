import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from torch.testing import assert_close

from recbole_ext import InputError, run
from recbole_ext.items import text
from recbole_ext.items.cooccurrence import neighbor_counts, smooth
from recbole_ext.items.quantizers import RQVAE, ResidualKMeans, residual_kmeans
from recbole_ext.items.text import TextReading, Tfidf
from recbole_ext.items.tokenizer import with_collision_code
from recbole_ext.items.trie import CodeTrie
from recbole_ext.items.vectors import _whitener
from tests.builders import QUICK, events_of, histories_of, load, untrained, write_dataset


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3)), min_size=1, max_size=30))
def test_walking_the_trie_spells_every_id_once(rows):
    codes = torch.nn.functional.pad(with_collision_code(torch.tensor(rows)), (0, 0, 1, 0))
    trie, nodes, paths = CodeTrie(codes), torch.zeros(1).long(), torch.zeros(1, 0).long()
    for depth, level in enumerate(trie.levels):
        parents, nodes, _ = trie.expand(depth, nodes)
        paths = torch.cat([paths[parents], level.paths[nodes, depth:]], dim=1)
    assert sorted(trie.items[nodes].tolist()) == list(range(1, len(codes)))
    assert torch.equal(paths, codes[trie.items[nodes]])


@pytest.mark.parametrize("make", [ResidualKMeans, lambda: RQVAE(8, steps=200)])
def test_first_codes_follow_clusters_and_no_codebook_collapses(make):
    groups = torch.arange(800) % 8
    points, quantizer = torch.eye(8)[groups] + 0.05 * torch.randn(800, 8), make()
    quantizer.fit(points, levels=3, size=24, seed=0)
    codes = quantizer(points)
    assert min(len(level.unique()) for level in codes.T) >= 22
    agreeing = sum(groups[codes[:, 0] == code].bincount().max() for code in codes[:, 0].unique())
    assert agreeing > 780


@pytest.mark.parametrize("quantizer", ["kmeans", "rqvae"])
@pytest.mark.parametrize("source", ["text", "cooccurrence", "random"])
def test_every_source_gives_each_item_an_id_of_its_own(data_path, source, quantizer):
    model, _ = untrained(
        "GCB", "shop", data_path, item_vectors=source, quantizer=quantizer, rqvae_steps=20
    )
    assert len(model.tokenizer.codes[1:].unique(dim=0)) == 60
    groups = torch.tensor(
        [int(item[1:]) // 10 for item in load("shop", data_path=data_path).items.ids]
    )
    cosines = model.item_vectors.values[1:] @ model.item_vectors.values[1:].T
    together = cosines[(groups[:, None] == groups) & ~torch.eye(60).bool()].mean()
    assert (together > 0.15) == (source != "random")


def vector_file(rows):
    Path("v.item").write_text(
        "item_id:token\tv:float_seq\n" + "".join(f"{i}\t{v}\n" for i, v in rows)
    )
    return {"item_vector_file": "v.item"}


def test_identical_vectors_give_distinct_ids_and_no_free_hits():
    write_dataset("dataset", "d", events_of(np.random.default_rng(0).integers(300, size=(600, 6))))
    same = vector_file((f"i{n}", "1 2") for n in range(300))
    settings = same | {"neighbor_weight": 0, "codebook_size": 2, "code_levels": 1}
    result = run("GCB", "d", config_dict=QUICK["GCB"] | settings)
    lines = (result.output_dir / "semantic_ids.tsv").read_text().splitlines()[1:]
    assert len({line.split("\t")[1] for line in lines}) == 300
    assert result.test["all"]["mhr@10"] < 0.06


def test_a_files_vectors_go_to_the_right_items(data_path):
    settings = vector_file((f"i{n}", "1 0" if n < 30 else "0 1") for n in reversed(range(70)))
    model, _ = untrained("GCB", "shop", data_path, **settings)
    low = [int(item[1:]) < 30 for item in load("shop", data_path=data_path).items.ids]
    signs = (model.item_vectors.values[1:, 0] > 0).tolist()
    assert signs in (low, [not flag for flag in low])


@pytest.mark.parametrize(
    ("vector", "message"), [("1 nan", "line 3.*item i2.*nan"), ("1", "item i2 has 1 values")]
)
def test_a_bad_vector_names_its_item(data_path, vector, message):
    with pytest.raises(InputError, match=message):
        untrained("GCB", "shop", data_path, **vector_file([("i1", "1 2"), ("i2", vector)]))


def test_a_tiny_catalogue_with_gaps_in_its_text_trains():
    titles = {"i0": "红色口红", "i1": "红色指甲油", "i2": ""}
    write_dataset("dataset", "d", events_of([[0, 1, 2, 3, 0, 1]] * 3), titles)
    assert run("GCB", "d", config_dict=QUICK["GCB"]).test["all"]["mhr@5"] == 1


def test_tfidf_weighs_words_as_scikit_learn_does():
    titles = ["red pan", "red pan lid", "red cup", "red cup lid", "red mug", "red mug pan"]
    reading = text.TextReading.of(table := pd.DataFrame({"title": titles}))
    (tfidf := text.Tfidf()).fit(table, reading, size=8, seed=0)
    ours, plain = (
        tfidf(table, reading),
        TfidfVectorizer(smooth_idf=False).fit_transform(titles).toarray(),
    )
    assert_close(ours @ ours.T, torch.tensor(plain @ plain.T).float())


@pytest.mark.parametrize(("power", "ratio"), [(0, 9), (0.5, 3), (1, 1)])
def test_whitening_levels_the_principal_components(power, ratio):
    points = torch.tensor([[9.0, 0], [-9, 0], [0, 1], [0, -1]])
    first, second = (points @ _whitener(points, 2, power)).std(dim=0)
    assert first / second == pytest.approx(ratio)


def test_smoothing_moves_an_item_towards_its_neighbors():
    vectors = torch.eye(4)
    smoothed = smooth(vectors, neighbor_counts(histories_of([[1, 2], [3]]), 4), weight=1)
    assert smoothed[1, 1] > smoothed[1, 2] > smoothed[1, 3] == 0
    assert torch.equal(smoothed[3], vectors[3])


def test_kmeans_needs_no_faiss_and_follows_its_seed_alone(monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    points, state = torch.randn(300, 4), torch.get_rng_state()
    first, again, other = (residual_kmeans(points, 2, 8, seed) for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)


def test_text_axes_from_a_sample_of_the_items_keep_their_likeness(monkeypatch):
    titles = [f"kind{n % 8} sort{n % 8} size{n % 3}" for n in range(400)] + [""] * 4000
    text, cosines = pd.DataFrame({"title": titles}), []
    for most in (10_000, 150):
        monkeypatch.setattr("recbole_ext.items.text._MOST_FITTED_ITEMS", most)
        (tfidf := Tfidf()).fit(text, reading := TextReading.of(text), 10, 0)
        vectors = tfidf(text[:24], reading)
        cosines.append(vectors @ vectors.T)
    torch.testing.assert_close(*cosines, atol=1e-3, rtol=0)
