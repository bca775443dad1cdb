"""GCB's default generator: encode the history, generate semantic IDs, rerank their items."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recbole_ext.config.config import Config
from recbole_ext.model.candidates import draw_candidates
from recbole_ext.model.gcb.decoder import CodeDecoder
from recbole_ext.model.gcb.encoder import DISTANCES, HistoryEncoder, distance_buckets
from recbole_ext.model.gcb.items import ItemEmbedding
from recbole_ext.model.gcb.search import Beams, search
from recbole_ext.model.packing import Packing, pack
from recbole_ext.model.products import look_up
from recbole_ext.model.ranking import ItemFilter, RankedLists, best_of
from recbole_ext.model.softmax import Bonus, softmax_loss
from recbole_ext.semantic_id.tokenizer import ItemTokenizer
from recbole_ext.semantic_id.trie import Children


class StepGenerator(nn.Module):
    """Models the item j steps ahead, for each j, straight from the history's state."""

    def __init__(self, config: Config, n_items: int) -> None:
        super().__init__()
        self.config, width = config, config["hidden_size"]
        self.items = ItemEmbedding(config, n_items)
        self.encoder = HistoryEncoder(config)
        self.steps = nn.Parameter(torch.randn(config["target_len"], width))
        self.ahead = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
        self.decoder = CodeDecoder(config)
        self.repeats = nn.Linear(width, DISTANCES)
        nn.init.zeros_(self.repeats.weight)

    def loss(
        self, history: Tensor, lengths: Tensor, future: Tensor, tokenizer: ItemTokenizer
    ) -> Tensor:
        """Every prefix and every step in one pass. [rows, window], [rows], [rows, window, k]"""
        packing = pack(lengths)
        history, future = packing.take(history), packing.take(future).flatten(0, 1)
        slots, steps = future.nonzero(as_tuple=True)
        targets = future[slots, steps]
        # Each event once: those that have no step after them in the window are only targets.
        needed = torch.cat([history[history > 0], future[packing.last].flatten()])
        needed = torch.cat([needed, targets[~torch.isin(targets, needed)].unique()])
        candidates = draw_candidates(needed, tokenizer.counts, self.config["negatives"])
        table, history = self.items(candidates.items, tokenizer), candidates.index(history)

        states = self.encoder(look_up(table, history), packing)
        states = self._ahead(states.index_select(0, slots), steps)
        code_loss = -self.decoder.log_likelihood(states, targets, tokenizer).sum()
        bonus = self._repeat_bonus(states, _latest_first(history, packing, slots))
        rerank_loss = softmax_loss(
            self._queries(states), table, candidates.index(targets), candidates.bias(), bonus
        )
        loss: Tensor = rerank_loss + self.config["code_loss_weight"] * code_loss
        return loss / len(targets)

    def rank(
        self,
        history: Tensor,
        lengths: Tensor,
        topk: int,
        wanted: ItemFilter,
        tokenizer: ItemTokenizer,
    ) -> Iterator[RankedLists]:
        """One step's lists after another, with log-probabilities as scores."""
        width = max(topk, self.config["beams"])
        for states, seen in self._step_states(history, lengths, tokenizer):
            items, scores = self._generate(states, width, wanted, tokenizer)
            if self.config["rerank"]:
                scores = self._rerank(states, seen, items, scores, tokenizer)
            yield best_of(scores, items, topk)

    def score_all(
        self, history: Tensor, lengths: Tensor, tokenizer: ItemTokenizer
    ) -> Iterator[Tensor]:
        """What `rank` would give every item if the beam held the whole catalogue."""
        n_items, nothing = len(tokenizer.codes), lengths[:0]
        for states, seen in self._step_states(history, lengths, tokenizer):
            items, scores = self._generate(
                states, n_items, ItemFilter(None, nothing, nothing), tokenizer
            )
            if self.config["rerank"]:
                scores = self._rerank(states, seen, items, scores, tokenizer)
            yield scores.new_full((len(states), n_items), -torch.inf).scatter(1, items, scores)

    def _step_states(
        self, history: Tensor, lengths: Tensor, tokenizer: ItemTokenizer
    ) -> Iterator[tuple[Tensor, Tensor]]:
        packing = pack(lengths)
        history = packing.take(history)
        items, index = history.unique(return_inverse=True)
        states = self.encoder(look_up(self.items(items, tokenizer), index), packing)[packing.last]
        seen = _latest_first(history, packing, packing.last)
        for step in range(len(self.steps)):
            yield self._ahead(states, torch.full_like(lengths, step)), seen

    def _ahead(self, states: Tensor, steps: Tensor) -> Tensor:
        shift: Tensor = self.ahead(states + self.steps.index_select(0, steps))
        return states + shift

    def _generate(
        self, states: Tensor, width: int, wanted: ItemFilter, tokenizer: ItemTokenizer
    ) -> tuple[Tensor, Tensor]:
        context = self.decoder.project(states)

        def score(depth: int, beams: Beams, children: Children) -> Tensor:
            if depth == 0:
                return self.decoder.first(context, tokenizer).flatten()
            return self.decoder.following(context, beams.rows, depth, children, tokenizer)

        return search(tokenizer.trie, len(states), score, width, wanted)

    def _rerank(
        self,
        states: Tensor,
        seen: Tensor,
        items: Tensor,
        generated: Tensor,
        tokenizer: ItemTokenizer,
    ) -> Tensor:
        distinct, index = items.unique(return_inverse=True)
        vectors = look_up(self.items(distinct, tokenizer), index)  # [rows, beams, d]
        scores = (vectors * self._queries(states)[:, None]).sum(dim=2)
        bonus = self._repeat_bonus(states, seen)
        scores += ((items[:, :, None] == seen[:, None]) * bonus.values[:, None]).sum(dim=2)
        scores = scores.lerp(generated, self.config["code_score_weight"]).masked_fill(
            items == 0, -torch.inf
        )
        return scores.log_softmax(dim=1).masked_fill(items == 0, -torch.inf)

    def _queries(self, states: Tensor) -> Tensor:
        queries: Tensor = F.normalize(states.float(), dim=1) / self.config["temperature"]
        return queries

    def _repeat_bonus(self, states: Tensor, seen: Tensor) -> Bonus:
        """Learnt for each distance back: people rebuy groceries, and never review a thing twice."""
        buckets = distance_buckets(torch.arange(seen.shape[1], device=seen.device))
        return Bonus(seen, self.repeats(states).float().index_select(1, buckets))


def _latest_first(history: Tensor, packing: Packing, slots: Tensor) -> Tensor:
    """The items up to each slot, backwards, padded with 0. -> [slots, width]"""
    back = torch.arange(history.shape[1], device=history.device)
    inside = back <= packing.positions.flatten()[slots, None]
    return history.flatten()[(slots[:, None] - back).clamp(min=0)] * inside
