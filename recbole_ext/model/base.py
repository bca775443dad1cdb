"""What the trainer and the ranking stages ask of every model."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_ext.data.batches import Batches, interaction_of
from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.histories import Histories
from recbole_ext.model.lists import ItemFilter, RankedLists, best_of, top_items
from recbole_ext.settings.common import Settings, TrainingSettings
from recbole_ext.system.hardware import chunk_multiplier

Choices = Mapping[str, Any]

_SCORES_AT_ONCE = 1 << 23
_SPARE = 100  # A shortlist has this many items more than the list, for a filter to take.


class MultiStepRecommender(nn.Module):
    """A model that ranks items for each of the next `target_len` steps.

    Its constructor sees no events, so a saved model is rebuilt from its state alone. `choices` is
    the part of that state which validation or the data decided, where a setting left it open.
    """

    settings_class: ClassVar[type[Settings]] = Settings
    reads_behaviors: ClassVar[bool] = False
    reads_any_history: ClassVar[bool] = False  # also an empty one, or one with unknown items
    is_thread_safe: ClassVar[bool] = False  # whether several threads may call `rank` at once
    n_candidates = 100  # how many of its best items it gives a second stage

    def __init__(self, settings: Settings, catalogue: Catalogue, choices: Choices) -> None:
        super().__init__()
        self.settings, self.choices = settings, dict(choices)
        self.n_items, self.n_behaviors = catalogue.n_items, catalogue.n_behaviors
        self.steps, self.max_seq_length = settings.target_len, settings.MAX_ITEM_LIST_LENGTH
        self.device = torch.device("cpu")

    @classmethod
    def training_options(cls, settings: Settings, train: Histories) -> list[Choices]:
        """Choices that each need a training of their own, for validation to compare."""
        if getattr(settings, "history_events", None) == "auto" and not train.is_target.all():
            return [{"history_events": "all"}, {"history_events": "target"}]
        return [{}]

    def ranking_options(self) -> list[Choices]:
        """Choices that need no new training. The first holds until one is made."""
        return []

    def chosen(self, setting: str) -> Any:
        """What was chosen for a setting, or else its value."""
        return self.choices.get(setting, getattr(self.settings, setting, None))

    def prepare(self, catalogue: Catalogue, train: Histories) -> None:
        """Learn, into buffers, whatever comes before gradient descent or in place of it."""

    def visible(self, histories: Histories) -> Histories:
        """The events that this model reads."""
        return histories.targets_only() if self.chosen("history_events") == "target" else histories

    def can_rank(self, histories: Histories) -> np.ndarray:
        """Which of these visible histories `rank` takes."""
        return np.asarray((histories.lengths > 0) | self.reads_any_history)

    def rank(self, histories: Histories, topk: int, item_filter: ItemFilter) -> RankedLists:
        """Ranked lists for each of k steps. -> [histories, k, topk]"""
        raise NotImplementedError

    def batch_rows(self) -> int:
        """How many histories `rank` takes at once, in bounded memory."""
        return self.settings.eval_batch_size


class TrainedRecommender(MultiStepRecommender):
    """A network, which reads batches in RecBole's layout and has a `calculate_loss`."""

    settings: TrainingSettings
    has_shortlists = False

    def __init__(self, settings: TrainingSettings, catalogue: Catalogue, choices: Choices) -> None:
        super().__init__(settings, catalogue, choices)
        self.USER_ID, self.ITEM_ID = settings.USER_ID_FIELD, settings.ITEM_ID_FIELD
        self.ITEM_SEQ = self.ITEM_ID + settings.LIST_SUFFIX
        self.ITEM_SEQ_LEN = settings.ITEM_LIST_LENGTH_FIELD
        self.device = settings.device

    def batches(self, train: Histories) -> Batches:
        """The form in which `calculate_loss` takes its examples."""
        raise NotImplementedError

    def default_epochs(self, n_targets: int) -> int:
        """How long to train on epochs of this size, if `epochs` is not set."""
        return 300

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        raise NotImplementedError

    def after_step(self, interaction: Interaction) -> None:
        """Called after the optimizer has stepped on this batch."""

    def step_scores(self, interaction: Interaction) -> Iterator[Tensor]:
        """Every item's score, for one step after another. k x [rows, items]"""
        raise NotImplementedError

    def shortlists(self, interaction: Interaction, size: int) -> Iterator[RankedLists]:
        """If `has_shortlists`: each step's best items, found without scoring every one."""
        raise NotImplementedError

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        return next(self.step_scores(interaction))

    def predict(self, interaction: Interaction) -> Tensor:
        items = interaction[self.ITEM_ID][:, None]
        return self.full_sort_predict(interaction).gather(1, items)[:, 0]

    def rank(self, histories: Histories, topk: int, item_filter: ItemFilter) -> RankedLists:
        if not self.has_shortlists:
            return self._rank_every_item(histories, topk, item_filter)
        lists = [
            best_of(scores.masked_fill(item_filter.bars(items), -torch.inf), items, topk)
            for items, scores in self.shortlists(self.interaction(histories), topk + _SPARE)
        ]
        items, scores = found = RankedLists.stack(lists)
        unfilled = (items[:, :, -1] == 0).any(dim=1).nonzero()[:, 0]
        for start in range(0, len(unfilled), size := self._rows_of_scores()):
            rows = unfilled[start : start + size]
            items[rows], scores[rows] = self._rank_every_item(
                histories[rows.cpu().numpy()], topk, item_filter.take(rows)
            )
        return found

    def batch_rows(self) -> int:
        most = self.settings.eval_batch_size
        return most if self.has_shortlists else min(most, self._rows_of_scores())

    def interaction(self, histories: Histories) -> Interaction:
        return interaction_of(histories, self.settings).to(self.device)

    @torch.no_grad()
    def copy_weights(self, earlier: nn.Module) -> None:
        """Take the weights of a model of a smaller catalogue. New items keep their first rows."""
        own = dict(self.named_parameters())
        for name, weights in earlier.named_parameters():
            own[name][tuple(map(slice, weights.shape))] = weights.to(own[name].device)

    def _rank_every_item(
        self, histories: Histories, topk: int, item_filter: ItemFilter
    ) -> RankedLists:
        scores = self.step_scores(self.interaction(histories))
        return RankedLists.stack([top_items(item_filter.apply(step), topk) for step in scores])

    def _rows_of_scores(self) -> int:
        return max(1, _SCORES_AT_ONCE * chunk_multiplier(self.device) // self.n_items)
