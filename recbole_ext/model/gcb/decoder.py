"""The code decoder: an item's codes, coarse to fine, from a state and the codes so far."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from recbole_ext.items.tokenizer import ItemTokenizer
from recbole_ext.items.trie import Children
from recbole_ext.model.gcb.settings import StepSettings
from recbole_ext.model.layers.gelu import gelu
from recbole_ext.model.layers.linear import Linear, linear
from recbole_ext.model.layers.matmul import chosen_dot_products


class Context(NamedTuple):
    """What the decoder computes once for each state, whatever the codes so far."""

    hidden: Tensor  # [rows, width]
    direct: list[Tensor]  # levels x [rows, codes]


class CodeDecoder(nn.Module):
    """Each softmax is over a node's children only, so the items' probabilities sum to one.

    The state is projected once, and the codes so far are added to it. A beam thus costs one
    product with a codebook, and nothing at a node with one child.
    """

    prefix_scale = 8  # So that these move as fast as the state's projection that they join.

    def __init__(self, settings: StepSettings) -> None:
        super().__init__()
        levels, size, width = settings.code_levels, settings.codebook_size, settings.decoder_size
        self.project = Linear(settings.hidden_size, width)
        self.tie = Linear(settings.hidden_size, settings.hidden_size, bias=False)
        nn.init.eye_(self.tie.weight)
        self.prefixes = nn.Parameter(torch.randn(levels, size, width) * 0.02)
        self.codes = nn.Parameter(torch.randn(levels + 1, size, width) * 0.02)
        self.popularity = nn.Parameter(torch.full((levels + 1,), 0.5))

    def context(self, states: Tensor, inputs: Tensor) -> Context:
        """`inputs` are the encoder's code embeddings: tied to them, it is easy to repeat a code."""
        direct = linear(self.tie(states), inputs.flatten(0, 1)).unflatten(1, inputs.shape[:2])
        return Context(self.project(states), [part.contiguous() for part in direct.unbind(1)])

    def first(self, context: Context, tokenizer: ItemTokenizer) -> Tensor:
        """The log-probability of each first-level node. [rows, width] -> [rows, nodes]"""
        by_code = linear(gelu(context.hidden), self.codes[0]) + context.direct[0]
        logits = by_code.float()
        if len(codes := tokenizer.trie.levels[0].paths[:, 0]) < logits.shape[1]:
            logits = logits.index_select(1, codes)
        return (logits + self.popularity[0] * tokenizer.log_counts[0]).log_softmax(dim=1)

    def following(
        self,
        context: Context,
        rows: Tensor,
        depth: int,
        children: Children,
        tokenizer: ItemTokenizer,
    ) -> Tensor:
        """Each child's log-probability. Parent `i` has the context `rows[i]`. -> [children]"""
        paths, size = tokenizer.trie.levels[depth].paths, self.codes.shape[1]
        branches = children.counts > 1
        branching = branches.nonzero()[:, 0]
        if len(branching) == 0:
            return torch.zeros(len(children.nodes), device=rows.device)
        first_child = children.nodes[(children.counts.cumsum(0) - children.counts)[branching]]
        hidden = context.hidden.index_select(0, rows[branching])
        for level, codes in enumerate(paths[first_child, :depth].T):
            hidden += (
                (self.prefix_scale * self.prefixes[level]).to(hidden.dtype).index_select(0, codes)
            )
        # An only child needs no logit: its probability is one.
        rivals = branches.index_select(0, children.parents).nonzero()[:, 0]
        nodes, parents = (c.index_select(0, rivals) for c in (children.nodes, children.parents))
        codes = paths[:, depth].index_select(0, nodes).clamp(max=size - 1)
        counts = children.counts[branching]
        scores = chosen_dot_products(gelu(hidden), self.codes[depth], counts, codes).float()
        if depth < len(context.direct):
            places = rows.index_select(0, parents) * size + codes
            scores = scores + context.direct[depth].flatten().index_select(0, places)
        scores = scores + self.popularity[depth] * tokenizer.log_counts[depth].index_select(
            0, nodes
        )
        logits = scores.new_zeros(len(children.nodes)).index_copy(0, rivals, scores)
        return _log_softmax_by_parent(logits, children)

    def log_likelihood(self, context: Context, items: Tensor, tokenizer: ItemTokenizer) -> Tensor:
        """The log-probability of generating each item. [rows] -> [rows]"""
        trie = tokenizer.trie
        rows = torch.arange(len(items), device=items.device)
        nodes = trie.levels[0].node_of_item[items]
        total = self.first(context, tokenizer).gather(1, nodes[:, None])[:, 0]
        for depth in range(1, len(trie.levels)):
            children = trie.expand(depth, nodes)
            nodes = trie.levels[depth].node_of_item[items]
            starts = children.counts.cumsum(0) - children.counts
            chosen = starts + nodes - children.nodes[starts]
            log_probs = self.following(context, rows, depth, children, tokenizer)
            total = total + log_probs.index_select(0, chosen)
        return total


def _log_softmax_by_parent(logits: Tensor, children: Children) -> Tensor:
    peaks = torch.segment_reduce(logits.detach(), "max", lengths=children.counts)
    shifted = logits - peaks.index_select(0, children.parents)
    sums = torch.zeros_like(peaks).index_add(0, children.parents, shifted.exp())
    return shifted - sums.log().index_select(0, children.parents)
