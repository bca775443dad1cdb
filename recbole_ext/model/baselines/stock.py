"""Any one-step RecBole model, unchanged, as a multi-step one."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from recbole.data.interaction import Interaction
from recbole.data.transform import construct_transform
from recbole.utils import InputType
from torch import Tensor

from recbole_ext.config.config import Config
from recbole_ext.data.batches import Batches, PrefixBatches
from recbole_ext.data.dataset import Catalogue, EventDataset
from recbole_ext.data.histories import Histories
from recbole_ext.errors import InputError
from recbole_ext.model.base import TrainedRecommender
from recbole_ext.model.dropout import speed_up_dropout
from recbole_ext.model.ranking import ItemFilter, RankedLists, top_items


class Baseline(TrainedRecommender):
    """Later steps reuse the first list, or feed each list's top item back into the history."""

    stock_class: type | None = None  # a faster form of the class that the config names
    trained_users: Tensor  # [users]

    def __init__(self, config: Config, dataset: Catalogue) -> None:
        super().__init__(config, dataset)
        # Making RecBole's transform also names, in the config, the fields that the model reads.
        self.transform = partial(construct_transform(config), dataset)
        self.stock = (self.stock_class or config.model_class)(config, dataset)
        if self.stock.other_parameter():
            raise InputError(
                f"{config['model']} keeps state in other_parameter_name, which only pickle could "
                "save; register it as buffers"
            )
        speed_up_dropout(self.stock)
        self.register_buffer("trained_users", torch.zeros(dataset.user_num, dtype=torch.bool))
        pairwise = getattr(self.stock, "input_type", None) == InputType.PAIRWISE
        self.needs_negatives = pairwise or config["loss_type"] == "BPR"

    def prepare(self, dataset: EventDataset, train: Histories) -> None:
        self.trained_users[train.users[train.lengths > 1]] = True

    def ranking_choices(self) -> list[dict[str, Any]]:
        undecided = self.config["multi_step"] == "auto" and self.steps > 1
        return [{"multi_step": "reuse"}, {"multi_step": "feedback"}] if undecided else []

    def batches(self, train: Histories) -> Batches:
        return PrefixBatches(train, self.config, steps=1)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        if self.needs_negatives:
            # As RecBole samples for sequential models: uniformly, from all but the target.
            targets = interaction[self.ITEM_ID]
            offsets = torch.randint_like(targets, max(1, self.n_items - 2))
            interaction[self.NEG_ITEM_ID] = (targets + offsets) % (self.n_items - 1) + 1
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
            raise InputError(f"{self.config['model']} needs a full_sort_predict method") from None
        return scores.reshape(len(batch), self.n_items)[:rows]

    def step_scores(self, interaction: Interaction) -> Iterator[Tensor]:
        scores = self.full_sort_predict(interaction)
        return (scores.clone() for _ in range(self.steps))

    def rank(self, histories: Histories, topk: int, wanted: ItemFilter) -> RankedLists:
        lists = [self._next_list(histories, topk, wanted)]
        while len(lists) < self.steps and self.config["multi_step"] == "feedback":
            top = lists[-1].items[:, 0].clamp(min=1).cpu().numpy()
            histories = histories.last(self.max_seq_length).appended(top)
            lists.append(self._next_list(histories, topk, wanted))
        return RankedLists.stack(lists * (self.steps // len(lists)))

    def _next_list(self, histories: Histories, topk: int, wanted: ItemFilter) -> RankedLists:
        interaction = self.interaction(histories)
        # Only by withholding a stranger's id can we tell whether the model needs one.
        known = self.trained_users[interaction[self.USER_ID]]
        if not known.all():
            del interaction[self.USER_ID]
        try:
            return top_items(wanted.apply(self.full_sort_predict(interaction)), topk)
        except KeyError as error:
            if error.args != (self.USER_ID,):
                raise
            raise InputError(
                f"{self.config['model']} learns a vector for each user, so every history needs "
                "the id of a user who was in training"
            ) from None
