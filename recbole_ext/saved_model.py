"""A trained model with all that it needs to recommend, as one file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from recbole_ext.config.config import Config, is_users_own
from recbole_ext.data.dataset import Catalogue
from recbole_ext.data.vocabulary import Vocabulary
from recbole_ext.errors import InputError
from recbole_ext.model.base import MultiStepRecommender
from recbole_ext.model.registry import build_model, find_model
from recbole_ext.storage import load_tensors, prefixed, save_tensors, section

FILE = "model.safetensors"
_VOCABULARIES = ("users", "items", "behaviors")
# These belong to the machine, or to how the settings were put together, and not to the model.
_NOT_SAVED = ("preset", "use_gpu", "gpu_id", "output_dir", "checkpoint_dir", "data_path")


@dataclass
class SavedModel:
    model: MultiStepRecommender
    catalogue: Catalogue
    popularity: np.ndarray  # [items], target events in training
    ranking: str  # the one that did better on validation
    trained_on: str  # "training events" or, after a refit, "all events"

    def save(self, folder: Path) -> None:
        config = self.model.config
        facts = {
            "model": config["model"],
            "own_class": is_users_own(config.model_class),
            "dataset": config["dataset"],
            "settings": {k: v for k, v in config.settings.items() if k not in _NOT_SAVED},
            "ranking": self.ranking,
            "trained_on": self.trained_on,
        } | {name: getattr(self.catalogue, name).ids for name in _VOCABULARIES}
        tensors = prefixed("model", self.model.state_dict())
        save_tensors(folder / FILE, tensors | {"popularity": torch.tensor(self.popularity)}, facts)

    @classmethod
    def load(
        cls, folder: Path, model_class: type | None = None, **settings: object
    ) -> "SavedModel":
        if not (folder / FILE).is_file():
            raise InputError(f"there is no saved model at {(folder / FILE).absolute()}")
        tensors, facts = load_tensors(folder / FILE)
        if facts["own_class"] and model_class is None:
            raise InputError(
                f"{folder} holds your own class {facts['model']}; "
                f"load it with Recommender.load(folder, model={facts['model']})"
            )
        model_class = find_model(model_class or facts["model"])
        config = Config(model_class, facts["dataset"], config_dict=facts["settings"] | settings)
        catalogue = Catalogue(config, *(Vocabulary(facts[name]) for name in _VOCABULARIES))
        with torch.random.fork_rng(devices=[]):
            model = build_model(config, catalogue)
        try:
            model.load_state_dict(section("model", tensors))
        except RuntimeError as error:
            raise InputError(
                f"the weights in {folder} do not fit {config['model']}: {error}"
            ) from None
        model.to(config["device"]).eval()
        popularity = tensors["popularity"].numpy()
        return cls(model, catalogue, popularity, facts["ranking"], facts["trained_on"])
