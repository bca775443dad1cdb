"""The paper's generator (Eq. 14 to 20): T5 reads the history's codes and writes the chain's."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recbole_ext.config.config import Config
from recbole_ext.hardware import room
from recbole_ext.model.gcb.search import Beams, barred_pairs, by_row, close_dead_ends
from recbole_ext.model.gcb.t5_layers import LeanT5
from recbole_ext.model.ranking import Chains, ItemFilter
from recbole_ext.semantic_id.tokenizer import ItemTokenizer
from recbole_ext.semantic_id.trie import CodeTrie

START, END, FIRST_CODE = 0, 1, 2
_IGNORED = -100
_ROWS_AT_ONCE = 64


class T5Generator(nn.Module):
    """Each level's codes are tokens of their own. Collision codes past the last token share it."""

    def __init__(self, config: Config) -> None:
        from transformers import T5Config, T5ForConditionalGeneration

        super().__init__()
        self.config = config
        self.size = config["codebook_size"]
        self.levels = config["code_levels"] + 1
        shape = T5Config(
            vocab_size=FIRST_CODE + self.levels * self.size,
            d_model=config["hidden_size"],
            d_kv=config["head_size"],
            d_ff=config["inner_size"],
            num_layers=config["n_layers"],
            num_heads=config["n_heads"],
            dropout_rate=config["hidden_dropout_prob"],
        )
        shape.decoder_start_token_id = START
        self.lean = LeanT5(T5ForConditionalGeneration(shape))

    def tokens(self, items: Tensor, tokenizer: ItemTokenizer) -> Tensor:
        """[rows, items] -> [rows, items * levels], with 0 for padding"""
        tokens = tokenizer.codes[items].clamp(max=self.size - 1) + self._first_tokens(items.device)
        return (tokens * (items > 0)[:, :, None]).flatten(1)

    def labels(self, future: Tensor, tokenizer: ItemTokenizer) -> Tensor:
        """The chain's tokens and an end token. A chain that is cut short has no end."""
        labels = torch.cat([self.tokens(future, tokenizer), END * (future[:, -1:] > 0)], dim=1)
        return labels.masked_fill(labels == 0, _IGNORED)

    def logits(
        self, history: Tensor, lengths: Tensor, labels: Tensor, tokenizer: ItemTokenizer
    ) -> Tensor:
        """By teacher forcing. -> [rows, labels, vocabulary]"""
        inputs = F.pad(labels[:, :-1].clamp(min=0), (1, 0), value=START)
        order, parts = lengths.argsort(stable=True), []
        # Histories of one length waste no attention.
        for rows in order.split(_ROWS_AT_ONCE * room(order.device)):
            memory = self.lean.encode(
                self.tokens(history[rows], tokenizer), lengths[rows] * self.levels
            )
            parts.append(self.lean.decode(inputs[rows], memory)[0])
        return torch.cat(parts).index_select(0, order.argsort())

    def loss(
        self, history: Tensor, lengths: Tensor, future: Tensor, tokenizer: ItemTokenizer
    ) -> Tensor:
        """Eq. 18, as a mean over tokens. [rows, window], [rows], [rows, k]"""
        labels = self.labels(future, tokenizer)
        return F.cross_entropy(
            self.logits(history, lengths, labels, tokenizer).flatten(0, 1), labels.flatten()
        )

    def chains(
        self,
        history: Tensor,
        lengths: Tensor,
        width: int,
        wanted: ItemFilter,
        no_repeat: bool,
        tokenizer: ItemTokenizer,
    ) -> Chains:
        """Eq. 20. A chain with an ID that is no item's is dropped."""
        items, _, scores = self.beams(history, lengths, width, wanted, no_repeat, tokenizer)
        return Chains(items, scores.masked_fill((items == 0).any(dim=2), -torch.inf)).best(width)

    def beams(
        self,
        history: Tensor,
        lengths: Tensor,
        width: int,
        wanted: ItemFilter,
        no_repeat: bool,
        tokenizer: ItemTokenizer,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Eq. 19: each beam's items, tokens and score. A filter implies the trie."""
        trie, size = tokenizer.trie, len(history)
        constrained = self.config["constrained"] or no_repeat or not wanted.bars_nothing
        memory = self.lean.encode(self.tokens(history, tokenizer), lengths * self.levels)
        past = None
        tokens, items = history.new_full((size, 1, 1), START), history.new_zeros(size, 1, 0)
        scores, nodes = torch.zeros(size, 1, device=history.device), history.new_zeros(size, 1)
        for depth in self._depths():
            logits, past = self.lean.decode(tokens[:, :, -1].reshape(-1, 1), memory, past)
            totals = logits[:, 0].log_softmax(dim=1) + scores.view(-1, 1)
            if constrained:
                open_to = wanted.for_beams(items, no_repeat)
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
        wanted: ItemFilter,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each history's best children: scores, beams and nodes. -> 3 x [rows, up to width]"""
        size, beams = nodes.shape
        parents, children, _ = trie.expand(depth, nodes.flatten())
        found = Beams(parents, children, totals[parents, self._token_of(children, depth, trie)])
        close_dead_ends(
            found, trie, depth, wanted.allowed, barred_pairs(wanted, len(trie.items) + 1)
        )
        table, starts = by_row(parents // beams, found.scores, size, -torch.inf)
        scores, best = table.topk(min(width, table.shape[1]), dim=1)
        best = starts[:, None] + best * scores.isfinite()
        return scores, parents[best] % beams, children[best]

    def _depths(self) -> Iterator[int]:
        return (depth for _ in range(self.config["target_len"]) for depth in range(self.levels))

    def _first_tokens(self, device: torch.device) -> Tensor:
        return FIRST_CODE + self.size * torch.arange(self.levels, device=device)

    def _token_of(self, nodes: Tensor, depth: int, trie: CodeTrie) -> Tensor:
        codes = trie.levels[depth].paths[nodes, depth].clamp(max=self.size - 1)
        return codes + FIRST_CODE + depth * self.size

    def _item_of(self, tokens: Tensor, trie: CodeTrie) -> Tensor:
        codes = tokens[:, :, -self.levels :] - self._first_tokens(tokens.device)
        return trie.find(codes.masked_fill(codes >= self.size, -1))
