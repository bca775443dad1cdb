"""What the user has done with a candidate before, and how often its other users come back."""

import numpy as np
import torch
from torch import Tensor

from recbole_ext import limits
from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.histories import Histories
from recbole_ext.model.sparse_scores import Cells
from recbole_ext.ranking.features.base import Evidence, Feature, Request, rows_of

_LATEST, _BOUGHT = 30, 50
_BEHAVIORS = 6  # the most that are counted apart
_NEVER = 1e9


class OwnHistory(Feature):
    """Proposes the user's latest items and those that they buy most, from the whole history."""

    buffers_fitted = ("span", "habits", "behaviors")
    span: Tensor  # [], the length of time that ages are shares of
    habits: Tensor  # [items, 2]: the share of sales that are repeats, and their usual interval
    behaviors: Tensor  # [n], the most common auxiliary ones

    def fit(self, catalogue: Catalogue, train: Histories) -> None:
        if not self.span.numel():  # A fitted network goes on seeing the same scale and columns.
            positions = train.events()[1]
            first, last = np.quantile(train.times[positions], [0.01, 0.99])
            self.span = torch.tensor(float(last - first) or 1.0, dtype=torch.float64)
            auxiliary = ~train.is_target[positions] if catalogue.target_behavior else None
            counts = np.bincount(train.behaviors[positions], auxiliary)
            common = np.argsort(-counts, kind="stable")[: min(_BEHAVIORS, (counts > 0).sum())]
            self.behaviors = torch.from_numpy(
                common if len(catalogue.behaviors) > 2 else common[:0]
            )
        rows, positions = train.target_events()
        pairs = rows << 32 | train.items[positions]
        order = np.argsort(pairs, kind="stable")
        items, gaps = train.items[positions[order]], np.diff(train.times[positions[order]])
        again = (np.diff(pairs[order]) == 0) & (gaps > 0)
        sales = np.bincount(items, minlength=catalogue.n_items)
        repeats = np.bincount(items[1:][again], minlength=catalogue.n_items)
        waits = self._log_age(gaps[again]).numpy()
        usual_share, usual_wait = again.sum() / max(1, len(items)), waits.sum() / max(1, len(waits))
        waited = np.bincount(items[1:][again], waits, catalogue.n_items)
        habits = [
            (repeats + 5 * usual_share) / (sales + 5),
            (waited + 3 * usual_wait) / (repeats + 3),
        ]
        self.habits = torch.from_numpy(np.stack(habits, axis=1)).float()

    def read(self, request: Request) -> Evidence:
        histories = request.histories.last(limits.COUNTED_EVENTS).compact()
        rows, positions = histories.events()
        cells, last = Cells.of(rows, histories.items, len(histories)), histories.ends[rows] - 1
        baskets = np.cumsum(histories.basket_starts() == positions)
        back = torch.from_numpy(last - positions).float()
        baskets_back = torch.from_numpy(baskets[last] - baskets).float()
        age = self._log_age(request.now[rows] - histories.times)
        bought = torch.from_numpy(histories.is_target)
        behaviors = torch.from_numpy(histories.behaviors)[:, None] == self.behaviors

        fading = 0.5 ** (baskets_back[:, None] / torch.tensor([3.0, 12, 48, np.inf]))
        counts = cells.sum(torch.cat([fading * bought[:, None], fading[:, ::3], behaviors], dim=1))
        was_bought = counts[:, 3] > 0
        since, purchase_back = cells.min(back), cells.min(torch.where(bought, back, _NEVER))
        last_age, first_age = cells.min(age), -cells.min(-age)
        purchase_age = cells.min(torch.where(bought, age, _NEVER)).where(was_bought, 1)
        recency = [
            1 / (1 + since),
            since.log1p(),
            cells.min(baskets_back).log1p(),
            was_bought & (purchase_back == since),
            purchase_age - 1,
            last_age - 1,
            first_age - 1,
        ]
        values = torch.cat([(counts * 2).log1p(), torch.stack(recency, dim=1)], dim=1)

        overall = self._overall(request, histories, cells, baskets)
        known = self.settings.recommend_unknown_items | (cells.items < request.n_items)
        most_bought = counts[:, 2].where(was_bought, -torch.inf)
        lists = [
            cells.best(scores.where(known, -torch.inf), count, request.item_filter).items
            for scores, count in ((-since, _LATEST), (most_bought, _BOUGHT))
        ]

        def describe(items: Tensor) -> Tensor:
            of_user = overall[:, None].expand(-1, items.shape[1], -1)
            return torch.cat(
                [cells.look_up(values, items), rows_of(self.habits, items), of_user], 2
            )

        return Evidence(describe, lists)

    def _overall(
        self, request: Request, histories: Histories, cells: Cells, baskets: np.ndarray
    ) -> Tensor:
        """What is the same for all of a history's candidates. -> [rows, values]"""
        lengths = torch.from_numpy(histories.lengths).float()
        distinct = torch.bincount(cells.rows, minlength=len(histories))
        n_baskets = torch.from_numpy(np.diff(np.pad(baskets, (1, 0))[histories.ends], prepend=0))
        idle = self._log_age(request.now - histories.last_values("times")).where(lengths > 0, 1)
        columns = [
            lengths.log1p(),
            n_baskets.log1p(),
            distinct / lengths.clamp(min=1),
            idle,
            torch.from_numpy(histories.last_values("is_target")),
        ]
        return torch.stack(columns, dim=1)

    def _log_age(self, ages: np.ndarray) -> Tensor:
        return torch.from_numpy(np.log(ages.clip(min=0) / float(self.span) + 1e-6)).float()
