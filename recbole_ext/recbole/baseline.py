"""Any one-step RecBole model, unchanged, as a multi-step one."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from traceback import walk_tb
from unittest import mock

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.data.transform import construct_transform
from recbole.model import layers
from recbole.utils import InputType
from torch import Tensor, nn

from recbole_ext.data.batches import Batches, PrefixBatches
from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.histories import Histories
from recbole_ext.data.training_facts import target_counts
from recbole_ext.errors import InputError
from recbole_ext.model.base import Choices
from recbole_ext.model.baselines.one_step import TrainedOneStep
from recbole_ext.model.layers.dropout import speed_up_dropout
from recbole_ext.model.layers.sampled_softmax import uniform_negatives
from recbole_ext.recbole.fields import Fields
from recbole_ext.recbole.settings import BaselineSettings, is_users_own
from recbole_ext.recbole.views import ConfigView, DatasetView
from recbole_ext.system.old_numpy import OldNumpy


def old_numpy_in_layers() -> AbstractContextManager[object]:
    """RecBole's feature layers are built with `np.long`, which NumPy 1.24 to 1.26 lack."""
    return nullcontext() if "long" in vars(np) else mock.patch.object(layers, "np", OldNumpy())


class FieldBatches(PrefixBatches):
    """Training batches that also hold every column of each history and of its target."""

    def __init__(self, train: Histories, settings: BaselineSettings, fields: Fields) -> None:
        super().__init__(train, settings, steps=1)
        self._fields = fields

    def rows(self, positions: np.ndarray) -> Interaction:
        histories = self.before(positions)
        own = self._fields.of_targets(histories)
        return self._fields.completed(super().rows(positions), histories, own)


class Baseline(TrainedOneStep):
    settings_class = BaselineSettings
    settings: BaselineSettings
    faster_class: type | None = None  # a faster form of the class that the settings name
    trained_users: Tensor  # [users]
    negative_weights: Tensor  # [items], if negatives are drawn by popularity

    def __init__(self, settings: BaselineSettings, catalogue: Catalogue, choices: Choices) -> None:
        super().__init__(settings, catalogue, choices)
        self.config = config = ConfigView(settings)
        dataset = DatasetView(config, catalogue)
        self.fields = dataset.columns
        for source in ("user", "item") if settings.reads_event_columns else ():
            if source in (settings.load_col or {}):
                self.fields.side_table(source)
        # Making RecBole's transform also names, in the config, the fields that the model reads.
        self.transform = partial(construct_transform(config), dataset)
        with old_numpy_in_layers(), self._explaining_settings():
            self.stock = (self.faster_class or settings.recbole_class)(config, dataset)
        config.refuse_unread(settings.recbole_class)
        others = self.stock.other_parameter().values()
        if not all(isinstance(other, nn.Module | nn.Parameter) for other in others):
            raise InputError(
                f"{settings.model} keeps state in other_parameter_name, which only pickle could "
                "save; register it as buffers"
            )
        speed_up_dropout(self.stock)
        self.register_buffer("trained_users", torch.zeros(len(catalogue.users), dtype=torch.bool))
        pairwise = getattr(self.stock, "input_type", None) == InputType.PAIRWISE
        self.needs_negatives = pairwise or config["loss_type"] == "BPR"
        self.negatives = negatives = settings.train_neg_sample_args or {}
        is_sampled = bool(negatives) and str(negatives.get("distribution", "")).lower() != "none"
        if is_sampled and not self.needs_negatives and hasattr(self.stock, "input_type"):
            raise InputError(
                f"not supported: train_neg_sample_args for {settings.model}, which is pointwise"
            )
        is_sampled &= self.needs_negatives
        self.n_negatives = int(negatives.get("sample_num", 1)) if is_sampled else 1
        if is_sampled and negatives.get("distribution") == "popularity":
            self.register_buffer("negative_weights", torch.zeros(self.n_items))
        self._needs_users: bool | None = None

    def prepare(self, catalogue: Catalogue, train: Histories) -> None:
        self.trained_users[train.users[train.lengths > 1]] = True
        if hasattr(self, "negative_weights"):
            counts = torch.from_numpy(target_counts(train, self.n_items, self.settings))
            self.negative_weights.copy_(
                counts ** float(self.negatives.get("alpha", 1)) * (counts > 0)
            )

    def can_rank(self, histories: Histories) -> np.ndarray:
        """A model with a vector for each user cannot rank for a user that it has not trained on."""
        readable = super().can_rank(histories)
        if not readable.any() or not self._reads_users(histories[readable][:1]):
            return readable
        trained = self.trained_users.cpu().numpy()
        return np.asarray(readable & trained[histories.users * (histories.users < len(trained))])

    def batches(self, train: Histories) -> Batches:
        settings = self.settings
        if self.n_negatives > 1 and settings.train_batch_size:  # RecBole counts pairs.
            size = max(1, settings.train_batch_size // self.n_negatives)
            settings = settings.replace(train_batch_size=size)
        if settings.reads_event_columns:
            return FieldBatches(train, settings, self.fields)
        return PrefixBatches(train, settings, steps=1)

    def interaction(self, histories: Histories) -> Interaction:
        batch = super().interaction(histories)
        if self.settings.reads_event_columns:
            batch = self.fields.completed(batch, histories, self.fields.of_requests(histories))
        return self._with_features(batch.to(self.device))

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        if self.needs_negatives:
            if self.n_negatives > 1:
                interaction = interaction.repeat(self.n_negatives)
            negatives = Interaction({self.ITEM_ID: self._draw_negatives(interaction[self.ITEM_ID])})
            negatives = self._with_features(negatives)
            negatives.add_prefix(self.config["NEG_PREFIX"])
            interaction.update(negatives)
        with self._naming_absent_fields():
            loss = self.stock.calculate_loss(self.transform(self._with_features(interaction)))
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
            with self._naming_absent_fields():
                scores: Tensor = self.stock.full_sort_predict(batch)
        except NotImplementedError:
            raise InputError(f"{self.settings.model} needs a full_sort_predict method") from None
        return scores.reshape(len(batch), self.n_items)[:rows]

    def _draw_negatives(self, targets: Tensor) -> Tensor:
        """As RecBole draws for sequential models: from all items but the target."""
        if not hasattr(self, "negative_weights"):
            return uniform_negatives(targets, self.n_items)
        bounds, own = self.negative_weights.double().cumsum(0), self.negative_weights[targets]
        points = torch.rand_like(own).double() * (bounds[-1] - own)
        points += own * (points >= bounds[targets - 1])
        return torch.searchsorted(bounds, points, right=True).clamp(max=self.n_items - 1)

    def _with_features(self, batch: Interaction) -> Interaction:
        return self.fields.joined(batch) if self.settings.reads_event_columns else batch

    @contextmanager
    def _explaining_settings(self) -> Iterator[None]:
        """Around a constructor. Any other error in a user's own class keeps its traceback."""
        name, read_before = self.settings.model, set(self.config.read_keys)
        try:
            yield
        except TypeError as error:  # RecBole's config gives None for a key that it lacks.
            unset = self.config.read_keys - read_before - self.config.final_config_dict.keys()
            if not unset:
                raise
            raise InputError(
                f"{name} reads settings that have no value: {', '.join(sorted(unset))}. Give them "
                f"in a YAML file or as --key=value. Its constructor failed with: {error}"
            ) from error
        except (NotImplementedError, AssertionError, ValueError) as error:
            *_, (frame, _) = walk_tb(error.__traceback__)
            in_recbole = frame.f_globals.get("__name__", "").startswith("recbole.")
            if is_users_own(self.settings.recbole_class) and not in_recbole:
                raise
            # That is how RecBole's models and layers refuse a setting.
            raise InputError(f"{name}: {error}") from None

    @contextmanager
    def _naming_absent_fields(self) -> Iterator[None]:
        try:
            yield
        except KeyError as error:
            *_, (frame, _) = walk_tb(error.__traceback__)
            batch = frame.f_locals.get("self")
            if not isinstance(batch, Interaction) or error.args == (self.USER_ID,):
                raise
            raise InputError(
                f"{self.settings.model} reads {error.args[0]}, but this batch has only "
                f"{', '.join(batch.columns)}. A column must be in load_col; a request to a saved "
                "model has only items and times; and a target's own columns are only for training"
            ) from None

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
