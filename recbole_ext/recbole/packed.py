"""RecBole's SASRec and BERT4Rec: the same modules and losses, without the padding."""

from functools import partial

import torch
import torch.nn.functional as F
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_ext.data.batches import FUTURE, Batches, WindowBatches
from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.histories import Histories
from recbole_ext.model.base import Choices
from recbole_ext.model.layers.linear import matmul_dtype
from recbole_ext.model.layers.matmul import dot_products, look_up
from recbole_ext.model.layers.packing import Packing, pack
from recbole_ext.model.layers.sampled_softmax import SampledSoftmax
from recbole_ext.model.layers.softmax import softmax_loss
from recbole_ext.recbole.baseline import Baseline
from recbole_ext.recbole.settings import BaselineSettings


class PackedTransformer(Baseline):
    def encode(self, items: Tensor, lengths: Tensor, causal: bool) -> tuple[Tensor, Packing]:
        """[rows, window], [rows] -> [slots, d]"""
        stock, packing = self.stock, pack(lengths)
        inputs = look_up(stock.item_embedding.weight, packing.take(items))
        inputs = inputs + look_up(stock.position_embedding.weight, packing.positions)
        mask = packing.mask(causal).to(matmul_dtype(inputs))
        states = stock.trm_encoder(stock.dropout(stock.LayerNorm(inputs)), mask, False)[-1]
        return states.flatten(0, 1), packing


class OnePassSASRec(PackedTransformer):
    """Trains all of a window's prefixes at once, which is exact for a history that fits it."""

    def __init__(self, settings: BaselineSettings, catalogue: Catalogue, choices: Choices) -> None:
        super().__init__(settings, catalogue, choices)
        self.softmax = SampledSoftmax(self.n_items, settings.options["negatives"])

    def prepare(self, catalogue: Catalogue, train: Histories) -> None:
        super().prepare(catalogue, train)
        self.softmax.prepare(train)

    def batches(self, train: Histories) -> Batches:
        return WindowBatches(train, self.settings, steps=1)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        states, packing = self.encode(
            interaction[self.ITEM_SEQ], interaction[self.ITEM_SEQ_LEN], True
        )
        targets = packing.take(interaction[FUTURE]).flatten()
        slots = targets.nonzero()[:, 0]
        embed = partial(look_up, self.stock.item_embedding.weight)
        loss: Tensor = self.softmax(look_up(states, slots), targets[slots], embed)
        return loss

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        states, packing = self.encode(
            interaction[self.ITEM_SEQ], interaction[self.ITEM_SEQ_LEN], True
        )
        return dot_products(states[packing.last], self.stock.item_embedding.weight)


class FastBERT4Rec(PackedTransformer):
    """RecBole never masks a user's last training item, and drops a history's first item at test.

    Here a training row ends in its target, and the first item goes only if the window is full.
    """

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        items, lengths = self._ending_in(interaction, interaction[self.ITEM_ID])
        if torch.rand(()) < self.config["ft_ratio"]:
            masked = F.one_hot(lengths - 1, items.shape[1]).bool()
        else:
            drawn = torch.rand(items.shape, device=items.device) < self.stock.mask_ratio
            masked = drawn & (items > 0)
        return self.cloze_loss(items, lengths, masked)

    def cloze_loss(self, items: Tensor, lengths: Tensor, masked: Tensor) -> Tensor:
        """As in RecBole, only a row's last few masks are scored, and none in its first slot."""
        from_end = masked.sum(dim=1, keepdim=True) - masked.cumsum(dim=1)
        targets = items * (masked & (from_end < max(1, self.stock.mask_item_length)))
        targets[:, 0] = 0
        # A row with nothing to score adds nothing to the loss.
        rows = targets.any(dim=1)
        rows[0] = True
        inputs = items.masked_fill(masked, self.stock.mask_token)
        states, packing = self.encode(inputs[rows], lengths[rows], causal=False)
        targets = packing.take(targets[rows]).flatten()
        slots = targets.nonzero()[:, 0]
        queries, bias = self._output(look_up(states, slots)), self.stock.output_bias
        return softmax_loss(queries, self._table(), targets[slots], bias) / max(1, len(slots))

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        mask_tokens = torch.full_like(interaction[self.ITEM_SEQ_LEN], self.stock.mask_token)
        states, packing = self.encode(*self._ending_in(interaction, mask_tokens), causal=False)
        scores = dot_products(self._output(states[packing.last]), self._table())
        return scores.add_(self.stock.output_bias)

    def _ending_in(self, interaction: Interaction, last: Tensor) -> tuple[Tensor, Tensor]:
        """Each history with one more item, and the new lengths."""
        items, lengths = interaction[self.ITEM_SEQ], interaction[self.ITEM_SEQ_LEN]
        full = lengths == items.shape[1]
        items, lengths = torch.where(full[:, None], items.roll(-1, 1), items), lengths + ~full
        return items.scatter(1, lengths[:, None] - 1, last[:, None]), lengths

    def _output(self, states: Tensor) -> Tensor:
        output: Tensor = self.stock.output_ln(self.stock.output_gelu(self.stock.output_ffn(states)))
        return output

    def _table(self) -> Tensor:
        table: Tensor = self.stock.item_embedding.weight[: self.n_items]
        return table
