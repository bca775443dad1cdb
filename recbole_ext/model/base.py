"""What the trainer, the evaluator and the recommender ask of every model."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender
from torch import Tensor

from recbole_ext.config.config import Config
from recbole_ext.data.batches import Batches, interaction_of
from recbole_ext.data.dataset import Catalogue, EventDataset
from recbole_ext.data.histories import Histories
from recbole_ext.hardware import repeatable, room
from recbole_ext.model.ranking import Chains, ItemFilter, RankedLists, best_of, top_items
from recbole_ext.progress import progress

_SCORES_AT_ONCE = 1 << 23
_SPARE = 100  # A shortlist has this many items more than the list, for a filter to take.
Found = TypeVar("Found", RankedLists, Chains)


class MultiStepRecommender(SequentialRecommender):
    """A model that ranks items for each of the next `target_len` steps.

    Its constructor sees no events, so a saved model is rebuilt from its state alone.
    """

    reads_behaviors = False
    has_shortlists = False

    def __init__(self, config: Config, dataset: Catalogue) -> None:
        super().__init__(config, dataset)
        self.config, self.steps = config, config["target_len"]

    def prepare(self, dataset: EventDataset, train: Histories) -> None:
        """Learn, into buffers, whatever comes before gradient descent or in place of it."""

    def ranking_choices(self) -> list[dict[str, Any]]:
        """Settings left to `auto` that need no new training. The first holds until chosen."""
        return []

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

    def visible(self, histories: Histories) -> Histories:
        """The events that this model reads."""
        return histories.targets_only() if self.config["history_events"] == "target" else histories

    def rank(self, histories: Histories, topk: int, wanted: ItemFilter) -> RankedLists:
        """Ranked lists for each of k steps. -> [histories, k, topk]"""
        if not self.has_shortlists:
            return self._rank_every_item(histories, topk, wanted)
        lists = [
            best_of(scores.masked_fill(wanted.bars(items), -torch.inf), items, topk)
            for items, scores in self.shortlists(self.interaction(histories), topk + _SPARE)
        ]
        items, scores = found = RankedLists.stack(lists)
        unfilled = (items[:, :, -1] == 0).any(dim=1).nonzero()[:, 0]
        for start in range(0, len(unfilled), size := self._rows_of_scores()):
            rows = unfilled[start : start + size]
            items[rows], scores[rows] = self._rank_every_item(
                histories[rows.cpu().numpy()], topk, wanted.take(rows)
            )
        return found

    def item_table(self, dataset: EventDataset) -> dict[str, np.ndarray]:
        """Columns about the items to leave in the run's folder, if the model has any."""
        return {}

    def batch_rows(self) -> int:
        """How many histories `rank` takes at once, in bounded memory."""
        most = self.config["eval_batch_size"]
        return most if self.has_shortlists else min(most, self._rows_of_scores())

    def interaction(self, histories: Histories) -> Interaction:
        return interaction_of(histories, self.config).to(self.device)

    def _rank_every_item(self, histories: Histories, topk: int, wanted: ItemFilter) -> RankedLists:
        scores = self.step_scores(self.interaction(histories))
        return RankedLists.stack([top_items(wanted.apply(step), topk) for step in scores])

    def _rows_of_scores(self) -> int:
        return max(1, _SCORES_AT_ONCE * room(self.device) // self.n_items)


class TrainedRecommender(MultiStepRecommender):
    """A model with a `calculate_loss`."""

    def batches(self, train: Histories) -> Batches:
        """The form in which `calculate_loss` takes its examples."""
        raise NotImplementedError

    def after_step(self, interaction: Interaction) -> None:
        """Called after the optimizer has stepped on this batch."""


def ranked_batches(
    model: MultiStepRecommender,
    histories: Histories,
    topk: int,
    exclude_seen: bool,
    allowed: Tensor | None = None,
) -> Iterator[tuple[slice, RankedLists]]:
    """The one way from histories to lists, for evaluating and for recommending alike."""
    return in_batches(
        model,
        histories,
        lambda batch, wanted: model.rank(batch, topk, wanted),
        exclude_seen,
        allowed,
        model.batch_rows(),
    )


def in_batches(
    model: MultiStepRecommender,
    histories: Histories,
    search: Callable[[Histories, ItemFilter], Found],
    exclude_seen: bool,
    allowed: Tensor | None,
    size: int,
) -> Iterator[tuple[slice, Found]]:
    """Search for `size` histories at a time, and bring what is found to the CPU."""
    model.eval()
    for start in progress(range(0, len(histories), size), "rank", model.config["show_progress"]):
        rows = slice(start, start + size)
        wanted = ItemFilter.of(histories[rows], exclude_seen, allowed, model.device)
        with torch.no_grad(), repeatable(model.device):
            found = search(model.visible(histories[rows]), wanted)
        yield rows, type(found)(*(tensor.cpu() for tensor in found))
