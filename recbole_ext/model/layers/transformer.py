"""The parts of a Transformer block, as the baselines' papers write them."""

import torch
from torch import Tensor, nn

from recbole_ext.model.layers.dropout import Dropout
from recbole_ext.model.layers.linear import Linear


class Heads(nn.Module):
    """Multi-head attention before its output map. Biases of keys and values would do nothing."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.scale = heads, (width // heads) ** -0.5
        self.query = Linear(width, width)
        self.key, self.value = Linear(width, width, False), Linear(width, width, False)
        self.dropout = Dropout(dropout)

    def forward(
        self,
        asking: Tensor,
        context: Tensor,
        mask: Tensor | None = None,
        live: Tensor | None = None,
    ) -> Tensor:
        """`mask` is added to the logits, and a query that is not `live` attends uniformly.

        [rows, n, d], [rows, window, d], [rows, 1, n, window], [rows, n] -> [rows, n, d]
        """
        queries = self.query(asking) * (
            self.scale if live is None else self.scale * live[..., None]
        )
        queries = queries.unflatten(2, (self.heads, -1))
        if 2 * asking.shape[1] <= context.shape[1]:
            return self._few_queries(queries, context, mask)
        keys, values = (split_heads(lin(context), self.heads) for lin in (self.key, self.value))
        mixed = self._weights(queries.transpose(1, 2) @ keys.mT, mask) @ values
        return mixed.transpose(1, 2).flatten(2)

    def _few_queries(self, queries: Tensor, context: Tensor, mask: Tensor | None) -> Tensor:
        """The same, with the key and value maps applied for each query and not each position."""
        key, value = (lin.weight.unflatten(0, (self.heads, -1)) for lin in (self.key, self.value))
        shape = self.heads, queries.shape[1]
        logits = torch.einsum("bnhe,hed->bhnd", queries, key).flatten(1, 2) @ context.mT
        mixed = self._weights(logits.unflatten(1, shape), mask).flatten(1, 2) @ context
        return torch.einsum("bhnd,hed->bnhe", mixed.unflatten(1, shape), value).flatten(2)

    def _weights(self, logits: Tensor, mask: Tensor | None) -> Tensor:
        weights: Tensor = self.dropout((logits if mask is None else logits + mask).softmax(dim=-1))
        return weights


class Attention(Heads):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__(width, heads, dropout)
        self.output = Linear(width, width)

    def forward(
        self,
        asking: Tensor,
        context: Tensor,
        mask: Tensor | None = None,
        live: Tensor | None = None,
    ) -> Tensor:
        output: Tensor = self.output(super().forward(asking, context, mask, live))
        return output


class AddNorm(nn.Module):
    """LN(x + Dropout(change))."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout, self.norm = Dropout(dropout), nn.LayerNorm(width)

    def forward(self, states: Tensor, change: Tensor) -> Tensor:
        output: Tensor = self.norm(states + self.dropout(change))
        return output


class FeedForward(nn.Module):
    """With its residual connection and layer norm."""

    def __init__(self, width: int, inner: int, dropout: float, activation: nn.Module) -> None:
        super().__init__()
        self.change = nn.Sequential(Linear(width, inner), activation, Linear(inner, width))
        self.add = AddNorm(width, dropout)

    def forward(self, states: Tensor) -> Tensor:
        output: Tensor = self.add(states, self.change(states))
        return output


def split_heads(states: Tensor, heads: int) -> Tensor:
    """[rows, window, d] -> [rows, heads, window, d / heads]"""
    return states.unflatten(2, (heads, -1)).transpose(1, 2)


def start_small(model: nn.Module) -> None:
    """BERT's start for every linear map: N(0, 0.02^2), and biases at zero."""
    for module in model.modules():
        if isinstance(module, nn.Linear):
            nn.init.normal_(module.weight, std=0.02)
            if module.bias is not None:
                nn.init.zeros_(module.bias)
