"""T5's arithmetic over the weights of `transformers`' model, without its padding and copying."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recbole_ext.model.layers.dropout import Dropout
from recbole_ext.model.layers.linear import matmul_dtype
from recbole_ext.model.layers.matmul import dot_products, look_up
from recbole_ext.model.layers.packing import pack

KeysValues = tuple[Tensor, Tensor]  # 2 x [rows, heads, length, head size]


class Memory(NamedTuple):
    """The encoded histories, as each decoder layer attends to them. All beams share one."""

    layers: list[KeysValues]
    mask: Tensor  # [rows, 1, 1, length]


class LeanT5(nn.Module):
    def __init__(self, t5: Any) -> None:
        super().__init__()
        self.t5, self.heads = t5, t5.config.num_heads
        self.dropout = Dropout(t5.config.dropout_rate)

    def encode(self, tokens: Tensor, lengths: Tensor) -> Memory:
        """[rows, length], [rows]"""
        stack, packing = self.t5.encoder, pack(lengths)
        states = self.dropout(look_up(self.t5.shared.weight, packing.take(tokens)))
        bias = _position_bias(stack, states.shape[1]) + packing.mask(causal=False)
        for block in stack.block:
            attention, normed = block.layer[0].SelfAttention, _norm(block.layer[0], states)
            mixed = self._attend(attention, normed, self._keys_values(attention, normed), bias)
            states = self._feed_forward(block.layer[1], states + mixed)
        states = self.dropout(stack.final_layer_norm(states)).flatten(0, 1)

        positions = torch.arange(int(lengths.max()), device=tokens.device)
        slots = (packing.last - lengths + 1)[:, None] + positions.minimum(lengths[:, None] - 1)
        attentions = (block.layer[1].EncDecAttention for block in self.t5.decoder.block)
        layers = [
            (
                self._by_head(look_up(_linear(a.k, states), slots)),
                self._by_head(look_up(_linear(a.v, states), slots)),
            )
            for a in attentions
        ]
        return Memory(layers, torch.where(positions < lengths[:, None], 0, -1e9)[:, None, None])

    def decode(
        self, tokens: Tensor, memory: Memory, past: list[KeysValues] | None = None
    ) -> tuple[Tensor, list[KeysValues]]:
        """Logits after each token, and the keys and values so far. [rows * beams, new]"""
        stack, new, present = self.t5.decoder, tokens.shape[1], []
        states = self.dropout(look_up(self.t5.shared.weight, tokens))
        length = new + (past[0][0].shape[2] if past else 0)
        future = torch.full((length, length), -1e9, device=tokens.device).triu(1)
        bias = (_position_bias(stack, length) + future)[:, :, -new:]
        for number, block in enumerate(stack.block):
            attention, normed = block.layer[0].SelfAttention, _norm(block.layer[0], states)
            keys, values = self._keys_values(attention, normed)
            if past:
                keys = torch.cat([past[number][0], keys], 2)
                values = torch.cat([past[number][1], values], 2)
            present.append((keys, values))
            states = states + self._attend(attention, normed, (keys, values), bias)
            # A history's beams are so many more queries of the same keys.
            queries = _norm(block.layer[1], states).view(len(memory.mask), -1, states.shape[2])
            mixed = self._attend(
                block.layer[1].EncDecAttention, queries, memory.layers[number], memory.mask
            )
            states = self._feed_forward(block.layer[2], states + mixed.view_as(states))
        states = self.dropout(stack.final_layer_norm(states)) * states.shape[2] ** -0.5
        return _linear(self.t5.lm_head, states).float(), present

    def _keys_values(self, attention: Any, states: Tensor) -> KeysValues:
        keys, values = _linear(attention.k, states), _linear(attention.v, states)
        return self._by_head(keys), self._by_head(values)

    def _attend(self, attention: Any, states: Tensor, source: KeysValues, bias: Tensor) -> Tensor:
        queries, (keys, values) = self._by_head(_linear(attention.q, states)), source
        if self.training:  # Written out, for our dropout.
            logits = (queries @ keys.mT).add_(bias.to(queries.dtype))
            mixed = self.dropout(logits.softmax(dim=-1)) @ values
        else:
            mixed = F.scaled_dot_product_attention(queries, keys, values, bias, scale=1.0)
        return self.dropout(_linear(attention.o, mixed.transpose(1, 2).flatten(2)))

    def _feed_forward(self, layer: Any, states: Tensor) -> Tensor:
        hidden = self.dropout(_linear(layer.DenseReluDense.wi, _norm(layer, states)).relu_())
        return states + self.dropout(_linear(layer.DenseReluDense.wo, hidden))

    def _by_head(self, values: Tensor) -> Tensor:
        return values.unflatten(2, (self.heads, -1)).transpose(1, 2)


def _linear(layer: nn.Linear, values: Tensor) -> Tensor:
    return dot_products(values.flatten(0, -2), layer.weight).unflatten(0, values.shape[:-1])


def _norm(layer: Any, states: Tensor) -> Tensor:
    return layer.layer_norm(states).to(matmul_dtype(states))


def _position_bias(stack: Any, length: int) -> Tensor:
    return stack.block[0].layer[0].SelfAttention.compute_bias(length, length).contiguous()
