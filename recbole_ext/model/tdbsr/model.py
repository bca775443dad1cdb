"""TDBSR as a RecBole model. `_encode` is the paper's Figure 2."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from recbole.data.interaction import Interaction
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from recbole_ext.data.batches import BEHAVIORS, FUTURE, FUTURE_BEHAVIOR, Batches, PrefixBatches
from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.histories import Histories
from recbole_ext.errors import InputError
from recbole_ext.model.base import Choices, TrainedRecommender
from recbole_ext.model.layers.dropout import Dropout
from recbole_ext.model.layers.embedding_cache import CachedEmbeddings
from recbole_ext.model.layers.matmul import dot_products, look_up
from recbole_ext.model.layers.negatives import draw_candidates
from recbole_ext.model.layers.steps import StepShift
from recbole_ext.model.lists import RankedLists
from recbole_ext.model.tdbsr.diversity import diversity_features
from recbole_ext.model.tdbsr.events import (
    Group,
    Slots,
    bands_by_length,
    groups_by_length,
    in_batch_order,
    right_aligned,
)
from recbole_ext.model.tdbsr.index import ItemIndex, can_index
from recbole_ext.model.tdbsr.limits import check_size
from recbole_ext.model.tdbsr.losses import binary_loss, tied_loss
from recbole_ext.model.tdbsr.mask import MaskGenerator
from recbole_ext.model.tdbsr.outputs import Diversity, FreeOutputs, TiedOutputs
from recbole_ext.model.tdbsr.repeat import RepeatOrNew, mix_in, mix_in_found
from recbole_ext.model.tdbsr.settings import TDBSRSettings
from recbole_ext.model.tdbsr.tail_enhancement import TailEnhancedEmbedding
from recbole_ext.model.tdbsr.trend import AuxiliaryIntent, Gate, InterestTrend

INDEXED_CATALOGUE = 200_000


class Encoded(NamedTuple):
    """What the model makes of a batch of histories."""

    state: Tensor  # [rows, 2d]
    diversity: Diversity | None
    choice: Tensor | None  # [rows, length + 1], the mixture's log-probabilities
    on_trend: Tensor  # [rows, length]


class TDBSR(TrainedRecommender, CachedEmbeddings):
    """Trend-Detection and Diversity-Aware for Multi-Behavior Sequential Recommendation."""

    settings_class = TDBSRSettings
    settings: TDBSRSettings
    reads_behaviors = is_thread_safe = True
    auxiliary: Tensor  # the behaviors that ABIP reads
    shares: Tensor  # [items], of the training events

    def __init__(self, settings: TDBSRSettings, catalogue: Catalogue, choices: Choices) -> None:
        super().__init__(settings, catalogue, choices)
        check_size(settings, catalogue)
        size, n_behaviors = settings.embedding_size, self.n_behaviors
        self.target = catalogue.target_behavior
        auxiliary = [number for number in range(1, n_behaviors) if number != self.target]
        self.register_buffer("auxiliary", torch.tensor(auxiliary).long(), persistent=False)
        # A query is a step ahead, or in training an auxiliary behavior to predict.
        n_queries = self.steps + (n_behaviors - 1 if settings.auxiliary_ratio else 0)

        self.items = TailEnhancedEmbedding(settings, self.n_items)
        self.behaviors = nn.Parameter(torch.randn(n_behaviors, size) * 0.05)
        self.transitions = nn.Parameter(torch.randn(n_behaviors * n_behaviors, size) * 0.05)
        self.step_embedding = StepShift(n_queries, 2 * size, scale=0.1) if n_queries > 1 else None
        self.dropout = Dropout(settings.input_dropout_prob)
        self.mask = MaskGenerator(settings) if settings.use_mask else None
        self.trend = InterestTrend(settings) if settings.use_hitm else None
        self.intent = AuxiliaryIntent(settings) if settings.use_abip and auxiliary else None
        if not (self.trend or self.intent):
            raise InputError("without use_hitm, TDBSR needs use_abip and auxiliary behaviors")
        self.gate = Gate(2 * size, settings.gate_bias) if self.trend and self.intent else None
        self.diversity = diversity_features(2 * size) if settings.use_idem else None
        self.outputs = (TiedOutputs if settings.tie_outputs else FreeOutputs)(
            settings, self.n_items
        )
        self.repeat = None
        if settings.repeat_mixture:
            self.repeat = RepeatOrNew(settings, self.n_items, n_behaviors, n_queries)
        self.register_buffer("shares", torch.zeros(self.n_items))
        indexable = settings.tie_outputs and settings.repeat_mixture and can_index(self.device)
        self.has_shortlists = indexable and self.n_items > INDEXED_CATALOGUE
        # What ranking derives from the weights, kept until they change.
        self._catalogue: tuple[Tensor, Tensor] | None = None
        self._index: ItemIndex | None = None

    def prepare(self, catalogue: Catalogue, train: Histories) -> None:
        counts = torch.from_numpy(train.item_counts(self.n_items)).float()
        self.items.choose_tail(counts)
        self.shares.copy_(counts / counts.sum())
        if self.repeat:
            self.repeat.count(train)

    def inherit(self, earlier: "TDBSR", catalogue: Catalogue, train: Histories) -> None:
        self.copy_weights(earlier)
        self.prepare(catalogue, train)

    def default_epochs(self, n_targets: int) -> int:
        return int(np.clip(1100 / n_targets**0.5, 1, 7))

    def embed_items(self, items: Tensor) -> Tensor:
        return F.normalize(self.items(items), dim=1)

    def batches(self, train: Histories) -> Batches:
        ratio = self.settings.auxiliary_ratio
        return PrefixBatches(train, self.settings, self.steps, auxiliary_ratio=ratio)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        rows, steps = interaction[FUTURE].nonzero(as_tuple=True)
        targets, kinds = interaction[FUTURE][rows, steps], interaction[FUTURE_BEHAVIOR][rows, steps]
        queries = torch.where(self._is_target(kinds), steps, self.steps + kinds - 1)
        columns = queries, interaction[self.USER_ID][rows], targets
        groups = self._groups(interaction, rows)
        if len(groups) == 1:
            return self._loss(groups[0].items, groups[0].behaviors, *columns)
        # Each group is computed again for its gradient, so only one is in memory at a time.
        losses = [
            checkpoint(
                self._loss, items, behaviors, *(c[own] for c in columns), use_reentrant=False
            )
            * (len(own) / len(rows))
            for own, items, behaviors in groups
        ]
        return torch.stack(losses).sum()

    def _loss(
        self, items: Tensor, behaviors: Tensor, queries: Tensor, users: Tensor, targets: Tensor
    ) -> Tensor:
        if self.settings.loss_type == "BCE" or isinstance(self.outputs, FreeOutputs):
            log_probs = self._log_probs(self._encode(items, behaviors, queries, users), items)
            return (binary_loss if self.settings.loss_type == "BCE" else F.nll_loss)(
                log_probs, targets
            )
        bands, vectors, choices = bands_by_length(items, behaviors), [], []
        for band in bands:
            encoded = self._encode(band.items, band.behaviors, queries[band.rows], users[band.rows])
            vectors.append(self.outputs(encoded.state, encoded.diversity))
            if encoded.choice is not None:
                skipped = items.shape[1] - band.items.shape[1]
                choices.append(F.pad(encoded.choice, (skipped, 0), value=-torch.inf))
        choice = in_batch_order(choices, bands) if choices else None
        # The mixture bars a history's items from the softmax, so they need not be drawn.
        needed = targets if choices else torch.cat([items[items > 0], targets])
        candidates = draw_candidates(needed, self.shares, self.settings.negatives)
        scored = self._scored_by(candidates.items)
        return tied_loss(
            in_batch_order(vectors, bands), choice, items, targets, candidates, *scored
        )

    def after_step(self, interaction: Interaction) -> None:
        self.items.update(interaction[self.ITEM_SEQ][:, : interaction[self.ITEM_SEQ_LEN].max()])

    def train(self, mode: bool = True) -> "TDBSR":
        if mode:
            self._catalogue = self._index = None
        return super().train(mode)

    def step_scores(self, interaction: Interaction) -> Iterator[Tensor]:
        groups = self._groups(interaction)
        for step in range(self.steps):
            scores = [self._log_probs(self._ask(group, step), group.items) for group in groups]
            yield in_batch_order(scores, groups)

    def shortlists(self, interaction: Interaction, size: int) -> Iterator[RankedLists]:
        groups = self._groups(interaction)
        for step in range(self.steps):
            lists = zip(*(self._shortlist(group, step, size) for group in groups), strict=True)
            yield RankedLists(*(in_batch_order(list(parts), groups) for parts in lists))

    def on_trend(self, histories: Histories) -> Tensor:
        groups = self._groups(self.interaction(histories))
        masks = [self._ask(group, 0).on_trend for group in groups]
        whole = [F.pad(mask, (self.max_seq_length - mask.shape[1], 0)) for mask in masks]
        return in_batch_order(whole, groups)

    def _shortlist(self, group: Group, step: int, size: int) -> RankedLists:
        self._index = self._index or ItemIndex(*self._every_item(), self.shares)
        encoded = self._ask(group, step)
        assert encoded.choice is not None
        query = self.outputs(encoded.state, encoded.diversity)
        found = self._index.search(query, size + self.max_seq_length)
        return mix_in_found(found, group.items, encoded.choice, size)

    def _ask(self, group: Group, step: int) -> Encoded:
        return self._encode(group.items, group.behaviors, torch.full_like(group.rows, step))

    def _encode(
        self,
        items: Tensor,
        behaviors: Tensor,
        queries: Tensor,
        users: Tensor | None = None,
    ) -> Encoded:
        real, (distinct, places) = items > 0, items.unique(return_inverse=True)
        table = self.items(distinct)
        vectors, directions = look_up(table, places), look_up(F.normalize(table, dim=1), places)
        cosine, mask = torch.zeros_like(items).float(), real.float()
        if self.mask:
            cosine, mask = self.mask(vectors, directions, real)
        on_trend = real & (mask > 0.5)
        # Behavior 0 follows the last event. It stands for "next is the target".
        transitions = behaviors * len(self.behaviors) + F.pad(behaviors[:, 1:], (0, 1))

        def events(slots: Slots, weights: Tensor) -> Tensor:
            kinds = look_up(self.behaviors, slots.take(behaviors))
            kinds = kinds + look_up(self.transitions, slots.take(transitions))
            joined: Tensor = self.dropout(torch.cat([kinds, slots.take(vectors)], dim=1))
            return joined * slots.take(weights)[:, None]

        parts, diversity, choice = [], None, None
        if self.trend:
            slots = Slots.where(on_trend)
            parts.append(self.trend(events(slots, mask), slots))
        if self.intent:
            kinds = self.auxiliary
            parts.append(self.intent(vectors, behaviors, kinds, look_up(self.behaviors, kinds)))
        state = self.gate(*parts) if self.gate else parts[0]
        if self.step_embedding:
            state = self.step_embedding(state, queries)
        if self.diversity:
            slots = Slots.where(real & ~on_trend)
            diversity = Diversity(self.diversity(events(slots, 1 - mask)), slots)
        if self.repeat:
            # With a gradient, the embeddings would learn to spell out each training target.
            likeness = directions.detach(), cosine.detach()
            choice = self.repeat(
                items, behaviors, self._is_target(behaviors), *likeness, queries, users
            )
        return Encoded(state, diversity, choice, on_trend)

    def _log_probs(self, encoded: Encoded, items: Tensor) -> Tensor:
        logits: Tensor = self.outputs(encoded.state, encoded.diversity)
        if isinstance(self.outputs, TiedOutputs):
            directions, bias = self._every_item()
            logits = dot_products(logits, directions) + bias
        logits[:, 0] = -1e9
        if encoded.choice is None:
            return logits.log_softmax(dim=1)
        return mix_in(logits, items, encoded.choice)

    def _scored_by(self, items: Tensor) -> tuple[Tensor, Tensor]:
        """Under tied outputs, these items' unit vectors and biases. [n] -> [n, d], [n]"""
        assert isinstance(self.outputs, TiedOutputs)
        return self.embed_items(items), self.outputs.bias(items)[:, 0]

    def _every_item(self) -> tuple[Tensor, Tensor]:
        if torch.is_grad_enabled():
            return self._scored_by(torch.arange(self.n_items, device=self.device))
        if self._catalogue is None:
            self._catalogue = self._scored_by(torch.arange(self.n_items, device=self.device))
        return self._catalogue

    def _load_from_state_dict(self, *arguments: Any) -> None:
        self._catalogue = self._index = None
        super()._load_from_state_dict(*arguments)

    def _groups(self, interaction: Interaction, rows: Tensor | slice = slice(None)) -> list[Group]:
        """These rows' histories, which cost by their own length and not by the window's."""
        lengths = interaction[self.ITEM_SEQ_LEN][rows]
        events = interaction[self.ITEM_SEQ][rows], interaction[BEHAVIORS][rows]
        return [
            Group(own, *(right_aligned(column[own], lengths[own]) for column in events))
            for own in groups_by_length(lengths, self.n_behaviors)
        ]

    def _is_target(self, behaviors: Tensor) -> Tensor:
        return behaviors == self.target if self.target else behaviors > 0
