"""RecBole's RepeatNet, without the [rows, window, items] one-hot tensors that it multiplies by."""

import torch
from recbole.model.sequential_recommender.repeatnet import RepeatNet
from torch import Tensor, nn

from recbole_ext.recbole.baseline import Baseline


class _Scattering(RepeatNet):
    def forward(self, items: Tensor, lengths: Tensor) -> Tensor:
        """Each item's probability. [rows, window], [rows] -> [rows, items]"""
        repeat, explore = self.repeat_recommendation_decoder, self.explore_recommendation_decoder
        states, _ = self.gru(self.item_matrix(items))
        last = self.gather_indexes(states, lengths - 1)
        self.repeat_explore = modes = self.repeat_explore_mechanism(states, last)

        def attend(dropout: nn.Module, key: nn.Module, query: nn.Module, out: nn.Module) -> Tensor:
            logits: Tensor = out((dropout(key(states)) + dropout(query(last))[:, None]).tanh())
            return logits[:, :, 0].masked_fill(items == 0, -1e9).softmax(dim=1)

        repeats = attend(repeat.dropout, repeat.Ur, repeat.Wr, repeat.Vr)
        weights = attend(explore.dropout, explore.Ue, explore.We, explore.Ve)
        summary = torch.cat([(weights[:, :, None] * states).sum(dim=1), last], dim=1)
        logits = explore.dropout(explore.matrix_for_explore(summary))
        # The padding item keeps its logit, as in RecBole: padded slots bar the first item again.
        new = logits.scatter(1, items.where(items > 0, items[:, :1]), -torch.inf).softmax(dim=1)
        found: Tensor = (new * modes[:, 1:]).scatter_add(1, items, repeats * modes[:, :1])
        return found


class LeanRepeatNet(Baseline):
    faster_class = _Scattering
