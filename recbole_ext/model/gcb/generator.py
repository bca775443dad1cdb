"""GCB's default generator: encode the history, generate semantic IDs, rerank their items."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recbole_ext.config.config import Config
from recbole_ext.model.candidates import draw_candidates
from recbole_ext.model.gcb.decoder import CodeDecoder
from recbole_ext.model.gcb.encoder import DISTANCES, HistoryEncoder, distance_buckets
from recbole_ext.model.gcb.evidence import COMPARED, Evidence
from recbole_ext.model.gcb.items import ItemEmbedding
from recbole_ext.model.gcb.search import Beams, search
from recbole_ext.model.item_table import ItemTable
from recbole_ext.model.packing import Packing, pack
from recbole_ext.model.products import dot_products, look_up
from recbole_ext.model.ranking import ItemFilter, RankedLists, best_of, top_items
from recbole_ext.model.softmax import Bonus, softmax_loss
from recbole_ext.model.steps import StepShift
from recbole_ext.semantic_id.tokenizer import ItemTokenizer
from recbole_ext.semantic_id.trie import Children


class StepGenerator(nn.Module):
    """Models the item j steps ahead, for each j, straight from the history's state."""

    def __init__(self, config: Config, n_items: int) -> None:
        super().__init__()
        self.config, width = config, config["hidden_size"]
        self.items = ItemEmbedding(config, n_items)
        self.encoder = HistoryEncoder(config)
        self.ahead = StepShift(config["target_len"], width)
        self.decoder = CodeDecoder(config) if config["use_codes"] else None
        self.evidence = Evidence()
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
        candidates = draw_candidates(needed, tokenizer.shares, self.config["negatives"])
        table, history = self.items(candidates.items, tokenizer), candidates.places(history)

        states = self.encoder(look_up(table, history), packing)
        states = self.ahead(states.index_select(0, slots), steps)
        seen = _latest_first(history, packing, slots)
        bonus = Bonus(seen, self._repeat_bonus(states, seen) + candidates.certain(seen))
        loss = softmax_loss(
            self._queries(states), table, candidates.places(targets), candidates.bias(), bonus
        )
        if self.decoder:
            context = self.decoder.context(states, self.items.codes)
            likelihood = self.decoder.log_likelihood(context, targets, tokenizer).sum()
            loss = loss - self.config["code_loss_weight"] * likelihood
        return loss / len(targets)

    def rank(
        self,
        history: Tensor,
        lengths: Tensor,
        topk: int,
        beams: int,
        wanted: ItemFilter,
        tokenizer: ItemTokenizer,
    ) -> Iterator[RankedLists]:
        """One step's lists after another, with log-probabilities as scores."""
        width = max(topk, beams)
        for states, seen in self._step_states(history, lengths, tokenizer):
            if self.decoder:
                items, scores = self._generate(self.decoder, states, width, wanted, tokenizer)
            else:
                items, scores = self._score_every_item(states, width, wanted, tokenizer)
            if self.config["rerank"]:
                scores = self._rerank(states, seen[:, :COMPARED], items, scores, tokenizer)
            bonus = self._repeat_bonus(states, seen)
            scores = scores + ((items[:, :, None] == seen[:, None]) * bonus[:, None]).sum(dim=2)
            missing = items == 0
            log_probs = scores.masked_fill(missing, -1e9).log_softmax(dim=1)
            yield best_of(log_probs.masked_fill(missing, -torch.inf), items, topk)

    def extend(self, n_new: int) -> None:
        self.items.ids = ItemTable(F.pad(self.items.ids.weight.data, (0, 0, 0, n_new)))
        self.evidence.extend(n_new)

    def _step_states(
        self, history: Tensor, lengths: Tensor, tokenizer: ItemTokenizer
    ) -> Iterator[tuple[Tensor, Tensor]]:
        packing = pack(lengths)
        history = packing.take(history)
        items, index = history.unique(return_inverse=True)
        states = self.encoder(look_up(self.items(items, tokenizer), index), packing)[packing.last]
        seen = _latest_first(history, packing, packing.last)
        for step in range(self.config["target_len"]):
            yield self.ahead(states, torch.full_like(lengths, step)), seen

    def _generate(
        self,
        decoder: CodeDecoder,
        states: Tensor,
        width: int,
        wanted: ItemFilter,
        tokenizer: ItemTokenizer,
    ) -> tuple[Tensor, Tensor]:
        context = decoder.context(states, self.items.codes)

        def score(depth: int, beams: Beams, children: Children) -> Tensor:
            if depth == 0:
                return decoder.first(context, tokenizer).flatten()
            return decoder.following(context, beams.rows, depth, children, tokenizer)

        return search(tokenizer.trie, len(states), score, width, wanted)

    def _score_every_item(
        self, states: Tensor, width: int, wanted: ItemFilter, tokenizer: ItemTokenizer
    ) -> RankedLists:
        """The control without semantic IDs, in the place of the beam."""
        table = self.items(torch.arange(len(tokenizer.codes), device=states.device), tokenizer)
        return top_items(wanted.apply(dot_products(self._queries(states), table)), width)

    def _rerank(
        self, states: Tensor, seen: Tensor, items: Tensor, scores: Tensor, tokenizer: ItemTokenizer
    ) -> Tensor:
        distinct, index = torch.cat([items, seen], dim=1).unique(return_inverse=True)
        embedded = look_up(self.items(distinct, tokenizer), index)
        found, met = embedded.split([items.shape[1], seen.shape[1]], dim=1)
        if self.decoder:
            cosines = (found @ self._queries(states)[:, :, None])[:, :, 0]
            scores = cosines.lerp(scores.nan_to_num(neginf=0), self.config["code_score_weight"])
        if (weight := self.config["evidence_weight"]) in (0, "auto"):
            return scores
        alike = look_up(tokenizer.vectors, items) @ look_up(tokenizer.vectors, seen).mT
        evidence: Tensor = self.evidence(seen, items, torch.stack([alike, found @ met.mT]))
        return scores + weight * evidence

    def _queries(self, states: Tensor) -> Tensor:
        queries: Tensor = F.normalize(states.float(), dim=1) / self.config["temperature"]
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
