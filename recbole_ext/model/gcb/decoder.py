"""The code decoder: an item's codes, coarse to fine, from a state and the codes so far."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recbole_ext.config.config import Config
from recbole_ext.model.products import dot_products
from recbole_ext.semantic_id.tokenizer import ItemTokenizer
from recbole_ext.semantic_id.trie import Children


class CodeDecoder(nn.Module):
    """Each softmax is over a node's children only, so the items' probabilities sum to one.

    The state is projected once, and the codes so far are added to it. A beam thus costs one
    product with a codebook, and nothing at a node with one child.
    """

    def __init__(self, config: Config) -> None:
        super().__init__()
        levels, size, width = config["code_levels"], config["codebook_size"], config["decoder_size"]
        self.project = nn.Linear(config["hidden_size"], width)
        self.prefixes = nn.Parameter(torch.randn(levels, size, width) * 0.02)
        self.codes = nn.Parameter(torch.randn(levels + 1, size, width) * 0.02)
        self.popularity = nn.Parameter(torch.full((levels + 1,), 0.5))

    def first(self, context: Tensor, tokenizer: ItemTokenizer) -> Tensor:
        """The log-probability of each first-level node. [rows, width] -> [rows, nodes]"""
        codes = self.codes[0].index_select(0, tokenizer.trie.levels[0].paths[:, 0])
        logits = F.linear(F.gelu(context), codes).float()
        return (logits + self.popularity[0] * tokenizer.log_counts[0]).log_softmax(dim=1)

    def following(
        self,
        context: Tensor,
        rows: Tensor,
        depth: int,
        children: Children,
        tokenizer: ItemTokenizer,
    ) -> Tensor:
        """Each child's log-probability, where parent `i` is in the context `rows[i]`. -> [children]"""
        paths, size = tokenizer.trie.levels[depth].paths, self.codes.shape[1]
        branches = children.counts > 1
        branching = branches.nonzero()[:, 0]
        if len(branching) == 0:
            return torch.zeros(len(children.nodes), device=context.device)
        first_child = children.nodes[(children.counts.cumsum(0) - children.counts)[branching]]
        hidden = context.index_select(0, rows[branching])
        for level, codes in enumerate(paths[first_child, :depth].T):
            hidden += (8 * self.prefixes[level]).to(hidden.dtype).index_select(0, codes)
        by_code = dot_products(F.gelu(hidden), self.codes[depth])  # [branching, size]
        # An only child reads another parent's row: its probability is one, whatever its logit.
        starts = ((branches.cumsum(0) - 1).clamp(min=0) * size).index_select(0, children.parents)
        codes = paths[:, depth].index_select(0, children.nodes).clamp(max=size - 1)
        prior = tokenizer.log_counts[depth].index_select(0, children.nodes)
        logits = by_code.flatten().index_select(0, starts + codes) + self.popularity[depth] * prior
        return _log_softmax_by_parent(logits, children)

    def log_likelihood(self, states: Tensor, items: Tensor, tokenizer: ItemTokenizer) -> Tensor:
        """The log-probability of generating each item. [rows, d], [rows] -> [rows]"""
        trie, context = tokenizer.trie, self.project(states)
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
