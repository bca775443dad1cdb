"""Each shared fast path against a plain one."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from recbole_ext.model.layers import softmax
from recbole_ext.model.layers.dropout import Dropout
from recbole_ext.model.layers.gelu import gelu
from recbole_ext.model.layers.linear import linear, padded_size
from recbole_ext.model.layers.matmul import chosen_dot_products, dot_products
from recbole_ext.model.layers.negatives import draw_candidates
from recbole_ext.model.layers.packing import pack
from recbole_ext.model.lists import top_items
from recbole_ext.system.hardware import repeatable


def test_the_chunked_softmax_has_the_plain_loss_and_gradients(monkeypatch):
    monkeypatch.setattr(softmax, "_LOGITS_AT_ONCE", 1)
    inputs = [
        torch.randn(shape, requires_grad=True) for shape in ((150, 8), (30, 8), (30,), (150, 4))
    ]
    queries, table, bias, values = inputs
    targets, columns = torch.randint(30, (150,)), torch.randint(30, (150, 4))
    fast = softmax.softmax_loss(queries, table, targets, bias, softmax.Bonus(columns, values))
    logits = (queries @ table.T + bias).scatter_add(1, columns, values)
    plain = F.cross_entropy(logits, targets, reduction="sum")
    assert_close(fast, plain)
    assert_close(torch.autograd.grad(fast / 3, inputs), torch.autograd.grad(plain / 3, inputs))


def test_a_corrected_sample_estimates_the_whole_softmax():
    counts, logits = (3000 / torch.arange(1.0, 3001)).round(), torch.randn(3000)
    counts[0], logits = 0, logits + counts.log()
    totals = []
    for _ in range(100):
        sample = draw_candidates(torch.multinomial(counts, 300, True), counts / counts.sum(), 200)
        totals.append((logits[sample.items] + sample.bias()).exp().sum())
    assert len(sample.items) < 600
    assert torch.stack(totals).mean().item() == pytest.approx(
        logits[1:].exp().sum().item(), rel=0.03
    )


def test_a_rows_own_history_counts_once_and_without_correction():
    shares, history = torch.full((3000,), 1 / 3000), torch.tensor([[7, 9, 7, 0], [5, 0, 0, 0]])
    sample = draw_candidates(history[history > 0], shares, 200)
    places = sample.places(history)
    bias = sample.bias().repeat(2, 1).scatter_add(1, places, sample.certain(places))
    assert_close(bias.gather(1, places)[history > 0], torch.zeros(4))
    assert bias[0, places[1, 0]] > 1


scores = st.sampled_from([-torch.inf, -2.5, -1.0, -0.0, 0.0, 1e-30, 1.0, 7.0])


@given(st.lists(scores, min_size=1, max_size=40), st.integers(1, 12))
def test_ties_are_ordered_by_item_number(row, topk):
    expected = sorted(
        (i for i, score in enumerate(row) if score > -torch.inf), key=lambda i: -row[i]
    )
    assert top_items(torch.tensor([row]), topk).items[0].tolist() == [*expected, *[0] * topk][:topk]


@given(st.lists(st.integers(1, 12), min_size=1, max_size=30))
def test_packing_keeps_each_sequence_whole_and_apart(lengths):
    packing = pack(torch.tensor(lengths))
    values = torch.arange(1, len(lengths) * 12 + 1).view(-1, 12)
    packed, visible = packing.take(values), (packing.mask(causal=True) == 0).flatten(0, 2)
    for row, (length, last) in enumerate(zip(lengths, packing.last, strict=True)):
        assert (
            packed[last // packed.shape[1]][visible[last]].tolist() == values[row, :length].tolist()
        )
    assert packed.count_nonzero() == sum(lengths)


def test_dropout_keeps_the_mean_and_follows_the_seed():
    dropout, ones = Dropout(0.3), torch.ones(100_001)
    first, second = dropout(ones), dropout(ones)
    assert (first == 0).float().mean().item() == pytest.approx(0.3, abs=0.01)
    assert first.mean().item() == pytest.approx(1, abs=0.01)
    torch.manual_seed(0)
    assert torch.equal(dropout(ones), first)
    assert not torch.equal(first, second)
    assert torch.equal(dropout.eval()(ones), ones)


@torch.no_grad()
def test_dot_products_are_a_matrix_product():
    queries, table = torch.randn(640, 16), torch.randn(5000, 16)
    assert_close(dot_products(queries, table), queries @ table.T)


def test_a_gpus_deterministic_mode_ends_with_its_step(monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    with repeatable(torch.device("cuda")):
        assert torch.are_deterministic_algorithms_enabled()
        assert not torch.utils.deterministic.fill_uninitialized_memory
    assert not torch.are_deterministic_algorithms_enabled()
    assert torch.utils.deterministic.fill_uninitialized_memory


def test_gelu_has_the_plain_values_and_gradients():
    values = torch.randn(5, 7, 3, requires_grad=True)
    fast, plain = gelu(values), F.gelu(values)
    assert fast.is_contiguous()
    assert_close(fast, plain)
    assert_close(*(torch.autograd.grad(each.square().sum(), values) for each in (fast, plain)))


@pytest.mark.parametrize("most", [6, 256], ids=["sparse", "dense"])
def test_chosen_dot_products_are_those_of_the_whole_product(most):
    queries, table, counts = (
        torch.randn(600, 128),
        torch.randn(256, 128),
        torch.randint(most, (600,)),
    )
    columns = torch.randint(256, (int(counts.sum()),))
    with torch.no_grad():
        fast = chosen_dot_products(queries, table, counts, columns)
    plain = (queries @ table.T)[torch.repeat_interleave(counts), columns]
    assert_close(fast, plain, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("rows", [(0,), (1,), (64,), (7, 11), (1100,)])
def test_a_padded_linear_map_has_the_plain_values_and_gradients(rows):
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((*rows, 8), (5, 8), (5,))]
    with torch.autocast("cpu", torch.bfloat16):
        fast, plain = linear(*inputs), F.linear(*inputs)
    assert_close(fast, plain)
    fast, plain = (torch.autograd.grad(each.float().sum(), inputs) for each in (fast, plain))
    assert_close(fast, plain, rtol=0.02, atol=0.02)


def test_rows_are_padded_to_few_sizes_and_only_in_bfloat16():
    like, counts = torch.zeros(1), range(1024, 2048)
    assert [padded_size(count, like) for count in counts] == list(counts)
    sizes = [padded_size(count, like.bfloat16()) for count in counts]
    assert len(set(sizes)) == 9
    assert all(count <= size <= 1.125 * count for count, size in zip(counts, sizes, strict=True))


def test_the_softmax_gives_no_chance_to_its_padding():
    inputs = [(torch.randn(shape) / 3).requires_grad_() for shape in ((5, 8), (3, 8), (3,))]
    queries, table, bias = inputs
    targets = torch.tensor([0, 2, 1, 1, 0])
    with torch.autocast("cpu", torch.bfloat16):
        fast = softmax.softmax_loss(queries, table, targets, bias)
    plain = F.cross_entropy(queries @ table.T + bias, targets, reduction="sum")
    for found in ((fast, plain), [torch.autograd.grad(loss, inputs) for loss in (fast, plain)]):
        assert_close(*found, rtol=0.03, atol=0.03)
