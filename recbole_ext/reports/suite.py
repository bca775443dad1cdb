"""What a benchmark runs: rows of models, on datasets, horizons and seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from recbole_ext.errors import InputError
from recbole_ext.recbole.config import given_class
from recbole_ext.recbole.keys import is_general
from recbole_ext.recbole.model_file import imported
from recbole_ext.runs.folder import INCIDENTAL
from recbole_ext.runs.pipeline import given_values, make_settings
from recbole_ext.settings.common import Settings
from recbole_ext.settings.types import split_list
from recbole_ext.settings.yaml_files import read_settings, shipped

_ROW_KEYS = ("model", "name", "tuning", "settings")


@dataclass(frozen=True)
class Row:
    name: str
    model: str | type
    tuning: str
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
        if isinstance(model := imported(model), str):
            model, _, preset = model.partition(":")
        name = getattr(model, "__name__", model) + (f" ({preset})" if preset else "")
        settings = ({"preset": preset} if preset else {}) | settings
        return cls(entry.get("name") or name, model, entry.get("tuning") or "defaults", settings)

    @property
    def provenance(self) -> str:
        """How its settings were chosen, with every change to the defaults."""
        changes = (f"{k}={v}" for k, v in self.settings.items() if k not in INCIDENTAL)
        return ", ".join([self.tuning, *changes])


@dataclass(frozen=True)
class Job:
    row: Row
    settings: Settings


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
    shared = (read_suite(suite) if suite else {}) | given_values(files, overrides)
    from_files = shared.keys() - (overrides or {}).keys()
    if "seeds" in shared:
        shared["seed"] = shared.pop("seeds")
    if not shared.get("models") or not shared.get("dataset"):
        raise InputError("a benchmark needs --models and --dataset, or a --suite that has them")
    rows = [Row.of(entry) for entry in split_list(shared.pop("models"))]
    if len({row.name for row in rows}) < len(rows):
        raise InputError("two rows have one name; give each a `name` in a suite")
    axes = {
        "dataset": shared.pop("dataset"),
        "target_len": shared.pop("target_len", 1),
        "seed": shared.pop("seed", 2020),
    }
    plain = {row.name: make_settings(row.model, "any", None, row.settings) for row in rows}
    keys = {name: set(settings.values()) for name, settings in plain.items()}
    # A key that no model has is for the user's own classes; or else for all, to be judged there.
    strange = shared.keys() - set().union(*keys.values())
    own = [name for name, settings in plain.items() if given_class(settings)]
    for name in keys:
        keys[name] |= strange if name in own or not own else set(filter(is_general, strange))
    jobs = []
    for dataset, k, seed in product(
        *(dict.fromkeys(split_list(values)) for values in axes.values())
    ):
        for row in rows:
            given = {key: shared[key] for key in shared if key in keys[row.name]}
            row_as_run = replace(row, settings=given | row.settings)
            # The figures do not depend on the model that is saved, so none is trained for use.
            settings = {"refit": False, "target_len": k, "seed": seed} | row_as_run.settings
            jobs.append(
                Job(row_as_run, make_settings(row.model, dataset, None, settings, from_files))
            )
    if not all(job.settings.has_test for job in jobs):
        raise InputError("a benchmark compares test figures, but this split holds out no test")
    return jobs
