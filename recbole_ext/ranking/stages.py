"""The one way from histories to lists, for evaluating and for recommending alike."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from recbole_ext.data.histories import Histories
from recbole_ext.data.splits.base import Queries
from recbole_ext.errors import InputError
from recbole_ext.items.counts import popularity_order
from recbole_ext.items.vectors import ItemVectors
from recbole_ext.model.base import Choices, MultiStepRecommender
from recbole_ext.model.lists import Chains, ItemFilter, RankedLists
from recbole_ext.model.protocols import GeneratesChains, PredictsChains
from recbole_ext.model.sparse_scores import first_allowed
from recbole_ext.ranking.chains import search_chains
from recbole_ext.ranking.evidence_sum import EvidenceSum
from recbole_ext.ranking.ranker import Ranker
from recbole_ext.ranking.second_stage import Candidates, SecondStage, item_vectors_of
from recbole_ext.ranking.shared_search import best_passing, lists_under
from recbole_ext.system.hardware import repeatable
from recbole_ext.system.progress import progress
from recbole_ext.system.threads import map_in_threads

T = TypeVar("T")
Search = Callable[[Histories, ItemFilter], RankedLists]


def build_ranker(model: MultiStepRecommender, choices: Choices) -> SecondStage | None:
    """The second stage that the model's settings ask for, not yet fitted."""
    if not model.settings.ranker:
        return None
    return (Ranker if model.chosen("evidence_weight") is None else EvidenceSum)(model, choices)


@dataclass(frozen=True)
class Stages:
    """A model, which finds candidates; any ranker; and best-sellers, for when both have nothing."""

    model: MultiStepRecommender
    popularity: Tensor  # [items]
    ranker: SecondStage | None = None
    cross_fitted: bool = False  # for scoring the very queries that the ranker was fitted on

    def ranked_batches(
        self, histories: Histories, topk: int, exclude_seen: bool, allowed: Tensor | None = None
    ) -> Iterator[tuple[slice, RankedLists]]:
        """Lists for a batch of histories after another. [rows, k, topk]"""

        def rank(batch: Histories) -> RankedLists:
            return self.rank(batch, topk, ItemFilter.of(batch, exclude_seen, allowed))

        return self._map(rank, histories, self.model.batch_rows())

    def batches_by_ranking(
        self, histories: Histories, topk: int, exclude_seen: Sequence[bool]
    ) -> Iterator[tuple[slice, list[RankedLists]]]:
        """As `ranked_batches`, with lists for each value of `exclude_seen`."""

        def rank(batch: Histories) -> list[RankedLists]:
            filters = [ItemFilter.of(batch, exclude, None) for exclude in exclude_seen]
            return self.rank_under(batch, topk, filters)

        return self._map(rank, histories, self.model.batch_rows())

    def chain_batches(
        self,
        histories: Histories,
        topk: int,
        exclude_seen: bool,
        allowed: Tensor | None = None,
        no_repeat: bool = False,
    ) -> Iterator[tuple[slice, Chains]]:
        """As `ranked_batches`, for the best `topk` chains."""

        def search(batch: Histories) -> Chains:
            item_filter = ItemFilter.of(batch, exclude_seen, allowed)
            return self.chains(batch, topk, item_filter, no_repeat).best(topk)

        return self._map(search, histories, self.chain_rows(topk))

    def candidate_batches(
        self, queries: Queries
    ) -> Iterator[tuple[Queries, np.ndarray, list[Candidates]]]:
        """What the ranker is fitted on. All of a user's queries together weigh as one."""
        queries = queries[queries.histories.lengths > 0]
        model, users = self.model, queries.histories.users
        weights = 1 / np.bincount(users)[users]

        @torch.no_grad()
        def candidates(batch: Histories) -> list[Candidates]:
            assert self.ranker
            found = self._model_lists(batch, model.n_candidates, ItemFilter.nothing())
            return self.ranker.candidates(model, batch, found, 1, ItemFilter.nothing())

        for rows, steps in self._map(candidates, queries.histories, model.batch_rows()):
            yield queries[rows], weights[rows], steps

    def rank(self, histories: Histories, topk: int, item_filter: ItemFilter) -> RankedLists:
        return self.rank_under(histories, topk, [item_filter])[0]

    @torch.inference_mode()
    def rank_under(
        self, histories: Histories, topk: int, filters: Sequence[ItemFilter]
    ) -> list[RankedLists]:
        """Lists under each of some filters, which differ only in what they bar from single rows."""
        if self.model.chosen("step_lists") == "chains":
            found = [self.chains(histories, topk, f, False).step_lists(topk) for f in filters]
        elif self.ranker:
            found = self._two_stage_lists(self.ranker, histories, topk, filters)
        else:
            found = [self._model_lists(histories, topk, each) for each in filters]
        if (cold := self._unread(histories)).any():
            rows = torch.from_numpy(np.flatnonzero(cold))
            for lists, item_filter in zip(found, filters, strict=True):
                items = first_allowed(self._best_sellers, topk, len(rows), item_filter.take(rows))
                scores = self.popularity[items].masked_fill(items == 0, -torch.inf)
                lists.items[rows], lists.scores[rows] = items[:, None], scores[:, None]
        return found

    @torch.inference_mode()
    def chains(
        self, histories: Histories, topk: int, item_filter: ItemFilter, no_repeat: bool
    ) -> Chains:
        """All the beams of a joint search over k items, which are at least `topk`."""
        model, width = self.model, max(topk, self.chain_width)
        found = Chains(
            torch.zeros(len(histories), width, model.steps, dtype=torch.long),
            torch.full((len(histories), width), -torch.inf),
        )
        cold = self._unread(histories)
        if len(rows := torch.from_numpy(np.flatnonzero(~cold))):
            warm, warm_filter = histories[~cold], item_filter.take(rows)
            found.items[rows], found.scores[rows] = self._search(
                warm, width, warm_filter, no_repeat
            )
        if len(rows := torch.from_numpy(np.flatnonzero(cold))):
            items = first_allowed(
                self._best_sellers, model.steps, len(rows), item_filter.take(rows)
            )
            scores = (self.popularity[items] / self.popularity.sum()).clamp(min=1e-30).log().sum(1)
            found.items[rows, 0] = items
            found.scores[rows, 0] = scores.where(items.all(dim=1), -torch.inf)
        return found

    @property
    def item_vectors(self) -> ItemVectors | None:
        return item_vectors_of(self.model, self.ranker)

    @property
    def chain_width(self) -> int:
        return self.check_predicts_chains().chain_width()

    def check_predicts_chains(self) -> PredictsChains:
        if not isinstance(self.model, PredictsChains):
            raise InputError(f"{self.model.settings.model} does not predict trajectories; GCB does")
        return self.model

    def chain_rows(self, topk: int) -> int:
        return max(1, self.model.batch_rows() * 32 // max(32, topk))

    def is_impersonal(self, histories: Histories) -> np.ndarray:
        """Which histories get only what sells, since nothing in them can be used."""
        return np.asarray(self._unread(histories) | (histories.lengths == 0))

    @cached_property
    def _best_sellers(self) -> Tensor:
        return popularity_order(self.popularity)

    def _map(
        self, function: Callable[[Histories], T], histories: Histories, size: int
    ) -> Iterator[tuple[slice, T]]:
        """The first batch goes alone, and so builds what the model keeps for all of them."""

        def of_rows(rows: slice) -> tuple[slice, T]:
            return rows, function(histories[rows])

        model = self.model
        if model.training:
            model.eval()
        batches = [slice(start, start + size) for start in range(0, len(histories), size)]
        map_rest = map_in_threads if model.is_thread_safe and model.device.type == "cpu" else map
        found = chain(map(of_rows, batches[:1]), map_rest(of_rows, batches[1:]))
        yield from progress(found, "rank", model.settings.show_progress, len(batches))

    def _for_model(self, histories: Histories) -> Histories:
        model = self.model
        if not (model.reads_any_history and model.settings.recommend_unknown_items):
            histories = histories.within(model.n_items, model.n_behaviors)
        return model.visible(histories)

    def _unread(self, histories: Histories) -> np.ndarray:
        """The histories in which neither stage has anything to go by."""
        if isinstance(self.ranker, Ranker):
            return np.asarray(histories.lengths == 0)
        return ~self.model.can_rank(self._for_model(histories))

    def _model_lists(
        self, histories: Histories, count: int, item_filter: ItemFilter
    ) -> RankedLists:
        def search(batch: Histories, own_filter: ItemFilter) -> RankedLists:
            return self.model.rank(batch, count, own_filter)

        return self._ask_model(search, histories, item_filter, (self.model.steps, count))

    def _ask_model(
        self, search: Search, histories: Histories, item_filter: ItemFilter, shape: tuple[int, int]
    ) -> RankedLists:
        """Lists for the histories that the model can rank, and empty ones for the others."""
        model, histories = self.model, self._for_model(histories)
        found, readable = RankedLists.empty(len(histories), *shape), model.can_rank(histories)
        if len(rows := torch.from_numpy(np.flatnonzero(readable))):
            item_filter = item_filter.take(rows)
            if not model.reads_any_history:
                item_filter = item_filter.for_model(model.n_items, model.device)
            with repeatable(model.device):
                items, scores = search(histories[readable], item_filter)
            found = RankedLists.empty(len(histories), *items.shape[1:])
            found.items[rows], found.scores[rows] = items.cpu(), scores.cpu()
        return found

    def _two_stage_lists(
        self, ranker: SecondStage, histories: Histories, topk: int, filters: Sequence[ItemFilter]
    ) -> list[RankedLists]:
        model, count = self.model, max(topk, self.model.n_candidates)

        def search(rows: Tensor, item_filter: ItemFilter) -> list[RankedLists]:
            batch = histories[rows.numpy()]
            found = self._model_lists(batch, count, item_filter)
            steps = ranker.candidates(model, batch, found, topk, item_filter)
            return ranker.scored(steps, self.cross_fitted)

        spare = min(count - topk, count // 3) if ranker.choices.get("bars_last") else 0
        return lists_under(filters, search, spare, (len(histories), model.steps, topk))

    def _reranked(
        self, histories: Histories, found: RankedLists, topk: int, item_filter: ItemFilter
    ) -> RankedLists:
        if not self.ranker:
            return RankedLists(found.items[:, :, :topk], found.scores[:, :, :topk])
        steps = self.ranker.candidates(self.model, histories, found, topk, item_filter)
        return best_passing(self.ranker.scored(steps, self.cross_fitted), topk, item_filter)

    def _search(
        self, histories: Histories, width: int, item_filter: ItemFilter, no_repeat: bool
    ) -> Chains:
        model = self.model
        if isinstance(model, GeneratesChains) and not self.ranker:
            item_filter = item_filter.for_model(model.n_items, model.device)
            with repeatable(model.device):
                items, scores = model.chains(
                    self._for_model(histories), width, item_filter, no_repeat
                )
            return Chains(items.cpu(), scores.cpu())

        def next_items(position: int, longer: Histories, open_to: ItemFilter) -> RankedLists:
            def search(batch: Histories, own_filter: ItemFilter) -> RankedLists:
                found = self.check_predicts_chains().next_items(batch, width, own_filter, position)
                return RankedLists.stack([found])

            found = self._ask_model(search, longer, open_to, (1, width))
            return self._reranked(longer, found, width, open_to).step(0)

        rows = model.batch_rows()
        return search_chains(
            next_items, histories, model.steps, width, item_filter, no_repeat, rows
        )
