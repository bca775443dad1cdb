"""Any one-step RecBole model, unchanged, as a multi-step one."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.data.transform import construct_transform
from recbole.utils import InputType
from torch import Tensor

from recbole_ext.data.batches import Batches, PrefixBatches
from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.histories import Histories
from recbole_ext.errors import InputError
from recbole_ext.model.base import Choices, TrainedRecommender
from recbole_ext.model.layers.dropout import speed_up_dropout
from recbole_ext.model.lists import ItemFilter, RankedLists, top_items
from recbole_ext.recbole.settings import BaselineSettings
from recbole_ext.recbole.views import ConfigView, DatasetView


class Baseline(TrainedRecommender):
    """Later steps reuse the first list, or feed each list's top item back into the history."""

    settings_class = BaselineSettings
    settings: BaselineSettings
    faster_class: type | None = None  # a faster form of the class that the settings name
    trained_users: Tensor  # [users]

    def __init__(self, settings: BaselineSettings, catalogue: Catalogue, choices: Choices) -> None:
        super().__init__(settings, catalogue, choices)
        self.config = config = ConfigView(settings)
        dataset = DatasetView(config, catalogue)
        # Making RecBole's transform also names, in the config, the fields that the model reads.
        self.transform = partial(construct_transform(config), dataset)
        try:
            self.stock = (self.faster_class or settings.recbole_class)(config, dataset)
        except (NotImplementedError, AssertionError, ValueError) as error:
            # That is how RecBole's models refuse a setting.
            raise InputError(f"{settings.model}: {error}") from None
        config.refuse_unread()
        if self.stock.other_parameter():
            raise InputError(
                f"{settings.model} keeps state in other_parameter_name, which only pickle could "
                "save; register it as buffers"
            )
        speed_up_dropout(self.stock)
        self.register_buffer("trained_users", torch.zeros(len(catalogue.users), dtype=torch.bool))
        pairwise = getattr(self.stock, "input_type", None) == InputType.PAIRWISE
        self.needs_negatives = pairwise or config["loss_type"] == "BPR"
        self._needs_users: bool | None = None

    def prepare(self, catalogue: Catalogue, train: Histories) -> None:
        self.trained_users[train.users[train.lengths > 1]] = True

    def ranking_options(self) -> list[Choices]:
        undecided = self.settings.multi_step == "auto" and self.steps > 1
        return [{"multi_step": "reuse"}, {"multi_step": "feedback"}] if undecided else []

    def can_rank(self, histories: Histories) -> np.ndarray:
        """A model with a vector for each user has nothing to say to a stranger."""
        readable = super().can_rank(histories)
        if not readable.any() or not self._reads_users(histories[readable][:1]):
            return readable
        trained = self.trained_users.cpu().numpy()
        return np.asarray(readable & trained[histories.users * (histories.users < len(trained))])

    def batches(self, train: Histories) -> Batches:
        return PrefixBatches(train, self.settings, steps=1)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        if self.needs_negatives:
            # As RecBole samples for sequential models: uniformly, from all but the target.
            targets = interaction[self.ITEM_ID]
            offsets = torch.randint_like(targets, max(1, self.n_items - 2))
            interaction[self.config["NEG_PREFIX"] + self.ITEM_ID] = (targets + offsets) % (
                self.n_items - 1
            ) + 1
        loss = self.stock.calculate_loss(self.transform(interaction))
        return torch.stack(loss).sum() if isinstance(loss, tuple) else loss

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        rows = len(interaction)
        if self.ITEM_ID not in interaction:  # The CPR models look the target up even to rank.
            interaction[self.ITEM_ID] = torch.zeros_like(interaction[self.ITEM_SEQ_LEN])
        if field := self.config["INVERSE_ITEM_SEQ"]:
            # SHAN trains on right-aligned histories, but ranks from whatever is in this field.
            interaction = self.transform(Interaction(dict(interaction.interaction)))
            interaction[self.ITEM_SEQ] = interaction[field]
        # Several of RecBole's models squeeze a batch of one row away.
        batch = interaction.repeat(2) if rows == 1 else interaction
        try:
            scores: Tensor = self.stock.full_sort_predict(batch)
        except NotImplementedError:
            raise InputError(f"{self.settings.model} needs a full_sort_predict method") from None
        return scores.reshape(len(batch), self.n_items)[:rows]

    def step_scores(self, interaction: Interaction) -> Iterator[Tensor]:
        scores = self.full_sort_predict(interaction)
        return (scores.clone() for _ in range(self.steps))

    def rank(self, histories: Histories, topk: int, item_filter: ItemFilter) -> RankedLists:
        lists = [self._next_list(histories, topk, item_filter)]
        while len(lists) < self.steps and self.chosen("multi_step") == "feedback":
            top = lists[-1].items[:, 0].clamp(min=1).cpu().numpy()
            histories = histories.last(self.max_seq_length).appended(top)
            lists.append(self._next_list(histories, topk, item_filter))
        return RankedLists.stack(lists * (self.steps // len(lists)))

    def _next_list(self, histories: Histories, topk: int, item_filter: ItemFilter) -> RankedLists:
        scores = self.full_sort_predict(self.interaction(histories))
        return top_items(item_filter.apply(scores), topk)

    def _reads_users(self, example: Histories) -> bool:
        """Only by withholding the user's id can we tell whether the model needs it."""
        if self._needs_users is None:
            interaction = self.interaction(example)
            del interaction[self.USER_ID]
            try:
                self.full_sort_predict(interaction)
                self._needs_users = False
            except KeyError as error:
                if error.args != (self.USER_ID,):
                    raise
                self._needs_users = True
        return self._needs_users
