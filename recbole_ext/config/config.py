"""RecBole's `Config`, with our layers of defaults, validation, and no `eval`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import recbole
import torch
import yaml
from recbole.config import Config as RecBoleConfig

from recbole_ext.config.schema import typed
from recbole_ext.config.yaml_files import PROPERTIES, TypedLoader, read_settings, shipped
from recbole_ext.errors import InputError, did_you_mean

RECBOLE = Path(recbole.__file__).parent
_NULLS = ("~", "null", "Null", "NULL", "None")

# RecBole keys that are fixed here, with what they are fixed to. Stating that value is harmless.
_PROTOCOL = {
    "eval_args": {
        "split": {"LS": "valid_and_test"},
        "group_by": "user",
        "order": "TO",
        "mode": {"valid": "full", "test": "full"},
    },
    "metrics": ["Hit", "Recall", "NDCG"],
}


class Config(RecBoleConfig):
    """The settings of one run.

    Later layers win: RecBole's defaults, `properties/overall.yaml`, the model's YAML, the
    dataset's, the preset, `config_file_list`, `config_dict`. `sys.argv` is never read.
    """

    def __init__(
        self,
        model: type,
        dataset: str,
        config_file_list: Sequence[str | Path] | None = None,
        config_dict: Mapping[str, Any] | None = None,
    ) -> None:
        self._read: set[str] = set()
        super().__init__(model, dataset, config_file_list, config_dict)

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting that applies to this run, as plain values that make the same `Config`."""
        return {key: self.final_config_dict[key] for key in (*self._defaults, *self._own_keys)}

    def replace(self, **changes: Any) -> "Config":
        return Config(self.model_class, self.dataset, config_dict=self.settings | changes)

    def refuse_changed(self, keys: Sequence[str], reason: str) -> None:
        """Refuse a change to a setting that this run would ignore."""
        for key in keys:
            if self[key] != typed(key, self._defaults[key]):
                raise InputError(f"{key} has no effect {reason}")

    def refuse_unread(self) -> None:
        """Once a user's own model class is built, a key that it has not read is a mistake."""
        for key in self._own_keys:
            if key not in self._read:
                raise self._unknown(key)

    def __getitem__(self, key: str) -> Any:
        self._read.add(key)
        return super().__getitem__(key)

    def __getattr__(self, key: str) -> Any:
        value = super().__getattr__(key)
        self._read.add(key)
        return value

    # What follows are the steps of RecBole's constructor, in the order that it calls them.

    def compatibility_settings(self) -> None:
        """RecBole patches NumPy here, which fails on NumPy 2."""

    def _build_yaml_loader(self) -> type[yaml.SafeLoader]:
        return TypedLoader

    def _load_config_files(self, file_list: Sequence[str | Path] | None) -> dict[str, Any]:
        return merge_settings(file_list, None)

    def _load_variable_config_dict(self, config_dict: Mapping[str, Any] | None) -> dict[str, Any]:
        return dict(config_dict or {})

    def _load_cmd_line(self) -> dict[str, Any]:
        return {}

    def _load_internal_config_dict(self, model: str, model_class: type, dataset: str) -> None:
        super()._load_internal_config_dict(model, model_class, dataset)
        self.internal_config_dict.update(_PROTOCOL, train_neg_sample_args=None)
        self._defaults: dict[str, Any] = {}
        for path in (PROPERTIES / "overall.yaml", *_model_files(model_class)):
            self._defaults |= read_settings(path, TypedLoader)
        if path_of_dataset := shipped("dataset").get(dataset):
            # A dataset's YAML may speak to other models too, as `text_encoder` does to GCB.
            layer = read_settings(path_of_dataset, TypedLoader)
            self._defaults |= {key: layer[key] for key in layer if key in self._defaults}
        self._defaults |= self._preset(_null_as_none(self.external_config_dict.get("preset")))

    def _preset(self, name: str | None) -> dict[str, Any]:
        """A preset's settings, over those of the preset that it names in turn."""
        if name is None:
            return {}
        families = [cls.__name__ for cls in self.model_class.__mro__]
        presets = {n: p for family in families for n, p in shipped(f"preset/{family}").items()}
        if str(name) not in presets:
            choices = ", ".join(presets) or "none"
            raise InputError(f"{self.model} has no preset {name!r}; its presets: {choices}")
        layer = read_settings(presets[name], TypedLoader)
        return self._preset(layer.get("preset")) | layer

    def _get_final_config_dict(self) -> dict[str, Any]:
        given = {key: _null_as_none(value) for key, value in self.external_config_dict.items()}
        given = {key: value for key, value in given.items() if key not in ("model", "dataset")}
        final: dict[str, Any] = self.internal_config_dict | self._defaults
        self._own_keys = [key for key in given if key not in final]
        if self._own_keys and not is_users_own(self.model_class):
            raise self._unknown(self._own_keys[0])
        for key, value in (self._defaults | given).items():
            if key in self._defaults or key in self._own_keys:
                final[key] = typed(key, value, self._defaults.get(key))
            elif not _restates(typed(key, value), final[key]):
                raise InputError(
                    f"{key} is a RecBole setting that would have no effect here, where it is "
                    f"always {final[key]}; remove it"
                )
        return final

    def _unknown(self, key: str) -> InputError:
        return InputError(f"{self.model} has no setting {key}{did_you_mean(key, self._defaults)}")

    def _set_default_parameters(self) -> None:
        final = self.final_config_dict
        final.update(model=self.model, dataset=self.dataset, topk=sorted(set(final["topk"])))
        cutoff = int(final["valid_metric"].partition("@")[2])
        if cutoff not in final["topk"]:
            raise InputError(
                f"valid_metric is {final['valid_metric']}, but topk lacks {cutoff}; change either"
            )

    def _init_device(self) -> None:
        final = self.final_config_dict
        gpus = torch.cuda.device_count() if final["use_gpu"] else 0
        number = (final["gpu_id"] or 0) + int(os.environ.get("LOCAL_RANK", 0))
        if final["use_gpu"] and (gpus or final["gpu_id"] is not None) and number >= gpus:
            raise InputError(
                f"this process needs GPU {number}, by gpu_id and any rank under torchrun, but "
                f"torch sees {gpus} GPUs; change those, or set use_gpu to false"
            )
        device = torch.device("cuda", number) if gpus else torch.device("cpu")
        final.update(device=device, single_spec=True, local_rank=0)

    def _set_train_neg_sample_args(self) -> None:
        """Sampling follows from the loss: a pairwise one gets negatives, any other none."""


def merge_settings(
    files: Sequence[str | Path] | None, overrides: Mapping[str, Any] | None
) -> dict[str, Any]:
    """The user's layers as one: the files in order, then the overrides."""
    merged: dict[str, Any] = {}
    for file in files or ():
        merged |= read_settings(Path(file))
    return merged | dict(overrides or {})


def is_users_own(model_class: type) -> bool:
    return model_class.__module__.partition(".")[0] not in ("recbole", "recbole_ext")


def _model_files(model_class: type) -> list[Path]:
    """A class takes the YAML of each of its bases: all of RecBole's first, then ours."""
    names = [cls.__name__ for cls in reversed(model_class.__mro__)]
    if "MultiStepRecommender" not in names:
        names = ["TrainedRecommender", "Baseline", *names]
    roots = (RECBOLE / "properties", PROPERTIES)
    paths = [root / "model" / f"{name}.yaml" for root in roots for name in names]
    return [path for path in paths if path.is_file()]


def _null_as_none(value: Any) -> Any:
    return None if isinstance(value, str) and value in _NULLS else value


def _restates(value: Any, fixed: Any) -> bool:
    """Whether `value` asks for nothing but `fixed`, or a part of it."""
    if isinstance(fixed, dict) and isinstance(value, dict):
        return all(key in fixed and _restates(inner, fixed[key]) for key, inner in value.items())
    if isinstance(fixed, dict):
        return all(value == inner for inner in fixed.values())
    if isinstance(fixed, list) and isinstance(value, list):
        return {str(v).lower() for v in value} <= {str(v).lower() for v in fixed}
    return bool(value == fixed)
