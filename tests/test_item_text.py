import json
import unicodedata
from pathlib import Path

import pandas as pd
import pytest
import torch
import torch.nn.functional as F
import transformers
from safetensors.torch import save_file
from torch.testing import assert_close

from recbole_ext import InputError
from recbole_ext.data.atomic import Frame
from recbole_ext.items import encoder
from recbole_ext.items.text import TextReading
from recbole_ext.runs import migrations
from recbole_ext.system.tensors import tensor_json
from tests.builders import events_of, untrained, write_dataset

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "query", ":", ".", "red", "blue", "pan"]
TOKENIZER = transformers.BertTokenizer({word: n for n, word in enumerate(WORDS)})


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    monkeypatch.setattr(encoder, "has_fast_bfloat16", lambda device: False)


def save_encoder(folder="encoder", model=None):
    """Returns a function from a text to its token states."""
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.BertConfig(vocab_size=len(WORDS), intermediate_size=8, **sizes)
    model = (model or transformers.BertModel(config)).eval().requires_grad_(False)
    TOKENIZER.save_pretrained(folder)
    model.save_pretrained(folder)
    return lambda text: model(TOKENIZER(text, return_tensors="pt").input_ids).last_hidden_state[0]


def write(name, value):
    Path("encoder", name).parent.mkdir(exist_ok=True)
    Path("encoder", name).write_text(json.dumps(value))


def write_modules(*kinds):
    paths = {"Transformer": ""}
    modules = [
        {"type": f"sentence_transformers.models.{k}", "path": paths.get(k, k)} for k in kinds
    ]
    write("modules.json", modules)


def encode(name="encoder", reading=None, **columns):
    reading = reading or TextReading(columns=list(columns))
    return encoder.encode_text(pd.DataFrame(columns), name, reading, torch.device("cpu"), False)


def unit(vector):
    return F.normalize(vector, dim=0)


def fit_on(titles, **settings):
    titles = {f"i{n}": title for n, title in enumerate(titles)}
    write_dataset("dataset", "d", events_of([[0, 1, 2, 3, 0, 1]] * 3), titles)
    return untrained("GCB", "d", "dataset", **settings)[0].item_vectors


def test_a_plain_encoder_is_mean_pooled_and_cached(monkeypatch):
    states = save_encoder()
    found = encode(brand=["red", ""], title=["blue pan", ""])
    assert_close(found[0], unit(states("red. blue pan").mean(dim=0)))
    assert not found[1].any()
    monkeypatch.setattr(encoder, "Encoder", None)
    assert torch.equal(encode(brand=["red", ""], title=["blue pan", ""]), found)


def test_a_long_column_weighs_as_much_as_the_short_ones():
    states, long = save_encoder(), "pan " * 900
    found = encode(brand=["pan"] * 2, description=[long] * 2, title=["red", "blue"])
    description = unit(states("pan " * 510).mean(dim=0))
    for vector, title in zip(found, ["red", "blue"], strict=True):
        assert_close(vector, unit(description + unit(states(f"pan. {title}").mean(dim=0))))


@pytest.mark.parametrize(
    ("config", "pool"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda s: s[0]),
        ({"pooling_mode": "lasttoken"}, lambda s: s[-1]),
        ({"pooling_mode": "mean", "include_prompt": False}, lambda s: s[2:].mean(dim=0)),
    ],
)
def test_an_encoders_own_files_are_followed(config, pool):
    states, weight = save_encoder(), torch.randn(3, 8)
    write_modules("Transformer", "Pooling", "Dense", "Normalize")
    write("Pooling/config.json", config)
    write("Dense/config.json", {"in_features": 8, "out_features": 3})
    save_file({"linear.weight": weight}, "encoder/Dense/model.safetensors")
    write("sentence_bert_config.json", {"max_seq_length": 5})
    write("config_sentence_transformers.json", {"prompts": {"query": "pan ", "document": "blue "}})
    expected = unit((weight @ pool(states("blue red pan"))).tanh())
    assert_close(encode(title=["red pan red red"])[0], expected)


def test_e5_gets_its_prefix():
    states = save_encoder("e5-small-v2")
    assert_close(encode("e5-small-v2", title=["red"])[0], unit(states("query: red").mean(dim=0)))


def test_a_saved_t5_encoder_loads():
    config = transformers.T5Config(vocab_size=len(WORDS), d_model=8, d_ff=8, num_layers=1)
    states = save_encoder(model=transformers.T5EncoderModel(config))
    assert_close(encode(title=["red"])[0], unit(states("red").mean(dim=0)))


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("config.json", {"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}),
        ("modules.json", [{"type": "mine.Transformer", "path": ""}]),
    ],
)
def test_custom_code_is_refused_without_a_question(file, content, monkeypatch):
    save_encoder()
    write(file, content)
    Path("encoder/mine.py").write_text("open('ran', 'w').close()")
    monkeypatch.setattr("builtins.input", lambda prompt: pytest.fail("asked"))
    with pytest.raises(InputError, match=r"custom code.*--text_encoder=null"):
        encode(title=["red"])
    assert not Path("ran").exists()


def test_pickled_weights_are_refused():
    save_encoder()
    Path("encoder/model.safetensors").rename("encoder/pytorch_model.bin")
    with pytest.raises(InputError, match="safetensors"):
        encode(title=["red"])


def test_format_1_models_read_text_as_they_were_trained():
    tensors = migrations.read_model(
        Path(__file__).parent / "saved_models/format-1/gcb/model.safetensors"
    ).tensors
    reading = TextReading(**tensor_json(tensors["model/item_vectors.text_reading"]))
    assert reading.words("किताब") == ["क", "त", "ब"]
    states = save_encoder("e5-small")
    found = encode("e5-small", reading, description=["pan " * 100], title=["red"])
    assert_close(found[0], unit(states("pan " * 62).mean(dim=0)))


@pytest.mark.parametrize("title", ["लाल किताब", "சிவப்பு புத்தகம்", "crème brûlée", "áo đẹp"])
def test_words_stay_whole(title):
    words = TextReading(columns=[]).words(unicodedata.normalize("NFD", title))
    assert words == unicodedata.normalize("NFC", title).split()


@pytest.mark.parametrize(
    "titles", [["no title"] * 4, ["x", "x", "", "x"], ["a 1", "a 2", "A", "a"]]
)
def test_text_that_tells_no_items_apart_counts_as_none(titles):
    assert fit_on(titles).source == "cooccurrence"
    with pytest.raises(InputError, match="tells items apart"):
        fit_on(titles, item_vectors="text")


def test_an_encoder_reads_titles_that_share_no_word():
    save_encoder()
    vectors = fit_on(["red", "blue", "pan", "query"], text_encoder="encoder")
    assert vectors.source == "text"
    assert len(vectors.values[1:].unique(dim=0)) == 4


def test_new_items_may_be_keyed_by_item_key():
    vectors = fit_on(["red pan", "red cup", "blue pan", "blue cup"])
    vectors.settings = vectors.settings.replace(item_key="sku")
    for key in ("sku", "item_id"):
        ids, found = vectors.describe(Frame(pd.DataFrame({key: ["n"], "title": ["red pan"]}), "t"))
        assert ids.tolist() == ["n"]
        assert_close(found[0], vectors.values[1])


@pytest.mark.parametrize("source", ["cooccurrence", "random"])
def test_an_item_file_that_is_not_needed_is_not_read(source):
    write_dataset("dataset", "d", events_of([[0, 1, 2, 3, 0, 1]] * 3))
    Path("dataset/d/d.item").write_bytes(b"\xff not a table")
    assert untrained("GCB", "d", "dataset", item_vectors=source)[0].item_vectors.source == source
