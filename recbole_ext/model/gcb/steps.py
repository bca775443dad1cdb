"""GCB's default generator: encode the history, generate semantic IDs, rerank their items."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_ext.data.batches import AGES, FUTURE, GAPS, Batches, WindowBatches
from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.histories import Histories
from recbole_ext.items.stand_ins import StandIns
from recbole_ext.items.trie import Children
from recbole_ext.model.base import Choices
from recbole_ext.model.gcb.decoder import CodeDecoder
from recbole_ext.model.gcb.encoder import DISTANCES, HistoryEncoder, distance_buckets
from recbole_ext.model.gcb.items import ItemEmbedding
from recbole_ext.model.gcb.model import GCB
from recbole_ext.model.gcb.search import Beams, search
from recbole_ext.model.gcb.settings import StepSettings
from recbole_ext.model.layers.embedding_cache import CachedEmbeddings
from recbole_ext.model.layers.linear import Linear
from recbole_ext.model.layers.matmul import dot_products, look_up
from recbole_ext.model.layers.negatives import draw_candidates
from recbole_ext.model.layers.packing import Packing, pack
from recbole_ext.model.layers.softmax import Bonus, softmax_loss
from recbole_ext.model.layers.steps import StepShift
from recbole_ext.model.layers.time_gaps import TimeGaps
from recbole_ext.model.lists import ItemFilter, RankedLists, best_of_normalized, top_items


class StepGCB(GCB, CachedEmbeddings):
    """Models the item j steps ahead, for each j, straight from the history's state."""

    settings_class = StepSettings
    settings: StepSettings
    beams_at_once = 1 << 14

    def __init__(self, settings: StepSettings, catalogue: Catalogue, choices: Choices) -> None:
        super().__init__(settings, catalogue, choices)
        self.items = ItemEmbedding(settings, self.n_items, self.item_vectors.size)
        self.encoder = HistoryEncoder(settings)
        self.ahead = StepShift(self.steps, settings.hidden_size)
        self.decoder = CodeDecoder(settings) if settings.use_codes else None
        self.repeats = Linear(settings.hidden_size, DISTANCES)
        nn.init.zeros_(self.repeats.weight)
        timed = settings.time_gaps and settings.split == "date"
        self.time_gaps = TimeGaps(settings.hidden_size) if timed else None

    def prepare(self, catalogue: Catalogue, train: Histories) -> None:
        super().prepare(catalogue, train)
        if self.time_gaps:
            self.time_gaps.prepare(train)

    def inherit(self, earlier: GCB, catalogue: Catalogue, train: Histories) -> None:
        super().inherit(earlier, catalogue, train)
        if self.time_gaps:
            self.time_gaps.prepare(train)

    def batches(self, train: Histories) -> Batches:
        return WindowBatches(train, self.settings, self.steps)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        """Every prefix and every step in one pass."""
        history, lengths = self._history(interaction)
        packing = pack(lengths)
        history, future = packing.take(history), packing.take(interaction[FUTURE]).flatten(0, 1)
        slots, steps = future.nonzero(as_tuple=True)
        targets = future[slots, steps]
        # Each event once: those that have no step after them in the window are only targets.
        needed = torch.cat([history[history > 0], future[packing.last].flatten()])
        needed = torch.cat([needed, targets[~torch.isin(targets, needed)].unique()])
        candidates = draw_candidates(needed, self.tokenizer.shares, self.settings.negatives)
        table, history = self.embed_items(candidates.items), candidates.places(history)

        states = self.ahead(
            self._encode(look_up(table, history), interaction, packing, slots), steps
        )
        seen = _latest_first(history, packing, slots)
        bonus = Bonus(seen, self._repeat_bonus(states, seen) + candidates.certain(seen))
        loss = softmax_loss(
            self._queries(states), table, candidates.places(targets), candidates.bias(), bonus
        )
        if self.decoder:
            context = self.decoder.context(states, self.items.codes)
            likelihood = self.decoder.log_likelihood(context, targets, self.tokenizer).sum()
            loss = loss - self.settings.code_loss_weight * likelihood
        return loss / len(targets)

    def rank(self, histories: Histories, topk: int, item_filter: ItemFilter) -> RankedLists:
        width = max(topk, self.settings.beams)
        lists = self._lists(self.interaction(histories), topk, width, item_filter)
        return RankedLists.stack(list(lists))

    def chain_width(self) -> int:
        return self.settings.chain_beams

    def next_items(
        self, histories: Histories, count: int, item_filter: ItemFilter, position: int
    ) -> RankedLists:
        # After the first item every chain has a search of its own, which can be narrower.
        width = max(count, self.settings.beams // (3 if position else 1))
        return next(self._lists(self.interaction(histories), width, width, item_filter))

    def step_scores(self, interaction: Interaction) -> Iterator[Tensor]:
        """What a beam as wide as the catalogue gives each item."""
        rows = max(1, self.beams_at_once * 16 // self.n_items)
        parts = [
            list(self._exhaustive_scores(interaction[start : start + rows]))
            for start in range(0, len(interaction), rows)
        ]
        return map(torch.cat, zip(*parts, strict=True))

    def embed_items(self, items: Tensor) -> Tensor:
        embedded: Tensor = self.items(items, self.item_vectors.values, self.tokenizer.codes)
        return embedded

    def _borrow(self, items: Tensor, stand_ins: StandIns) -> None:
        super()._borrow(items, stand_ins)
        self.items.grow(self.n_items)
        known, places = stand_ins.items.unique(return_inverse=True)
        table = self.eval().embed_items(known)
        means = F.embedding_bag(places, table, mode="sum", per_sample_weights=stand_ins.weights)
        self.items.point(items, means, self.item_vectors.values, self.tokenizer.codes)
        self._embedded = None

    def _exhaustive_scores(self, interaction: Interaction) -> Iterator[Tensor]:
        everything = ItemFilter.nothing(self.device)
        for items, scores in self._lists(interaction, self.n_items, self.n_items, everything):
            yield torch.full_like(scores, -torch.inf).scatter(1, items, scores)

    def _lists(
        self, interaction: Interaction, topk: int, width: int, item_filter: ItemFilter
    ) -> Iterator[RankedLists]:
        """One step's lists after another, with log-probabilities in the beam as scores."""
        for states, seen in self._step_states(interaction):
            if self.decoder:
                items, scores = self._generate(self.decoder, states, width, item_filter)
            else:
                items, scores = self._score_every_item(states, width, item_filter)
            if self.decoder and self.settings.rerank:
                scores = self._rescore(states, items, scores)
            bonus = self._repeat_bonus(states, seen)
            scores = scores + ((items[:, :, None] == seen[:, None]) * bonus[:, None]).sum(dim=2)
            yield best_of_normalized(scores, items, topk)

    def _encode(
        self, inputs: Tensor, interaction: Interaction, packing: Packing, slots: Tensor
    ) -> Tensor:
        """The state after the event in each of these slots. [bins, width, d] -> [slots, d]"""
        if self.time_gaps:
            inputs = inputs + self.time_gaps.before(packing.take(interaction[GAPS]))
        states: Tensor = self.encoder(inputs, packing).index_select(0, slots)
        if self.time_gaps:
            waits = packing.take(interaction[GAPS][:, 1:]).flatten()[slots]
            ages = (
                packing.take(interaction[AGES]).flatten()[slots]
                if AGES in interaction
                else 0 * waits
            )
            states = states + self.time_gaps.until_target(waits, ages)
        return states

    def _step_states(self, interaction: Interaction) -> Iterator[tuple[Tensor, Tensor]]:
        history, lengths = self._history(interaction)
        packing = pack(lengths)
        history = packing.take(history)
        states = self._encode(
            look_up(*self.item_embeddings(history)), interaction, packing, packing.last
        )
        seen = _latest_first(history, packing, packing.last)
        for step in range(self.steps):
            yield self.ahead(states, torch.full_like(lengths, step)), seen

    def _generate(
        self, decoder: CodeDecoder, states: Tensor, width: int, item_filter: ItemFilter
    ) -> tuple[Tensor, Tensor]:
        context, tokenizer = decoder.context(states, self.items.codes), self.tokenizer

        def score(depth: int, beams: Beams, children: Children) -> Tensor:
            if depth == 0:
                return decoder.first(context, tokenizer).flatten()
            return decoder.following(context, beams.rows, depth, children, tokenizer)

        return search(tokenizer.trie, len(states), score, width, item_filter)

    def _score_every_item(self, states: Tensor, width: int, item_filter: ItemFilter) -> RankedLists:
        """The control without semantic IDs, in the place of the beam."""
        table = self.embed_items(torch.arange(self.n_items, device=states.device))
        return top_items(item_filter.apply(dot_products(self._queries(states), table)), width)

    def _rescore(self, states: Tensor, items: Tensor, scores: Tensor) -> Tensor:
        """Mix the codes' log-probabilities with the cosines between history and item."""
        found = look_up(*self.item_embeddings(items))
        cosines = (found @ self._queries(states)[:, :, None])[:, :, 0]
        return cosines.lerp(scores.nan_to_num(neginf=0), self.settings.code_score_weight)

    def _queries(self, states: Tensor) -> Tensor:
        queries: Tensor = F.normalize(states.float(), dim=1) / self.settings.temperature
        return queries

    def _repeat_bonus(self, states: Tensor, seen: Tensor) -> Tensor:
        """Learnt for each distance back: people rebuy groceries, and never review a thing twice."""
        buckets = distance_buckets(torch.arange(seen.shape[1], device=seen.device))
        return self.repeats(states).float().index_select(1, buckets)


def _latest_first(history: Tensor, packing: Packing, slots: Tensor) -> Tensor:
    """The items up to each slot, backwards, padded with 0. -> [slots, width]"""
    back = torch.arange(history.shape[1], device=history.device)
    inside = back <= packing.positions.flatten()[slots, None]
    return history.flatten()[(slots[:, None] - back).clamp(min=0)] * inside
