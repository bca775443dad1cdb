"""The layers of YAML that lie over a settings class's own defaults."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from recbole_ext.errors import InputError
from recbole_ext.settings.types import FilePath, convert
from recbole_ext.settings.yaml_files import TypedLoader, read_settings, shipped

_NULLS = ("~", "null", "Null", "NULL", "None")
# Each with its publisher's name for it. RecBole puts `Amazon_` before that.
AMAZON_CATEGORIES = {
    "amazon-beauty": "Beauty",
    "amazon-cell-phones-accessories": "Cell_Phones_and_Accessories",
    "amazon-sports-outdoors": "Sports_and_Outdoors",
    "amazon-toys-games": "Toys_and_Games",
}


def merge_settings(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """The user's layers as one. Later ones win."""
    merged = {key: value for layer in layers for key, value in layer.items()}
    return {key: None if _spells_null(value) else value for key, value in merged.items()}


def dataset_names(dataset: str) -> list[str]:
    """Every name of a dataset, with ours first."""
    pairs = ([ours, f"Amazon_{category}"] for ours, category in AMAZON_CATEGORIES.items())
    return next((names for names in pairs if dataset in names), [dataset])


def dataset_folder(dataset: str, data_path: str) -> Path:
    """The folder of this name, unless only that of another name has its events, or exists."""
    folders = [Path(data_path) / name for name in (dataset, *dataset_names(dataset))]
    return max(folders, key=lambda folder: (any(folder.glob("*.inter")), any(folder.glob("*"))))


def dataset_layer(dataset: str, data_path: Any) -> dict[str, Any]:
    """What we ship for a dataset of this name, and over it the YAML beside its atomic files."""
    path = shipped("dataset").get(dataset_names(dataset)[0])
    layer = read_settings(path, TypedLoader) if path else {}
    folder = dataset_folder(dataset, convert("data_path", data_path, FilePath))
    own = folder / f"{folder.name}.yaml"
    return layer | read_settings(own) if own.is_file() else layer


def preset_layer(name: str | None, model: str, families: Sequence[str]) -> dict[str, Any]:
    """A preset's settings, over those of the preset that it names in turn."""
    if name is None:
        return {}
    presets = {n: path for family in families for n, path in shipped(f"preset/{family}").items()}
    if str(name) not in presets:
        choices = ", ".join(presets) or "none"
        raise InputError(f"{model} has no preset {name!r}; its presets: {choices}")
    layer = read_settings(presets[name], TypedLoader)
    return preset_layer(layer.get("preset"), model, families) | layer


def _spells_null(value: Any) -> bool:
    return isinstance(value, str) and value in _NULLS
