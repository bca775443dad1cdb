"""Our settings and catalogue, in the forms that a RecBole model's constructor takes."""

import logging
from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np
from recbole.config import Config
from recbole.data.dataset import SequentialDataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType, ModelType
from scipy import sparse

from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.features import Column
from recbole_ext.data.training_facts import stored_events, training_targets
from recbole_ext.errors import InputError, did_you_mean
from recbole_ext.recbole import keys
from recbole_ext.recbole.fields import Fields
from recbole_ext.settings.common import Settings
from recbole_ext.settings.yaml_files import PROPERTIES, RECBOLE, TypedLoader, read_settings

log = logging.getLogger(__name__)


def model_defaults(recbole_class: type, ours: bool = True) -> dict[str, Any]:
    """A class takes the YAML of each of its bases: all of RecBole's first, then `ours`."""
    defaults: dict[str, Any] = {}
    for root in (RECBOLE / "properties", PROPERTIES)[: 1 + ours]:
        for base in reversed(recbole_class.__mro__):
            if (path := root / "model" / f"{base.__name__}.yaml").is_file():
                defaults |= read_settings(path, TypedLoader)
    return defaults


class ConfigView(Config):
    """RecBole's constructor is not run: it reads `sys.argv`, calls `eval` and patches NumPy."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.read_keys = settings, set[str]()
        self.final_config_dict = keys.recbole_defaults() | {"train_neg_sample_args": None}
        self.final_config_dict.update(
            settings.values(),
            MODEL_TYPE=ModelType.SEQUENTIAL,
            device=settings.device,
            single_spec=True,
            local_rank=0,
        )
        self.parameters: dict[str, list[str]] = {}

    def __getitem__(self, key: str) -> Any:
        self.read_keys.add(key)
        return super().__getitem__(key)

    def __getattr__(self, key: str) -> Any:
        value = super().__getattr__(key)
        self.read_keys.add(key)
        return value

    def refuse_unread(self, recbole_class: type) -> None:
        """Once a user's own class is built, an extra key that it has not read may be a mistake."""
        settings = self.settings
        known = [*settings.names(), *model_defaults(recbole_class), *self.read_keys]
        unread = [key for key in settings.values() if key not in known]
        for key in unread:
            if key in settings.remarks.typed or keys.near_miss(key, known):
                raise InputError(f"{settings.model} has no setting {key}{did_you_mean(key, known)}")
        if unread:
            log.info(f"{settings.model}'s constructor has not read {', '.join(unread)}")


class DatasetView(SequentialDataset):
    """RecBole's training dataset. Each part is made when it is read, and saved with the model."""

    def __init__(self, config: ConfigView, catalogue: Catalogue) -> None:
        # RecBole's constructor would read the files; this is the step of it that does not.
        self.config, self.dataset_name, self.logger = config, config["dataset"], log
        self._get_field_from_config()
        self.catalogue, self.columns = catalogue, Fields(config.settings, catalogue)
        self.max_item_list_len = config["MAX_ITEM_LIST_LENGTH"]
        self.item_list_length_field = config["ITEM_LIST_LENGTH_FIELD"]
        self.item_id_list_field = self.iid_field + config["LIST_SUFFIX"]

    def __deepcopy__(self, memo: dict[int, Any]) -> "DatasetView":
        return self

    def num(self, field: str) -> int:
        # Most models ask only for these, and then no other file need be read.
        ids = {self.uid_field: self.catalogue.users, self.iid_field: self.catalogue.items}
        return len(ids[field]) if field in ids else int(super().num(field))

    @cached_property
    def field2type(self) -> dict[str, FeatureType]:
        return _Known({name: FeatureType(column.kind) for name, (_, column) in self._all.items()})

    @cached_property
    def field2source(self) -> dict[str, FeatureSource]:
        return {name: FeatureSource(source) for name, (source, _) in self._all.items()}

    @cached_property
    def field2seqlen(self) -> dict[str, Any]:
        shapes = {name: column.values.shape[1:] or (1,) for name, (_, column) in self._all.items()}
        return {name: shape if len(shape) > 1 else shape[0] for name, shape in shapes.items()}

    @cached_property
    def field2bucketnum(self) -> dict[str, int]:
        return {name: 2 for name, (_, column) in self._all.items() if not column.tokens}

    @cached_property
    def field2id_token(self) -> dict[str, np.ndarray]:
        return {name: c.tokens.tokens for name, (_, c) in self._all.items() if c.tokens}

    @cached_property
    def field2token_id(self) -> dict[str, dict[str, int]]:
        tokens = self.field2id_token.items()
        return {name: {token: n for n, token in enumerate(ids)} for name, ids in tokens}

    @cached_property
    def user_feat(self) -> Interaction | None:
        return self.columns.side_table("user")

    @cached_property
    def item_feat(self) -> Interaction | None:
        return self.columns.side_table("item")

    @cached_property
    def inter_feat(self) -> Interaction:
        events = stored_events(self.catalogue)
        rows, positions = training_targets(events, self.config.settings)
        return self.columns.training_rows(events[rows].until(positions))

    @property
    def inter_num(self) -> int:
        return int(self.catalogue.features["counts"]["items"].values.sum())

    def __len__(self) -> int:
        return self.inter_num

    def counter(self, field: str) -> Counter[int]:
        if field not in (self.uid_field, self.iid_field):
            return Counter(super().counter(field))
        counts = self.catalogue.features["counts"]["users" if field == self.uid_field else "items"]
        return Counter({n: count for n, count in enumerate(counts.values.tolist()) if count})

    def inter_matrix(self, form: str = "coo", value_field: str | None = None) -> Any:
        events = stored_events(self.catalogue)
        rows, positions = events.events()
        values = np.ones(len(rows))
        if value_field:
            values = self.columns.event_values(events, value_field).numpy()
        places, shape = (
            (events.users[rows], events.items[positions]),
            (self.user_num, self.item_num),
        )
        return sparse.coo_matrix((values, places), shape).asformat(form)

    def __str__(self) -> str:
        return f"{self.dataset_name}: {self.user_num - 1:,} users, {self.item_num - 1:,} items"

    @cached_property
    def _all(self) -> dict[str, tuple[str, Column]]:
        return self.columns.described()


class _Known(dict[str, FeatureType]):
    def __missing__(self, name: str) -> FeatureType:
        raise InputError(
            f"the column {name} is not loaded{did_you_mean(name, self) or '.'} It must be in an "
            f"atomic file and in load_col; the columns are {', '.join(self)}"
        )
