import copy

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from recbole_ext.data.batches import FUTURE
from recbole_ext.model.lists import ItemFilter, top_items
from tests.builders import change, gradients, no_filter, untrained


def plain_code_log_probs(model, state):
    """Every item's log-probability, one item and one code at a time. [d] -> [items]"""
    decoder, codes = model.decoder, model.tokenizer.codes
    context = decoder.context(state[None], model.items.codes)
    total = [torch.tensor(-torch.inf)]
    for path in codes[1:]:
        hidden, below, log_prob = context.hidden[0], torch.arange(len(codes)) > 0, 0
        for depth, code in enumerate(path):
            siblings = codes[below, depth].unique()
            counts = torch.stack(
                [
                    (model.tokenizer.counts + 1)[below & (codes[:, depth] == c)].sum()
                    for c in siblings
                ]
            )
            logits = decoder.codes[depth, siblings] @ torch.nn.functional.gelu(hidden)
            logits = logits + decoder.popularity[depth] * counts.log()
            if depth < len(path) - 1:
                logits = logits + context.direct[depth][0, siblings]
                hidden = hidden + decoder.prefix_scale * decoder.prefixes[depth, code]
            log_prob = log_prob + logits.log_softmax(0)[siblings == code][0]
            below = below & (codes[:, depth] == code)
        total.append(log_prob)
    return torch.stack(total)


@torch.no_grad()
def without_repeat_bonus(model):
    for parameter in model.repeats.parameters():
        parameter.zero_()


def states_of(model, histories):
    batch = model.interaction(histories)
    return next(model._step_states(batch))[0]


@torch.no_grad()
def test_a_beam_as_wide_as_the_catalogue_equals_scoring_every_item(data_path):
    model, split = untrained("GCB", "shop", data_path, rerank=False, beams=60)
    histories = split.test.histories[:3]
    states = states_of(model, histories)
    without_repeat_bonus(model)
    plain = torch.stack([plain_code_log_probs(model, state) for state in states])
    found = model.rank(histories, 60, no_filter())
    assert_close(plain.exp().sum(dim=1), torch.ones(3))
    assert_close(found.scores[:, 0], plain.sort(descending=True).values[:, :60])
    assert_close(plain.gather(1, found.items[:, 0]), found.scores[:, 0])
    context = model.decoder.context(states, model.items.codes)
    items = torch.tensor([1, 30, 60])
    assert_close(
        model.decoder.log_likelihood(context, items, model.tokenizer),
        plain[range(3), items],
    )


def test_one_pass_gives_the_loss_of_prefix_by_prefix(data_path):
    """The reference scores each prefix alone, with the code that ranks."""
    model, split = untrained(
        "GCB",
        "shop",
        data_path,
        target_len=2,
        code_score_weight=0,
    )
    generation = copy.deepcopy(model)
    change(generation, rerank=False)
    without_repeat_bonus(generation)
    batches = model.batches(split.train)
    batch = batches.rows(np.arange(4))
    losses = []
    for row, position, step in batch[FUTURE].nonzero().tolist():
        history = split.train[row : row + 1]
        prefix = model.interaction(history.until(history.starts + position + 1))
        target = batch[FUTURE][row, position, step]
        reranked, generated = (
            list(m.step_scores(prefix))[step][0, target] for m in (model, generation)
        )
        losses.append(-reranked - model.settings.code_loss_weight * generated)
    assert len(losses) > 40
    assert_close(model.calculate_loss(batch), torch.stack(losses).mean())


@torch.no_grad()
@pytest.mark.parametrize("rerank", [True, False])
def test_filters_inside_a_wide_search_equal_masking_all_scores(data_path, rerank):
    model, split = untrained("GCB", "shop", data_path, rerank=rerank, beams=60)
    histories = split.test.histories
    wanted = ItemFilter.of(histories, True, torch.rand(61) < 0.5)
    expected = top_items(wanted.apply(model.full_sort_predict(model.interaction(histories))), 10)
    assert torch.equal(model.rank(histories, 10, wanted).items[:, 0], expected.items)


@torch.no_grad()
def test_a_narrow_beam_is_never_spent_on_barred_items(data_path):
    model, split = untrained("GCB", "shop", data_path, beams=1)
    histories, allowed = split.test.histories, torch.arange(61) % 7 == 1
    wanted = ItemFilter.of(histories, True, allowed)
    open_items = wanted.apply(torch.zeros(len(histories), 61)).isfinite()
    found = model.rank(histories, 6, wanted).items[:, 0]
    assert torch.equal((found > 0).sum(dim=1), open_items.sum(dim=1).clamp(max=6))
    assert open_items.gather(1, found)[found > 0].all()


def test_a_sampled_step_touches_only_some_items(data_path):
    model, split = untrained("GCB", "shop", data_path, negatives=5)
    loss = model.calculate_loss(model.batches(split.train).rows(np.arange(1)))
    touched = gradients(model, loss)["items.ids.weight"].any(dim=1).sum()
    assert 5 < touched < 20
