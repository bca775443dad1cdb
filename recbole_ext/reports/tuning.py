"""The `tune` command: an Optuna search that sees validation data only."""

import logging
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import optuna
import yaml
from optuna.trial import TrialState

from recbole_ext import limits
from recbole_ext.data.sources.download import data_digest
from recbole_ext.data.splits import load_split
from recbole_ext.data.splits.base import Split
from recbole_ext.errors import Diverged, InputError
from recbole_ext.recbole.config import given_class, vary
from recbole_ext.reports.report_folder import ReportFolder
from recbole_ext.reports.sweeps import check_of_the_model
from recbole_ext.runs import folder as run_folder
from recbole_ext.runs.pipeline import given_values, make_settings
from recbole_ext.settings.common import Settings
from recbole_ext.settings.types import oriented
from recbole_ext.settings.yaml_files import TypedLoader, read_settings, shipped
from recbole_ext.system import logs, processes
from recbole_ext.training.fitting import Fitter

log = logging.getLogger(__name__)

Space = dict[str, list[Any] | dict[str, Any]]
_BEST = "best.yaml"
_COUNTED = (TrialState.COMPLETE, TrialState.PRUNED)


@dataclass
class Tuning:
    path: Path  # the YAML for `--config_files`
    metric: str
    score: float
    settings: dict[str, Any]
    trials: int

    def __str__(self) -> str:
        return (
            f"Best of {self.trials} trials: {self.metric} {self.score:.4f} on validation, with "
            f"{_listed(self.settings)}\nUse it with --config_files={self.path}"
        )


def _listed(settings: Mapping[str, Any]) -> str:
    """To be read, so rounded; `best.yaml` has every digit."""
    return ", ".join(
        f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in settings.items()
    )


def tune(
    model: str | type | None = None,
    dataset: str | None = None,
    trials: int = 20,
    space: str | Path | None = None,
    config_file_list: Sequence[str | Path] | None = None,
    config_dict: Mapping[str, Any] | None = None,
) -> Tuning:
    """Search until the study has this many trials. A setting that is given stays fixed."""
    limits.check_count("trials", trials, limits.TRIALS)
    given = given_values(config_file_list, config_dict)
    processes.refuse_several("tune")
    given.pop("resume", None)  # A study always resumes.
    settings = make_settings(model, dataset, None, given, given.keys() - (config_dict or {}).keys())
    choices = {
        key: values for key, values in _read_space(space, settings).items() if key not in given
    }
    if not choices:
        raise InputError("every setting of the search space was given, so nothing is left to tune")
    fixed = {
        key: value for key, value in run_folder.essential_settings(settings).items() if key in given
    }
    name = f"tune-{settings.model}-{Path(settings.dataset).name}"
    folder = Path(settings.output_dir or Path(settings.checkpoint_dir) / name)
    with logs.to_stderr(settings.state), ReportFolder.open(folder, [_BEST]) as output:
        settings.remarks.log()
        best = _search(settings, choices, trials, folder)
        values = _with_implied(fixed | best.settings, vary(settings, **best.settings))
        text = (
            f"# The best of {best.trials} trials: {best.metric} {best.score:.4f} on validation.\n"
        )
        text += yaml.safe_dump(values, sort_keys=False, allow_unicode=True)
        output.write({_BEST: text.encode()})
    return best


def _search(settings: Settings, space: Space, trials: int, folder: Path) -> Tuning:
    split, metric = load_split(settings), settings.valid_metric
    with _quiet_optuna(), _storage(folder / "study.db") as storage:
        study = _open_study(settings, space, storage)
        while (done := len(study.get_trials(states=_COUNTED))) < trials:
            # Seeded by the count, so that a resumed study does not repeat its first trials.
            study.sampler = optuna.samplers.TPESampler(
                n_startup_trials=5, seed=(settings.seed + done) % 2**32
            )
            study.optimize(lambda trial: _attempt(trial, space, settings, split), n_trials=1)
        if not study.get_trials(states=[TrialState.COMPLETE]):
            raise InputError("every trial diverged; lower the learning rates in the search space")
        score = oriented(metric, study.best_value)
        return Tuning(folder / _BEST, metric, score, study.best_params, done)


def _with_implied(values: dict[str, Any], tried: Settings) -> dict[str, Any]:
    """Add what else a YAML file needs to repeat the trial, such as the rate's schedule."""
    model, more = given_class(tried) or tried.model, {"data_path": tried.data_path}
    made = make_settings(model, tried.dataset, None, values | more).values()
    return values | {k: v for k, v in run_folder.essential_settings(tried).items() if v != made[k]}


def _read_space(path: str | Path | None, settings: Settings) -> Space:
    """A list gives choices; `{low, high, log}` gives a range."""
    space = read_settings(Path(path), TypedLoader) if path else _shipped_space(settings)
    try:
        return {key: _checked(key, values, settings) for key, values in space.items()}
    except InputError as error:
        raise InputError(f"{path or 'the shipped search space'}: {error}") from None


def _shipped_space(settings: Settings) -> Space:
    """The space of the model or its base class, without the keys that this preset lacks."""
    bases = getattr(settings, "recbole_class", object).__mro__
    families = [settings.model, *(cls.__name__ for cls in bases)]
    path = next(filter(None, map(shipped("search").get, families)), None)
    if not path:
        raise InputError(f"no search space is shipped for {settings.model}; give one with --space")
    return {k: v for k, v in read_settings(path, TypedLoader).items() if k in settings.values()}


def _checked(key: str, values: Any, settings: Settings) -> list[Any] | dict[str, Any]:
    """A range's ends take the setting's type, which decides whether it holds only whole numbers."""
    check_of_the_model(key)
    if isinstance(values, list) and values:
        for value in values:
            vary(settings, **{key: value})
        return values
    if not (isinstance(values, dict) and {"low", "high"} <= set(values) <= {"low", "high", "log"}):
        raise InputError(f"{key} must be a list of choices, or {{low: ..., high: ...}}")
    low, high = (vary(settings, **{key: values[end]}).values().get(key) for end in ("low", "high"))
    if not all(type(end) in (int, float) for end in (low, high)):
        raise InputError(f"{key} is not a number here, so it needs a list of choices")
    typed: dict[str, Any] = values | {"low": low, "high": high}
    if typed["low"] > typed["high"] or (typed["low"] <= 0 and typed.get("log")):
        raise InputError(f"{key} needs low <= high, and above 0 for a log range")
    return typed


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    """Trials are logged here already. The calling program gets its own level back."""
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)


@contextmanager
def _storage(path: Path) -> Iterator[optuna.storages.RDBStorage]:
    """Opened by path, because in a URL a folder's `%` or `?` would mean something."""
    with closing(sqlite3.connect(path, timeout=60)) as connection:
        if not _may_hold_studies(connection):
            raise InputError(f"{path} is not a file of studies; move it, or choose another folder")
        storage = optuna.storages.RDBStorage("sqlite://", {"creator": lambda: connection})
        try:
            yield storage
        finally:
            storage.remove_session()
            storage.engine.dispose()


def _may_hold_studies(connection: sqlite3.Connection) -> bool:
    try:
        tables = {name for (name,) in connection.execute("SELECT tbl_name FROM sqlite_master")}
    except sqlite3.DatabaseError:
        return False
    return not tables or "studies" in tables


def _open_study(
    settings: Settings, space: Space, storage: optuna.storages.RDBStorage
) -> optuna.Study:
    """The study of these very settings, data and space. Its first trial is the defaults."""
    study = optuna.create_study(
        storage=storage,
        study_name=run_folder.fingerprint(
            [run_folder.essential_settings(settings), data_digest(settings), space]
        ),
        direction="maximize",
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=3),
        load_if_exists=True,
    )
    if not study.get_trials(states=(*_COUNTED, TrialState.WAITING)):
        study.enqueue_trial(
            {
                key: settings.values()[key]
                for key, values in space.items()
                if _holds(values, settings.values()[key])
            }
        )
    return study


def _holds(values: list[Any] | dict[str, Any], value: Any) -> bool:
    if isinstance(values, list):
        return value in values
    return isinstance(value, int | float) and bool(values["low"] <= value <= values["high"])


def _attempt(trial: optuna.Trial, space: Space, settings: Settings, split: Split) -> float:
    changes = {key: _suggest(trial, key, values) for key, values in space.items()}
    log.info(f"trial {trial.number + 1}: {_listed(changes)}")
    checks = count()

    def on_check(epoch: int, score: float) -> None:
        trial.report(score, next(checks))
        if trial.should_prune():
            log.info(f"trial {trial.number + 1} pruned after epoch {epoch}")
            raise optuna.TrialPruned

    variant = vary(settings, **changes)
    try:
        score = Fitter(on_check=on_check).fit(variant, split).score
    except Diverged as error:
        log.info(f"trial {trial.number + 1}: {error}")
        raise optuna.TrialPruned from None
    metric = settings.valid_metric
    log.info(
        f"trial {trial.number + 1}: {metric} {oriented(metric, score):.4f} on all validation users"
    )
    return score


def _suggest(trial: optuna.Trial, key: str, values: list[Any] | dict[str, Any]) -> Any:
    if isinstance(values, list):
        return trial.suggest_categorical(key, values)
    whole = isinstance(values["low"], int) and isinstance(values["high"], int)
    return (trial.suggest_int if whole else trial.suggest_float)(key, **values)
