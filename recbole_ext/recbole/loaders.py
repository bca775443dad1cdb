"""RecBole's `create_dataset` and `data_preparation`, over our own files and splits."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.data.transform import construct_transform
from torch import Tensor

from recbole_ext.data.batches import interaction_of
from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.histories import Histories
from recbole_ext.data.splits import load_split
from recbole_ext.data.splits.base import Queries, Split, TrainingData
from recbole_ext.data.training_facts import training_targets
from recbole_ext.errors import InputError
from recbole_ext.recbole.views import ConfigView, DatasetView
from recbole_ext.system import logs


class SplitDataset(DatasetView):
    """It holds the whole split, and shows a model only the training events."""

    def __init__(self, config: ConfigView, split: Split) -> None:
        super().__init__(config, split.catalogue)
        self.split = split


class HeldOutDataset(DatasetView):
    """Validation or test queries as RecBole's rows, without the items that the model lacks."""

    def __init__(self, config: ConfigView, catalogue: Catalogue, queries: Queries) -> None:
        super().__init__(config, catalogue)
        self.queries = queries

    @cached_property
    def inter_feat(self) -> Interaction:
        return self.rows(slice(None))

    @property
    def inter_num(self) -> int:
        return len(self.queries)

    def rows(self, chosen: slice) -> Interaction:
        catalogue, queries = self.catalogue, self.queries[chosen]
        histories = queries.histories.within(catalogue.n_items, catalogue.n_behaviors)
        targets = {self.iid_field: queries.targets[:, 0] * (queries.targets[:, 0] < self.item_num)}
        batch = interaction_of(histories, self.config.settings, **targets)
        batch[self.uid_field] *= batch[self.uid_field] < self.user_num
        return self.columns.completed(batch, histories, self.columns.of_requests(histories))


class TrainLoader:
    """Batches in RecBole's layout, for a loop of your own. `Trainer` makes faster ones itself."""

    is_sequential = True

    def __init__(self, dataset: SplitDataset) -> None:
        self.dataset = self._dataset = dataset
        self.batch_size = dataset.config["train_batch_size"] or 2048
        # Making it also names, in the config, the fields that BERT4Rec and SHAN are built with.
        self.transform = construct_transform(dataset.config)
        self._rng = np.random.default_rng(dataset.config["seed"])

    def __len__(self) -> int:
        return -(-self.dataset.inter_num // int(self.batch_size))

    def __iter__(self) -> Iterator[Interaction]:
        events: Histories = self.dataset.split.train
        rows, positions = training_targets(events, self.dataset.config.settings)
        for batch in np.array_split(self._rng.permutation(len(rows)), len(self)):
            histories = events[rows[batch]].until(positions[batch])
            found = self.dataset.join(self.dataset.columns.training_rows(histories))
            yield self.transform(self.dataset, found)


class EvalLoader:
    """Batches as RecBole's full-sort loader gives them."""

    is_sequential = True

    def __init__(
        self, config: ConfigView, known: TrainingData, queries: Queries, is_validation: bool
    ) -> None:
        self.dataset = self._dataset = HeldOutDataset(config, known.catalogue, queries)
        self.known, self.queries, self.is_validation = known, queries, is_validation
        self.batch_size = config.settings.eval_batch_size

    def __len__(self) -> int:
        return -(-len(self.queries) // int(self.batch_size))

    def __iter__(self) -> Iterator[tuple[Interaction, None, Tensor, Tensor]]:
        for start in range(0, len(self.queries), self.batch_size):
            batch = self.dataset.join(self.dataset.rows(slice(start, start + self.batch_size)))
            yield batch, None, torch.arange(len(batch)), batch[self.dataset.iid_field]


def create_dataset(config: ConfigView) -> SplitDataset:
    """Read, filter and split the dataset that the config names."""
    if not isinstance(config, ConfigView):
        raise InputError("recbole_ext.create_dataset takes a recbole_ext.Config, not RecBole's")
    with logs.to_stderr(config.settings.state):
        return SplitDataset(config, load_split(config.settings))


def data_preparation(
    config: ConfigView, dataset: SplitDataset
) -> tuple[TrainLoader, EvalLoader, EvalLoader]:
    """The training, validation and test loaders."""
    if not isinstance(dataset, SplitDataset):
        raise InputError("recbole_ext.data_preparation takes recbole_ext.create_dataset's dataset")
    split = dataset.split
    known = TrainingData(split.catalogue, split.train)
    valid = EvalLoader(config, known, split.valid, is_validation=True)
    test = EvalLoader(config, split.before_test or known, split.test, is_validation=False)
    return TrainLoader(dataset), valid, test
