"""What a benchmark runs: rows of models, on datasets, horizons and seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from recbole_ext.config.config import Config, is_users_own, merge_settings
from recbole_ext.config.schema import split_list
from recbole_ext.config.yaml_files import read_settings, shipped
from recbole_ext.errors import InputError, did_you_mean
from recbole_ext.pipeline import make_config

_ROW_KEYS = ("model", "name", "tuning", "settings")


@dataclass(frozen=True)
class Row:
    name: str
    model: str | type
    tuning: str  # how its settings were chosen, for the table
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, entry: Any) -> "Row":
        """From `GCB`, `GCB:paper`, a model class, or a mapping with a model and more."""
        entry = entry if isinstance(entry, dict) else {"model": entry}
        settings = entry.get("settings") or {}
        if not entry.get("model") or set(entry) - set(_ROW_KEYS) or not isinstance(settings, dict):
            raise InputError(
                f"a row has a model, and may have a name, tuning and settings; not {entry}"
            )
        model, preset = entry["model"], ""
        if isinstance(model, str):
            model, _, preset = model.partition(":")
        name = getattr(model, "__name__", model) + (f" ({preset})" if preset else "")
        tuning = f"preset {preset}" if preset else "shipped defaults"
        tuning += "".join(f", {key}={value}" for key, value in settings.items())
        settings = ({"preset": preset} if preset else {}) | settings
        return cls(entry.get("name") or name, model, entry.get("tuning") or tuning, settings)


@dataclass(frozen=True)
class Job:
    row: Row
    config: Config


def read_suite(suite: str | Path) -> dict[str, Any]:
    """A YAML file, or the name of a shipped one."""
    if Path(suite).is_file():
        return read_settings(Path(suite))
    if str(suite) not in shipped("suite"):
        raise InputError(
            f"there is no suite file {suite}; the shipped suites are {', '.join(shipped('suite'))}"
        )
    return read_settings(shipped("suite")[str(suite)])


def plan(
    suite: str | Path | None,
    files: Sequence[str | Path] | None,
    overrides: Mapping[str, Any] | None,
) -> list[Job]:
    """Every run, with its settings checked. A shared setting goes to the models that have it."""
    shared = (read_suite(suite) if suite else {}) | merge_settings(files, overrides)
    if "seeds" in shared:
        shared["seed"] = shared.pop("seeds")
    if not shared.get("models") or not shared.get("dataset"):
        raise InputError("a benchmark needs --models and --dataset, or a --suite that has them")
    rows = [Row.of(entry) for entry in _listed(shared.pop("models"))]
    if len({row.name for row in rows}) < len(rows):
        raise InputError("two rows have one name; give each a `name` in a suite")
    axes = {
        "dataset": shared.pop("dataset"),
        "target_len": shared.pop("target_len", 1),
        "seed": shared.pop("seed", 2020),
    }
    jobs, known = [], set()
    for dataset, k, seed in product(*(dict.fromkeys(_listed(values)) for values in axes.values())):
        for row in rows:
            settings = {"target_len": k, "seed": seed} | row.settings
            defaults = make_config(row.model, dataset, config_dict=settings)
            given = {key: value for key, value in shared.items() if _takes(defaults, key)}
            known |= set(given) | set(defaults.settings)
            jobs.append(Job(row, make_config(row.model, dataset, config_dict=given | settings)))
    for key in shared.keys() - known:
        raise InputError(f"none of these models has a setting {key}{did_you_mean(key, known)}")
    return jobs


def _takes(config: Config, key: str) -> bool:
    return key in config.settings or is_users_own(config.model_class)


def _listed(value: Any) -> list[Any]:
    return (
        [part.strip() for part in value.strip("[]").split(",")]
        if isinstance(value, str)
        else split_list(value)
    )
