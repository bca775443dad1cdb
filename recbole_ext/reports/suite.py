"""What a benchmark runs: rows of models, on datasets, horizons and seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from recbole_ext.errors import InputError
from recbole_ext.recbole.config import given_class
from recbole_ext.recbole.keys import HARMLESS, is_general
from recbole_ext.recbole.model_file import imported
from recbole_ext.reports.finished import Point, spelled
from recbole_ext.reports.options import TableOptions
from recbole_ext.reports.sweeps import read_sweeps
from recbole_ext.runs.folder import INCIDENTAL
from recbole_ext.runs.pipeline import given_values, make_settings
from recbole_ext.settings.common import Settings
from recbole_ext.settings.types import split_list
from recbole_ext.settings.yaml_files import read_settings, shipped

_ROW_KEYS = ("model", "name", "tuning", "settings")
# A RecBole file sets these for every row, and they say nothing about how a model was tuned.
_NOT_TUNING = {
    *INCIDENTAL,
    *HARMLESS,
    *("USER_ID_FIELD", "ITEM_ID_FIELD", "TIME_FIELD", "RATING_FIELD", "ITEM_LIST_LENGTH_FIELD"),
    *("LIST_SUFFIX", "field_separator", "seq_separator", "encoding", "load_col"),
    *("eval_args", "eval_batch_size", "metrics", "topk"),
}


@dataclass(frozen=True)
class Row:
    name: str
    model: str | type
    tuning: str
    settings: dict[str, Any] = field(default_factory=dict)
    point: Point | None = None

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
        return cls(
            str(entry.get("name") or name), model, entry.get("tuning") or "defaults", settings
        )

    @property
    def changes(self) -> dict[str, Any]:
        """Its settings, without those that only say how files are read and lists are scored."""
        return {key: value for key, value in self.settings.items() if key not in _NOT_TUNING}

    @property
    def provenance(self) -> str:
        """How its settings were chosen, with every change to the defaults."""
        return ", ".join([self.tuning, *spelled(self.changes)])

    def at(self, setting: str, value: Any) -> "Row":
        """This row at one value of a sweep."""
        (text,) = spelled({setting: value})
        point = Point(self.name, setting, text.partition("=")[2])
        settings = self.settings | {setting: value}
        return replace(self, name=f"{self.name}, {text}", settings=settings, point=point)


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


def all_values(
    suite: str | Path | None,
    files: Sequence[str | Path] | None,
    overrides: Mapping[str, Any] | None,
) -> dict[str, Any]:
    return (read_suite(suite) if suite else {}) | given_values(files, overrides)


def plan(
    suite: str | Path | None,
    files: Sequence[str | Path] | None,
    overrides: Mapping[str, Any] | None,
) -> list[Job]:
    """Every run, with its settings checked. A shared setting goes to the models that have it."""
    given = all_values(suite, files, overrides)
    shared = {key: value for key, value in given.items() if key not in TableOptions.names()}
    sweeps = read_sweeps(shared.pop("sweep", None))
    typed = (overrides or {}).keys()
    if twice := sweeps.keys() & typed:
        raise InputError(f"{min(twice)} is both set and swept; give only one")
    from_files = shared.keys() - typed - sweeps.keys()
    shared.pop("model", None)  # A RecBole file may name one; here each row names its own.
    seeds = shared.pop("seeds", None)
    if seeds is not None and ("seeds" in typed or "seed" not in typed):
        shared["seed"] = seeds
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
    # What a user's own class reads is not known until it is built, so it gets every shared key.
    # Without such a class, a key that no model has goes to all, to be judged there.
    declared = set().union(*keys.values())
    unknown = {*shared, *sweeps} - declared
    # Like a file's key, another model's setting is no mistake if such a class leaves it unread.
    lenient = {name: from_files | ((declared - keys[name]) & shared.keys()) for name in keys}
    own = [name for name, settings in plain.items() if given_class(settings)]
    for name in keys:
        if name in own:
            keys[name] |= unknown | shared.keys()
        else:
            keys[name] |= set(filter(is_general, unknown)) if own else unknown
    jobs = []
    for dataset, k, seed in product(
        *(dict.fromkeys(split_list(values)) for values in axes.values())
    ):
        for row in rows:
            given = {key: shared[key] for key in shared if key in keys[row.name]}
            base = replace(row, settings=given | row.settings)
            swept = [
                base.at(key, v) for key in sweeps if key in keys[row.name] for v in sweeps[key]
            ]
            for each in swept or [base]:
                # The figures do not depend on the model that is saved, so none is trained for use.
                values = {"refit": False, "target_len": k, "seed": seed} | each.settings
                settings = make_settings(row.model, dataset, None, values, lenient[row.name])
                jobs.append(Job(each, settings))
    for job in jobs:
        if (point := job.row.point) and point.setting not in job.settings.values():
            raise InputError(f"{point.setting} changes nothing in {point.family}, so has no sweep")
    if not all(job.settings.has_test for job in jobs):
        raise InputError("a benchmark compares test figures, but this split holds out no test")
    return jobs
