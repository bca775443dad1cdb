"""What GCB's two generators share: item vectors, and the semantic IDs that are made from them."""

import numpy as np
import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.histories import Histories
from recbole_ext.items.cooccurrence import neighbor_counts
from recbole_ext.items.stand_ins import StandIns, find_stand_ins
from recbole_ext.items.tokenizer import ItemTokenizer
from recbole_ext.items.vectors import ItemVectors, default_vector_size
from recbole_ext.model.base import Choices, TrainedRecommender
from recbole_ext.model.gcb.settings import GCBSettings
from recbole_ext.system.hardware import chunk_multiplier

# By the targets in an epoch. More gained little on validation, beside the ranker.
_EPOCHS = {20_000: 16, 130_000: 11, 250_000: 5, 1_300_000: 2, 2_000_000: 1}


class GCB(TrainedRecommender):
    """Huang et al., "Generative Chain of Behavior for User Trajectory Prediction"."""

    settings: GCBSettings
    is_thread_safe = True
    beams_at_once: int

    def __init__(self, settings: GCBSettings, catalogue: Catalogue, choices: Choices) -> None:
        super().__init__(settings, catalogue, choices)
        size = settings.vector_size or default_vector_size(self.n_items)
        self.item_vectors = ItemVectors(settings, self.choices.setdefault("vector_size", size))
        self.tokenizer = ItemTokenizer(settings, self.item_vectors.size)
        self.n_candidates = settings.beams

    def prepare(self, catalogue: Catalogue, train: Histories) -> None:
        neighbors = neighbor_counts(train, self.n_items)
        self.item_vectors.fit(catalogue, neighbors)
        self.tokenizer.fit(self.item_vectors, neighbors, catalogue.items.ids)
        self.tokenizer.count(train)

    def inherit(self, earlier: "GCB", catalogue: Catalogue, train: Histories) -> None:
        """No item's vector or semantic ID moves."""
        self.copy_weights(earlier)
        neighbors = neighbor_counts(train, self.n_items)
        self.item_vectors.load_state_dict(earlier.item_vectors.state_dict())
        self.item_vectors.cover(catalogue, neighbors)
        self.tokenizer.load_state_dict(earlier.tokenizer.state_dict())
        self.tokenizer.cover(self.item_vectors, neighbors, catalogue.items.ids)
        self.tokenizer.count(train)

    @torch.no_grad()
    def add_items(self, vectors: Tensor, ids: list[str]) -> None:
        vectors, first = vectors.to(self.device), self.n_items
        stand_ins = self._stand_ins(vectors)
        self.item_vectors.append(vectors)
        self.tokenizer.append(vectors, stand_ins.items[:, 0], ids)
        self.n_items += len(vectors)
        self._borrow(torch.arange(first, self.n_items, device=self.device), stand_ins)

    @torch.no_grad()
    def treat_as_new(self, items: Tensor) -> None:
        items = items.to(self.device)
        self._borrow(items, self._stand_ins(self.item_vectors.values[items]))

    def default_epochs(self, n_targets: int) -> int:
        sizes, epochs = zip(*_EPOCHS.items(), strict=True)
        return round(float(np.interp(np.log(n_targets), np.log(sizes), epochs)))

    def get_item_vectors(self) -> ItemVectors:
        return self.item_vectors

    def get_tokenizer(self) -> ItemTokenizer:
        return self.tokenizer

    def batch_rows(self) -> int:
        rows = self.beams_at_once * chunk_multiplier(self.device) // self.settings.beams
        return min(self.settings.eval_batch_size, max(1, rows))

    def _stand_ins(self, vectors: Tensor) -> StandIns:
        return find_stand_ins(vectors, self.item_vectors.values, self.tokenizer.counts)

    def _borrow(self, items: Tensor, stand_ins: StandIns) -> None:
        """Give items that have no events what their stand-ins have learnt."""
        self.tokenizer.count_as_new(items)

    def _history(self, interaction: Interaction) -> tuple[Tensor, Tensor]:
        return interaction[self.ITEM_SEQ], interaction[self.ITEM_SEQ_LEN]
