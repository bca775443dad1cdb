import numpy as np
import pytest
import torch
from torch.testing import assert_close

from recbole_ext import InputError
from recbole_ext.data.batches import FUTURE
from recbole_ext.model.gcb.t5 import END
from tests.builders import TINY_T5, change, first_batch, gradients, no_filter, untrained


@pytest.fixture
def built(data_path):
    return untrained("GCB", "shop", data_path, target_len=2, **TINY_T5)


@pytest.mark.parametrize("training", [False, True])
def test_loss_logits_and_gradients_equal_transformers(data_path, training):
    model, split = untrained(
        "GCB", "shop", data_path, target_len=2, hidden_dropout_prob=0, **TINY_T5
    )
    batch = first_batch(model.train(training), split)
    inputs = model.tokens(batch["item_id_list"])
    labels = model.labels(batch[FUTURE])
    assert labels.shape[1] == 9
    assert set(labels[:, -1].tolist()) == {END, -100}
    plain = model.lean.t5(input_ids=inputs, attention_mask=inputs > 0, labels=labels)
    logits = model.logits(batch["item_id_list"], batch["item_length"], labels)
    assert_close(logits, plain.logits, atol=1e-4, rtol=1e-4)
    loss = model.calculate_loss(batch)
    assert_close(loss, plain.loss)
    assert_close(gradients(model, loss), gradients(model, plain.loss), atol=1e-4, rtol=1e-3)


@torch.no_grad()
@pytest.mark.parametrize("constrained", [False, True])
def test_beams_equal_generates(built, constrained):
    model, split = built
    change(model, constrained=constrained)
    batch = model.interaction(split.test.histories[:4])
    inputs = model.tokens(batch["item_id_list"])
    ids = model.tokens(torch.arange(1, 61)[:, None]).tolist()

    def allowed(_, so_far):
        done = (len(so_far) - 1) % 4
        return sorted(
            {row[done] for row in ids if row[:done] == so_far.tolist()[len(so_far) - done :]}
        )

    plain = model.lean.t5.generate(
        inputs,
        attention_mask=inputs > 0,
        prefix_allowed_tokens_fn=allowed if constrained else None,
        **{"num_beams": 7, "num_return_sequences": 7, "min_new_tokens": 8, "max_new_tokens": 8},
        **{"length_penalty": 0.0, "return_dict_in_generate": True, "output_scores": True},
    )
    _, tokens, scores = model.beams(
        batch["item_id_list"], batch["item_length"], 7, no_filter(), False
    )
    assert torch.equal(tokens.flatten(0, 1), plain.sequences[:, 1:])
    assert_close(scores.flatten(), plain.sequences_scores, atol=1e-4, rtol=1e-4)


def test_only_real_ids_spell_items(built):
    tokenizer = built[0].tokenizer
    assert tokenizer.trie.find(tokenizer.codes[1:]).tolist() == list(range(1, 61))
    for level in range(4):
        for wrong in (-1, 200):
            assert not tokenizer.trie.find(
                tokenizer.codes[1:].index_fill(1, torch.tensor(level), wrong)
            ).any()


def test_free_decoding_learns_to_spell_items(trained):
    result = trained("GCB", **TINY_T5 | {"epochs": 15, "learning_rate": 0.01, "beams": 20})
    # Seeds give .33 to .53, and ten real items at random .17.
    assert result.test["all"]["mhr@10"] > 0.25


def test_one_example_for_each_user(data_path):
    model, split = untrained(
        "GCB", "shop", data_path, target_len=2, train_examples="last", **TINY_T5
    )
    batches = model.batches(split.train)
    future = batches.rows(batches.examples)[FUTURE].numpy()
    assert np.array_equal(future, split.train.items[split.train.ends[:, None] + [-2, -1]])


@pytest.mark.parametrize("settings", [TINY_T5 | {"rerank": False}, {"head_size": 8}])
def test_a_setting_of_the_other_generator_is_refused(data_path, settings):
    with pytest.raises(InputError, match="GCB has no setting"):
        untrained("GCB", "shop", data_path, **settings)
