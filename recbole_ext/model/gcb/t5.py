"""The paper's generator (Eq. 14 to 20): T5 reads the history's codes and writes the chain's."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_ext.data.batches import FUTURE, Batches, PrefixBatches
from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.histories import Histories
from recbole_ext.items.trie import CodeTrie
from recbole_ext.model.base import Choices
from recbole_ext.model.gcb.model import GCB
from recbole_ext.model.gcb.search import Beams, barred_pairs, close_dead_ends
from recbole_ext.model.gcb.settings import T5Settings
from recbole_ext.model.gcb.t5_layers import LeanT5
from recbole_ext.model.lists import Chains, ItemFilter, RankedLists, by_row
from recbole_ext.system.hardware import chunk_multiplier

START, END, FIRST_CODE = 0, 1, 2
_IGNORED = -100
_ROWS_AT_ONCE = 64


class T5GCB(GCB):
    """Each level's codes are tokens of their own. Collision codes past the last token share it."""

    settings_class = T5Settings
    settings: T5Settings
    beams_at_once = 1 << 10

    def __init__(self, settings: T5Settings, catalogue: Catalogue, choices: Choices) -> None:
        from transformers import T5Config, T5ForConditionalGeneration

        super().__init__(settings, catalogue, choices)
        self.size = settings.codebook_size
        self.levels = settings.code_levels + 1
        shape = T5Config(
            vocab_size=FIRST_CODE + self.levels * self.size,
            d_model=settings.hidden_size,
            d_kv=settings.head_size,
            d_ff=settings.inner_size,
            num_layers=settings.n_layers,
            num_heads=settings.n_heads,
            dropout_rate=settings.hidden_dropout_prob,
        )
        shape.decoder_start_token_id = START
        self.lean = LeanT5(T5ForConditionalGeneration(shape))

    def tokens(self, items: Tensor) -> Tensor:
        """[rows, items] -> [rows, items * levels], with 0 for padding"""
        tokens = self.tokenizer.codes[items].clamp(max=self.size - 1) + self._first_tokens(
            items.device
        )
        return (tokens * (items > 0)[:, :, None]).flatten(1)

    def labels(self, future: Tensor) -> Tensor:
        """The chain's tokens and an end token. A chain that is cut short has no end."""
        labels = torch.cat([self.tokens(future), END * (future[:, -1:] > 0)], dim=1)
        return labels.masked_fill(labels == 0, _IGNORED)

    def logits(self, history: Tensor, lengths: Tensor, labels: Tensor) -> Tensor:
        """By teacher forcing. -> [rows, labels, vocabulary]"""
        inputs = F.pad(labels[:, :-1].clamp(min=0), (1, 0), value=START)
        order, parts = lengths.argsort(stable=True), []
        # Histories of one length waste no attention.
        for rows in order.split(_ROWS_AT_ONCE * chunk_multiplier(order.device)):
            memory = self.lean.encode(self.tokens(history[rows]), lengths[rows] * self.levels)
            parts.append(self.lean.decode(inputs[rows], memory)[0])
        return torch.cat(parts).index_select(0, order.argsort())

    def batches(self, train: Histories) -> Batches:
        last_only = self.settings.train_examples == "last"
        return PrefixBatches(train, self.settings, self.steps, last_only)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        """Eq. 18, as a mean over tokens."""
        labels = self.labels(interaction[FUTURE])
        logits = self.logits(*self._history(interaction), labels)
        return F.cross_entropy(logits.flatten(0, 1), labels.flatten())

    def rank(self, histories: Histories, topk: int, item_filter: ItemFilter) -> RankedLists:
        width = max(topk, self.settings.beams)
        return self.chains(histories, width, item_filter, no_repeat=False).step_lists(topk)

    def chain_width(self) -> int:
        return self.settings.beams

    def next_items(
        self, histories: Histories, count: int, item_filter: ItemFilter, position: int
    ) -> RankedLists:
        return self.rank(histories, count, item_filter).step(0).normalized()

    def chains(
        self, histories: Histories, width: int, item_filter: ItemFilter, no_repeat: bool
    ) -> Chains:
        return self._chains(self.interaction(histories), width, item_filter, no_repeat)

    def step_scores(self, interaction: Interaction) -> Iterator[Tensor]:
        """Each step's items in the beams, with the score of their best chain; others get -inf."""
        width, rows = self.settings.beams, self.batch_rows()
        scores = torch.full(
            (self.steps, len(interaction), self.n_items), -torch.inf, device=self.device
        )
        for start in range(0, len(interaction), rows):
            part = interaction[start : start + rows]
            found = self._chains(part, width, ItemFilter.nothing(self.device), False).step_lists(
                width
            )
            scores[:, start : start + rows].scatter_(2, *(t.transpose(0, 1) for t in found))
        return iter(scores)

    def _chains(
        self, interaction: Interaction, width: int, item_filter: ItemFilter, no_repeat: bool
    ) -> Chains:
        """Eq. 20. A chain with an ID that is no item's is dropped."""
        items, _, scores = self.beams(*self._history(interaction), width, item_filter, no_repeat)
        return Chains(items, scores.masked_fill((items == 0).any(dim=2), -torch.inf)).best(width)

    def beams(
        self,
        history: Tensor,
        lengths: Tensor,
        width: int,
        item_filter: ItemFilter,
        no_repeat: bool,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Eq. 19: each beam's items, tokens and score. A filter implies the trie."""
        trie, size = self.tokenizer.trie, len(history)
        constrained = self.settings.constrained or no_repeat or not item_filter.bars_nothing
        memory = self.lean.encode(self.tokens(history), lengths * self.levels)
        past = None
        tokens, items = history.new_full((size, 1, 1), START), history.new_zeros(size, 1, 0)
        scores, nodes = torch.zeros(size, 1, device=history.device), history.new_zeros(size, 1)
        for depth in self._depths():
            logits, past = self.lean.decode(tokens[:, :, -1].reshape(-1, 1), memory, past)
            totals = logits[:, 0].log_softmax(dim=1) + scores.view(-1, 1)
            if constrained:
                open_to = item_filter.for_beams(items, no_repeat)
                scores, parents, nodes = self._along_trie(
                    totals, nodes * (depth > 0), depth, width, trie, open_to
                )
                chosen = self._token_of(nodes, depth, trie)
            else:
                totals[:, END] = -torch.inf
                scores, best = totals.view(size, -1).topk(min(width, totals.numel() // size), dim=1)
                parents, chosen = best // totals.shape[1], best % totals.shape[1]
            kept = (
                parents + tokens.shape[1] * torch.arange(size, device=parents.device)[:, None]
            ).flatten()
            past = [
                (keys.index_select(0, kept), values.index_select(0, kept)) for keys, values in past
            ]
            tokens = torch.cat(
                [tokens.take_along_dim(parents[:, :, None], 1), chosen[:, :, None]], dim=2
            )
            items = items.take_along_dim(parents[:, :, None], 1)
            if depth == self.levels - 1:
                spelled = trie.items[nodes] if constrained else self._item_of(tokens, trie)
                items = torch.cat([items, spelled[:, :, None]], dim=2)
        return items, tokens[:, :, 1:], scores

    def _along_trie(
        self,
        totals: Tensor,
        nodes: Tensor,
        depth: int,
        width: int,
        trie: CodeTrie,
        item_filter: ItemFilter,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each history's best children: scores, beams and nodes. -> 3 x [rows, up to width]"""
        size, beams = nodes.shape
        parents, children, _ = trie.expand(depth, nodes.flatten())
        found = Beams(parents, children, totals[parents, self._token_of(children, depth, trie)])
        close_dead_ends(
            found, trie, depth, item_filter.allowed, barred_pairs(item_filter, len(trie.items) + 1)
        )
        table, starts = by_row(parents // beams, found.scores, size, -torch.inf)
        scores, best = table.topk(min(width, table.shape[1]), dim=1)
        best = starts[:, None] + best * scores.isfinite()
        return scores, parents[best] % beams, children[best]

    def _depths(self) -> Iterator[int]:
        return (depth for _ in range(self.settings.target_len) for depth in range(self.levels))

    def _first_tokens(self, device: torch.device) -> Tensor:
        return FIRST_CODE + self.size * torch.arange(self.levels, device=device)

    def _token_of(self, nodes: Tensor, depth: int, trie: CodeTrie) -> Tensor:
        codes = trie.levels[depth].paths[nodes, depth].clamp(max=self.size - 1)
        return codes + FIRST_CODE + depth * self.size

    def _item_of(self, tokens: Tensor, trie: CodeTrie) -> Tensor:
        codes = tokens[:, :, -self.levels :] - self._first_tokens(tokens.device)
        return trie.find(codes.masked_fill(codes >= self.size, -1))
