"""The repeat-or-new mixture, which lets the model point at its own input. Not in the paper."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recbole_ext.data.histories import Histories
from recbole_ext.model.layers.gelu import GELU, gelu
from recbole_ext.model.layers.linear import Linear
from recbole_ext.model.layers.matmul import look_up
from recbole_ext.model.lists import RankedLists, best_of
from recbole_ext.model.tdbsr.events import Slots
from recbole_ext.model.tdbsr.index import Found
from recbole_ext.model.tdbsr.mixer import Mixer
from recbole_ext.model.tdbsr.settings import TDBSRSettings

_MOST_TARGETS_SINCE = 7
_LIKENESSES = 5
_FOLDS = 8
_MOST_ONE_HOT = 512


class RepeatOrNew(nn.Module):
    """One softmax over the window's distinct items and a last slot for "something new".

    An item's logit comes from how it was met, and never from its id.
    """

    counts: Tensor  # [folds, items, behaviors]: the training events of each fold of users

    def __init__(
        self, settings: TDBSRSettings, n_items: int, n_behaviors: int, n_queries: int
    ) -> None:
        super().__init__()
        length, width = settings.MAX_ITEM_LIST_LENGTH, settings.repeat_size
        self.register_buffer("counts", torch.zeros(_FOLDS, n_items, n_behaviors))
        self.sizes = [length, length, n_behaviors, _MOST_TARGETS_SINCE + 1, n_queries]
        self.symbols = Linear(sum(self.sizes), width, bias=False)
        self.numbers = Linear(3 * n_behaviors + _LIKENESSES + 2, width)
        self.mixer = Mixer(length, width, settings.repeat_layers, 1, 16, 2 * width)
        self.summary = Linear(width, width)
        self.score = nn.Sequential(GELU(), Linear(width, width), GELU(), Linear(width, 1))
        self.new = nn.Sequential(GELU(), Linear(width, 1))

    def count(self, train: Histories) -> None:
        rows, positions = train.events()
        cells = train.users[rows] % _FOLDS, train.items[positions], train.behaviors[positions]
        np.add.at(self.counts.numpy(), cells, 1)

    def forward(
        self,
        items: Tensor,
        behaviors: Tensor,
        is_target: Tensor,
        directions: Tensor,
        cosine: Tensor,
        queries: Tensor,
        users: Tensor | None,
    ) -> Tensor:
        """Log-probabilities; -inf but for each item's latest event. -> [rows, length + 1]

        `users` is given in training, where a user's own future must be kept out of the counts.
        """
        real, length = items > 0, items.shape[1]
        slots = Slots.where(real)
        same = items[slots.rows] == slots.take(items)[:, None]  # [cells, length]
        order = torch.arange(length, device=items.device)
        later = order > slots.columns[:, None]
        is_latest = ~(same & later).any(dim=1)

        kinds = F.one_hot(behaviors, self.counts.shape[2]).float()
        met = slots.take((items[:, :, None] == items[:, None]).float() @ kinds).float()
        by_fold = self.counts.index_select(1, slots.take(items))
        counts = by_fold.sum(dim=0)
        if users is not None:
            own = by_fold[users[slots.rows] % _FOLDS, torch.arange(len(met), device=met.device)]
            counts = (counts - own) * (_FOLDS / (_FOLDS - 1)) + met
        likeness = _likeness(
            slots.take(directions @ directions.mT),
            ~same & real[slots.rows],
            later,
            is_target[slots.rows],
        )
        numbers = [met.log1p(), met.clamp(max=1), counts.log1p() / 2, likeness]
        numbers += [slots.take(cosine)[:, None], is_latest[:, None]]

        since = (is_target.sum(1, keepdim=True) - is_target.cumsum(1)).clamp(
            max=_MOST_TARGETS_SINCE
        )
        skipped = self.sizes[0] - length  # Positions count from the start of the whole window.
        symbols = [
            skipped + slots.columns,
            skipped + same.byte().argmax(dim=1),
            slots.take(behaviors),
            slots.take(since),
            queries[slots.rows],
        ]
        hidden = self.numbers(torch.cat(numbers, dim=1)) + 4 * self._embed(symbols)
        hidden = self.mixer(hidden, slots)
        summary = self.summary(slots.sum(gelu(hidden).float()) / slots.counts()[:, None] ** 0.5)

        logits = cosine.new_full((len(items), length + 1), -torch.inf)
        scores = self.score(hidden + summary.index_select(0, slots.rows))[:, 0].float()
        logits[slots.rows, slots.columns] = scores.masked_fill(~is_latest, -torch.inf)
        logits[:, -1] = self.new(summary)[:, 0]
        return logits.log_softmax(dim=1)

    def _embed(self, symbols: list[Tensor]) -> Tensor:
        """The sum of each event's symbols' vectors. -> [cells, width]"""
        sizes = symbols[0].new_tensor(self.sizes)
        index = torch.stack(symbols, dim=1) + (sizes.cumsum(0) - sizes)
        if sum(self.sizes) > _MOST_ONE_HOT:
            return look_up(self.symbols.weight.T.contiguous(), index).sum(dim=1)
        # While there are few symbols, one product is faster backwards than looking them up.
        one_hot = torch.zeros(len(index), sum(self.sizes), device=index.device)
        vectors: Tensor = self.symbols(one_hot.scatter_(1, index, 1))
        return vectors


def _likeness(cosines: Tensor, others: Tensor, later: Tensor, is_target: Tensor) -> Tensor:
    """How like an event's item is to the others, and to those bought. -> [cells, 5]"""
    cosines = cosines.float() * others
    bought = cosines * is_target
    columns = [
        cosines.sum(dim=1) / others.sum(dim=1).clamp(min=1),
        cosines[:, -1],
        (cosines * later).amax(dim=1),
        (bought * later).amax(dim=1),
        (bought * ~later).amax(dim=1),
    ]
    return 2 * torch.stack(columns, dim=1)


def mix_in(logits: Tensor, items: Tensor, choice: Tensor) -> Tensor:
    """Each item's log-probability: its slot's, or a share of the last slot's. -> [rows, items]"""
    new = logits.scatter(1, items, -1e9).log_softmax(dim=1) + choice[:, -1:]
    latest = items * choice[:, :-1].isfinite()
    return new.scatter(1, latest, choice[:, :-1])


def mix_in_found(found: Found, items: Tensor, choice: Tensor, size: int) -> RankedLists:
    """The best of `mix_in`, from what an index found in the place of every item's logit."""
    repeated = (found.items[:, :, None] == items[:, None]).any(dim=2)
    logits = found.logits.masked_fill(repeated, -torch.inf)
    new = logits - logits.logsumexp(dim=1).logaddexp(found.rest)[:, None] + choice[:, -1:]
    return best_of(torch.cat([choice[:, :-1], new], 1), torch.cat([items, found.items], 1), size)
