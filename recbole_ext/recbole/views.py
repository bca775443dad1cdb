"""Our settings and catalogue, in the forms that a RecBole model's constructor takes."""

import logging
from functools import cache
from typing import Any

import numpy as np
from recbole.config import Config
from recbole.data.dataset import SequentialDataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType, ModelType

from recbole_ext.data.catalogue import Catalogue
from recbole_ext.errors import InputError, did_you_mean
from recbole_ext.recbole.settings import BaselineSettings
from recbole_ext.settings.yaml_files import PROPERTIES, RECBOLE, TypedLoader, read_settings

log = logging.getLogger(__name__)


@cache
def recbole_defaults() -> dict[str, Any]:
    """What RecBole's `Config` holds for any sequential model."""
    defaults: dict[str, Any] = {}
    for name in ("overall", "dataset/sample", "quick_start_config/sequential"):
        defaults |= read_settings(RECBOLE / "properties" / f"{name}.yaml", TypedLoader)
    return defaults


def model_defaults(recbole_class: type) -> dict[str, Any]:
    """A class takes the YAML of each of its bases: all of RecBole's first, then ours."""
    defaults: dict[str, Any] = {}
    for root in (RECBOLE / "properties", PROPERTIES):
        for base in reversed(recbole_class.__mro__):
            if (path := root / "model" / f"{base.__name__}.yaml").is_file():
                defaults |= read_settings(path, TypedLoader)
    return defaults


class ConfigView(Config):
    """RecBole's constructor is not run: it reads `sys.argv`, calls `eval` and patches NumPy."""

    def __init__(self, settings: BaselineSettings) -> None:
        self._settings, self._read = settings, set[str]()
        self.final_config_dict = recbole_defaults() | settings.values()
        self.final_config_dict.update(
            MODEL_TYPE=ModelType.SEQUENTIAL,
            device=settings.device,
            train_neg_sample_args=None,
            single_spec=True,
            local_rank=0,
        )
        self.parameters: dict[str, list[str]] = {}

    def __getitem__(self, key: str) -> Any:
        self._read.add(key)
        return super().__getitem__(key)

    def __getattr__(self, key: str) -> Any:
        value = super().__getattr__(key)
        self._read.add(key)
        return value

    def refuse_unread(self) -> None:
        """Once a user's own class is built, an extra key that it has not read is a mistake."""
        settings = self._settings
        declared = model_defaults(settings.recbole_class)
        for key in settings.options.keys() - declared.keys() - self._read:
            hint = did_you_mean(key, [*settings.names(), *declared, *self._read])
            raise InputError(f"{settings.model} has no setting {key}{hint}")


class DatasetView(SequentialDataset):
    """The vocabularies without the events, so that a model can be built without the data."""

    def __init__(self, config: Config, catalogue: Catalogue) -> None:
        # RecBole's constructor would read the files; these are the steps of it that do not.
        self.config, self.dataset_name, self.logger = config, config["dataset"], log
        self._get_preset()
        self._get_field_from_config()
        self.user_feat = self.item_feat = None
        self._vocabularies = {self.uid_field: catalogue.users, self.iid_field: catalogue.items}
        source = FeatureSource.INTERACTION
        for field, vocabulary in self._vocabularies.items():
            self.set_field_property(field, FeatureType.TOKEN, source, 1)
            self.field2id_token[field] = vocabulary.tokens
        history, window = self.iid_field + config["LIST_SUFFIX"], config["MAX_ITEM_LIST_LENGTH"]
        self.set_field_property(history, FeatureType.TOKEN_SEQ, source, window)
        self.field2id_token[history] = catalogue.items.tokens
        self._vocabularies[history] = catalogue.items

    @property
    def inter_feat(self) -> Interaction:
        raise InputError(
            "it reads the events when it is built, but a model here is built from the "
            "vocabularies alone, so that it sees nothing held out and loads without data"
        )

    def token2id(self, field: str, tokens: str | list[str]) -> np.ndarray:
        numbers = self._vocabularies[field].numbers(np.atleast_1d(tokens))
        if not numbers.all():
            raise InputError(f"{np.atleast_1d(tokens)[numbers.argmin()]} is not a known {field}")
        return numbers.reshape(np.shape(tokens))

    def __str__(self) -> str:
        return f"{self.dataset_name}: {self.user_num - 1:,} users, {self.item_num - 1:,} items"
