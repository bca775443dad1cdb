"""One run, from its settings to the folder that holds what came of it."""

import logging
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

from recbole_ext.data.sources.download import data_digest, find_dataset
from recbole_ext.data.splits import load_split
from recbole_ext.data.splits.base import Split
from recbole_ext.errors import InputError
from recbole_ext.recbole.config import resolve_settings
from recbole_ext.runs import exports, migrations
from recbole_ext.runs import folder as run_folder
from recbole_ext.runs.experiment import run_experiment
from recbole_ext.runs.result import FILE, Result
from recbole_ext.settings.common import Settings
from recbole_ext.settings.layers import merge_settings
from recbole_ext.settings.types import convert
from recbole_ext.settings.yaml_files import read_settings
from recbole_ext.system import logs, processes
from recbole_ext.training.fitting import Fitter

log = logging.getLogger(__name__)


def run(
    model: str | type | None = None,
    dataset: str | None = None,
    config_file_list: Sequence[str | Path] | None = None,
    config_dict: Mapping[str, Any] | None = None,
) -> Result:
    """Train and evaluate a model, given by name or as a RecBole class, and save it."""
    return run_settings(make_settings(model, dataset, config_file_list, config_dict))


def given_values(
    config_file_list: Sequence[str | Path] | None, config_dict: Mapping[str, Any] | None
) -> dict[str, Any]:
    """The user's layers as one: the files in order, and then the values."""
    files = [migrations.upgrade_config(read_settings(Path(f))) for f in config_file_list or ()]
    return merge_settings(*files, config_dict or {})


def make_settings(
    model: str | type | None,
    dataset: str | None,
    config_file_list: Sequence[str | Path] | None = None,
    config_dict: Mapping[str, Any] | None = None,
) -> Settings:
    given = given_values(config_file_list, config_dict)
    if convert("resume", given.get("resume", False), bool):
        stored = run_folder.stored_settings(given.get("output_dir"))
        if model and getattr(model, "__name__", model) != stored["model"]:
            raise InputError(
                f"cannot resume: the run in {given['output_dir']} is of {stored['model']}"
            )
        given = stored | given
    model, dataset = model or given.get("model"), dataset or given.get("dataset")
    if not model or not dataset:
        raise InputError("name a model and a dataset, as in --model=GCB --dataset=ml-100k")
    return resolve_settings(model, dataset, given)


def run_settings(settings: Settings) -> Result:
    """Under `torchrun`, every process calls this and gets the result, and the leader writes."""
    processes.join()
    if processes.is_leader():
        run_folder.check_usable(settings)
    else:
        settings = settings.replace(state="error", show_progress=False)
    if settings.resume and settings.output_dir:
        run_folder.check_same_settings(settings)
        if (Path(settings.output_dir) / FILE).is_file():
            return Result.load(settings.output_dir)
    with logs.to_stderr(settings.state), logs.to_run_log() as run_log:
        started = perf_counter()
        log.info(f"{settings.model} on {settings.dataset}, device {settings.device}")
        split = _read_split(settings)
        folder = _begin(settings, run_log)
        fitter = Fitter(folder / run_folder.CHECKPOINTS, migrations.read_checkpoint)
        fitter.seconds["data"] = perf_counter() - started
        try:
            outcome = run_experiment(settings, split, fitter, folder)
            if processes.is_leader():
                outcome.saved.save(folder)
                exports.export_test(folder, settings, split, outcome.ranks)
                exports.export_semantic_ids(folder, outcome.saved)
        except (KeyboardInterrupt, OSError):
            log.warning(f"to go on: --resume=true --output_dir={shlex.quote(str(folder))}")
            raise
        result = outcome.result
        fitter.seconds["total"] += perf_counter() - started
        result.seconds = {phase: round(seconds, 2) for phase, seconds in fitter.seconds.items()}
        if processes.is_leader():
            result.save()
            run_folder.finish(folder)
    processes.wait_for_all()
    return result


def _read_split(settings: Settings) -> Split:
    if processes.is_leader():
        find_dataset(settings)  # Only one process downloads.
    processes.wait_for_all()
    if processes.count() > 1 and (own := data_digest(settings)) != processes.leaders_value(own):
        raise InputError(f"the files of {settings.dataset} differ between the machines")
    return load_split(settings)


def _begin(settings: Settings, run_log: logs.RunLog) -> Path:
    folder = None
    if processes.is_leader():
        folder = run_folder.begin(settings, data_digest(settings))
        run_log.write_to(folder / run_folder.LOG)
        log.info(f"writing to {folder}")
    return Path(processes.leaders_value(str(folder)))
