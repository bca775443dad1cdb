"""A model of the next item alone, as a multi-step one."""

from collections.abc import Iterator
from typing import Literal

from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_ext.data.histories import Histories
from recbole_ext.model.base import Choices, MultiStepRecommender, TrainedRecommender
from recbole_ext.model.lists import ItemFilter, RankedLists, top_items
from recbole_ext.settings.common import Settings
from recbole_ext.settings.types import HistoryEvents


class OneStepSettings(Settings):
    multi_step: Literal["auto", "feedback", "reuse"] = "auto"
    """For later steps: feed the top item back, reuse the list, or take the better of the two."""
    history_events: HistoryEvents = "auto"
    """With behaviors: read all events, only target events, or train both and keep the better."""


class OneStep(MultiStepRecommender):
    """Later steps reuse the first list, or feed each list's top item back into the history."""

    def next_scores(self, histories: Histories) -> Tensor:
        """Every item's score as the next. -> [histories, items]"""
        raise NotImplementedError

    def ranking_options(self) -> list[Choices]:
        undecided = getattr(self.settings, "multi_step", None) == "auto" and self.steps > 1
        return [{"multi_step": "reuse"}, {"multi_step": "feedback"}] if undecided else []

    def rank(self, histories: Histories, topk: int, item_filter: ItemFilter) -> RankedLists:
        lists = [top_items(item_filter.apply(self.next_scores(histories)), topk)]
        while len(lists) < self.steps and self.chosen("multi_step") == "feedback":
            top = lists[-1].items[:, 0].clamp(min=1).cpu().numpy()
            histories = histories.last(self.max_seq_length).appended(top)
            lists.append(top_items(item_filter.apply(self.next_scores(histories)), topk))
        return RankedLists.stack(lists * (self.steps // len(lists)))


class TrainedOneStep(OneStep, TrainedRecommender):
    """A one-step network, which scores all items in its `full_sort_predict`."""

    def next_scores(self, histories: Histories) -> Tensor:
        return self.full_sort_predict(self.interaction(histories))

    def step_scores(self, interaction: Interaction) -> Iterator[Tensor]:
        scores = self.full_sort_predict(interaction)
        return (scores.clone() for _ in range(self.steps))
