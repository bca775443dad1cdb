"""GCB as a RecBole model: a tokenizer, and a generator of its semantic IDs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_ext.config.config import Config
from recbole_ext.data.batches import FUTURE, Batches, PrefixBatches, WindowBatches
from recbole_ext.data.dataset import Catalogue, EventDataset
from recbole_ext.data.histories import Histories
from recbole_ext.hardware import room
from recbole_ext.model.base import TrainedRecommender, in_batches
from recbole_ext.model.gcb.chains import search_chains
from recbole_ext.model.gcb.generator import StepGenerator
from recbole_ext.model.gcb.t5 import T5Generator
from recbole_ext.model.ranking import Chains, ItemFilter, RankedLists
from recbole_ext.semantic_id.tokenizer import ItemTokenizer

_VECTOR_VALUES = 1 << 25
_BEAMS_AT_ONCE = {"steps": 1 << 14, "t5": 1 << 10}
_READ_ONLY_BY = {
    "steps": (
        *("decoder_size", "input_dropout_prob", "id_dropout_prob", "temperature", "negatives"),
        *("code_loss_weight", "rerank", "code_score_weight", "evidence_weight", "use_codes"),
        *("step_lists", "chain_beams"),
    ),
    "t5": ("head_size", "constrained", "train_examples"),
}


class GCB(TrainedRecommender):
    """Huang et al., "Generative Chain of Behavior for User Trajectory Prediction"."""

    generator: StepGenerator | T5Generator

    def __init__(self, config: Config, dataset: Catalogue) -> None:
        super().__init__(config, dataset)
        if config["vector_size"] is None:
            config["vector_size"] = int(np.clip(_VECTOR_VALUES // self.n_items // 32 * 32, 64, 384))
        self.tokenizer = ItemTokenizer(config)
        is_t5 = config["generator"] == "t5"
        self.generator = T5Generator(config) if is_t5 else StepGenerator(config, self.n_items)

    def prepare(self, dataset: EventDataset, train: Histories) -> None:
        for generator, keys in _READ_ONLY_BY.items():
            if generator != self.config["generator"]:
                self.config.refuse_changed(keys, f"unless generator is {generator}")
        self.tokenizer.fit(dataset, train)
        if isinstance(self.generator, StepGenerator):
            self.generator.evidence.fit(train, self.n_items)

    def ranking_choices(self) -> list[dict[str, Any]]:
        reranks = self.config["generator"] == "steps" and self.config["rerank"]
        if reranks and self.config["evidence_weight"] == "auto":
            return [{"evidence_weight": weight} for weight in (0.0, 0.4, 1.0)]
        return []

    def batches(self, train: Histories) -> Batches:
        if isinstance(self.generator, T5Generator):
            return PrefixBatches(
                train, self.config, self.steps, self.config["train_examples"] == "last"
            )
        return WindowBatches(train, self.config, self.steps)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        return self.generator.loss(*self._history(interaction), interaction[FUTURE], self.tokenizer)

    def step_scores(self, interaction: Interaction) -> Iterator[Tensor]:
        """What a beam as wide as the catalogue gives each item."""
        history, lengths = self._history(interaction)
        everything = ItemFilter(
            history.new_ones(self.n_items, dtype=torch.bool), lengths[:0], lengths[:0]
        )
        for items, scores in self._lists(history, lengths, self.n_items, everything):
            yield torch.full_like(scores, -torch.inf).scatter(1, items, scores)

    def rank(self, histories: Histories, topk: int, wanted: ItemFilter) -> RankedLists:
        if self.config["step_lists"] == "chains":
            return self.chains(histories, topk, wanted, no_repeat=False).step_lists(topk)
        history = self._history(self.interaction(histories))
        return RankedLists.stack(list(self._lists(*history, topk, wanted)))

    @property
    def chain_width(self) -> int:
        return self.config["beams" if isinstance(self.generator, T5Generator) else "chain_beams"]

    def chains(
        self, histories: Histories, topk: int, wanted: ItemFilter, no_repeat: bool
    ) -> Chains:
        """All the beams of a joint search over k items, which are at least `topk`."""
        width = max(topk, self.chain_width)
        if isinstance(generator := self.generator, T5Generator):
            history = self._history(self.interaction(histories))
            return generator.chains(*history, width, wanted, no_repeat, self.tokenizer)

        def next_items(step: int, longer: Histories, open_to: ItemFilter) -> RankedLists:
            # After the first step every chain has a search of its own, which can be narrower.
            beams = self.config["beams"] // (3 if step else 1)
            history = self._history(self.interaction(longer))
            return next(generator.rank(*history, width, beams, open_to, self.tokenizer))

        recent = histories.last(self.max_seq_length)
        return search_chains(
            next_items, recent, self.steps, width, wanted, no_repeat, self.batch_rows()
        )

    def chain_batches(
        self,
        histories: Histories,
        topk: int,
        exclude_seen: bool,
        allowed: Tensor | None,
        no_repeat: bool,
    ) -> Iterator[tuple[slice, Chains]]:
        """As `ranked_batches`, for the best `topk` chains."""

        def search(batch: Histories, wanted: ItemFilter) -> Chains:
            return self.chains(batch, topk, wanted, no_repeat).best(topk)

        return in_batches(self, histories, search, exclude_seen, allowed, self.chain_rows(topk))

    def chain_rows(self, topk: int) -> int:
        return max(1, self.batch_rows() * 32 // max(32, topk))

    def add_items(self, vectors: Tensor) -> None:
        """Number new items after the old. They have codes and a vector, but no id embedding."""
        self.tokenizer.extend(vectors)
        if isinstance(self.generator, StepGenerator):
            self.generator.extend(len(vectors))
        self.n_items += len(vectors)

    def item_table(self, dataset: EventDataset) -> dict[str, np.ndarray]:
        codes, text = self.tokenizer.codes[1:].tolist(), dataset.item_text[1:]
        spelled = np.array([" ".join(map(str, row)) for row in codes])
        ids = {"item_id": dataset.items.tokens[1:], "semantic_id": spelled}
        return ids | {name: text[name].to_numpy() for name in text if name not in ids}

    def batch_rows(self) -> int:
        rows = _BEAMS_AT_ONCE[self.config["generator"]] * room(self.device) // self.config["beams"]
        return min(self.config["eval_batch_size"], max(1, rows))

    def _lists(
        self, history: Tensor, lengths: Tensor, topk: int, wanted: ItemFilter
    ) -> Iterator[RankedLists]:
        beams = self.config["beams"]
        if isinstance(self.generator, StepGenerator):
            return self.generator.rank(history, lengths, topk, beams, wanted, self.tokenizer)
        items, scores = self.generator.chains(
            history, lengths, max(topk, beams), wanted, False, self.tokenizer
        ).step_lists(topk)
        return map(RankedLists, items.unbind(1), scores.unbind(1))

    def _history(self, interaction: Interaction) -> tuple[Tensor, Tensor]:
        return interaction[self.ITEM_SEQ], interaction[self.ITEM_SEQ_LEN]
