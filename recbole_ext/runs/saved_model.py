"""A trained model with all that it needs to recommend, as one file."""

from dataclasses import asdict, dataclass
from pathlib import Path

import torch

from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.clock import Clock
from recbole_ext.data.features import Features
from recbole_ext.data.vocabulary import Vocabulary
from recbole_ext.errors import InputError
from recbole_ext.ranking.stages import Stages, build_ranker
from recbole_ext.recbole.config import given_class, resolve_settings
from recbole_ext.recbole.model_file import imported
from recbole_ext.runs import migrations
from recbole_ext.settings.common import Settings
from recbole_ext.system.seeding import seeded
from recbole_ext.system.storage import prefixed, save_tensors, section

FILE = "model.safetensors"
_VOCABULARIES = ("users", "items", "behaviors")
# These belong to the machine, or to how the settings were put together, and not to the model.
_NOT_SAVED = (
    *("preset", "use_gpu", "gpu_id", "output_dir", "checkpoint_dir", "data_path", "cache_events"),
)


def model_folder(given: str | Path) -> Path:
    """A run's folder, which may be named by its model file."""
    path = Path(given).expanduser()
    return path.parent if path.name == FILE and path.is_file() else path


@dataclass(frozen=True)
class SavedModel:
    stages: Stages
    catalogue: Catalogue
    clock: Clock
    ranking: str  # the one that did better on validation
    trained_on: str  # "training events", "events before the test" or "all events"

    @property
    def settings(self) -> Settings:
        return self.stages.model.settings

    def save(self, folder: Path) -> None:
        settings, model, ranker = self.settings, self.stages.model, self.stages.ranker
        arrays, features = self.catalogue.features.stored()
        metadata = {
            "model": settings.model,
            "own_class": given_class(settings) is not None,
            "dataset": settings.dataset,
            "settings": {k: v for k, v in settings.values().items() if k not in _NOT_SAVED},
            "choices": model.choices,
            "ranker_choices": ranker.choices if ranker else {},
            "ranking": self.ranking,
            "trained_on": self.trained_on,
            "dated": self.catalogue.dated,
            "features": features,
            "clock": asdict(self.clock),
        } | {name: getattr(self.catalogue, name).ids for name in _VOCABULARIES}
        tensors = prefixed("model", model.state_dict()) | {"popularity": self.stages.popularity}
        tensors |= prefixed("features", {k: torch.from_numpy(a) for k, a in arrays.items()})
        if ranker:
            tensors |= prefixed("ranker", ranker.state_dict())
        save_tensors(folder / FILE, tensors, metadata)

    @classmethod
    def load(
        cls, folder: Path, model_class: type | str | None = None, **changes: object
    ) -> "SavedModel":
        if not (folder / FILE).is_file():
            raise InputError(f"there is no saved model at {(folder / FILE).absolute()}")
        tensors, metadata, _ = migrations.read_model(folder / FILE)
        name, values = metadata["model"], metadata["settings"] | changes
        if metadata["own_class"] and model_class is None:
            raise InputError(
                f"{folder} holds your own class {name}; "
                f"load it with Recommender.load(folder, model={name}), "
                f"or with --model=FILE.py:{name}"
            )
        settings = resolve_settings(
            imported(model_class) if model_class else name,
            metadata["dataset"],
            values,
            complete=True,
        )
        users, items, behaviors = (Vocabulary(metadata[key]) for key in _VOCABULARIES)
        arrays = {key: tensor.numpy() for key, tensor in section("features", tensors).items()}
        features = Features.from_stored(arrays, metadata.get("features", {}))
        catalogue = Catalogue(
            users, items, behaviors, settings.target_behavior, metadata["dated"], features=features
        )
        with seeded(settings.seed):
            model = settings.model_class(settings, catalogue, metadata["choices"])
            ranker = build_ranker(model, metadata["ranker_choices"])
        try:
            model.load_state_dict(section("model", tensors))
            if ranker:
                ranker.load_state_dict(section("ranker", tensors))
        except RuntimeError as error:
            raise InputError(f"the weights in {folder} do not fit {name}: {error}") from None
        stages = Stages(model.to(model.device).eval(), tensors["popularity"], ranker)
        clock = Clock(**metadata["clock"])
        return cls(stages, catalogue, clock, metadata["ranking"], metadata["trained_on"])
