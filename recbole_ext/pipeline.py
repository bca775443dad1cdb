"""One run: data, training, evaluation, and the folder that holds what came of them."""

import logging
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from time import perf_counter
from typing import Any

from recbole_ext import logs, processes, run_folder
from recbole_ext.config.config import Config, merge_settings
from recbole_ext.config.schema import typed
from recbole_ext.data.atomic import write_table
from recbole_ext.data.dataset import EventDataset
from recbole_ext.data.download import data_digest, find_dataset
from recbole_ext.data.split import Split
from recbole_ext.errors import InputError
from recbole_ext.evaluation.chains import evaluate_chains
from recbole_ext.evaluation.evaluator import RANKINGS, by_novelty, evaluate
from recbole_ext.hardware import tune_memory
from recbole_ext.model.gcb.model import GCB
from recbole_ext.model.registry import find_model
from recbole_ext.result import FILE, Metrics, Result
from recbole_ext.saved_model import SavedModel
from recbole_ext.training.fitting import Fit, Fitter

log = logging.getLogger(__name__)


def run(
    model: str | type | None = None,
    dataset: str | None = None,
    config_file_list: Sequence[str | Path] | None = None,
    config_dict: Mapping[str, Any] | None = None,
) -> Result:
    """Train and evaluate a model, given by name or as a RecBole class, and save it."""
    return run_config(make_config(model, dataset, config_file_list, config_dict))


def make_config(
    model: str | type | None,
    dataset: str | None,
    config_file_list: Sequence[str | Path] | None = None,
    config_dict: Mapping[str, Any] | None = None,
) -> Config:
    settings = merge_settings(config_file_list, config_dict)
    if typed("resume", settings.get("resume", False)):
        stored = run_folder.stored_settings(settings.get("output_dir"))
        if model and getattr(model, "__name__", model) != stored["model"]:
            raise InputError(
                f"cannot resume: the run in {settings['output_dir']} is of {stored['model']}"
            )
        settings = stored | settings
    model, dataset = model or settings.get("model"), dataset or settings.get("dataset")
    if not model or not dataset:
        raise InputError("name a model and a dataset, as in --model=GCB --dataset=ml-100k")
    return Config(find_model(model), dataset, config_dict=settings)


def run_config(config: Config) -> Result:
    """Under `torchrun`, every process calls this and gets the result, and the leader writes."""
    processes.join()
    if processes.is_leader():
        run_folder.check_usable(config)
    else:
        config = config.replace(state="error", show_progress=False)
    if config["resume"]:
        run_folder.check_same_settings(config)
        if (Path(config["output_dir"]) / FILE).is_file():
            return Result.load(config["output_dir"])
    tune_memory()
    with logs.to_stderr(config["state"]), logs.to_run_log() as run_log:
        started = perf_counter()
        log.info(f"{config['model']} on {config['dataset']}, device {config['device']}")
        dataset = _read_dataset(config)
        split = dataset.build()
        folder = _begin(config, run_log)
        fitter = Fitter(dataset, folder / run_folder.CHECKPOINTS)
        fitter.seconds["data"] = perf_counter() - started
        try:
            fit = fitter.fit(config, split.train, split.valid)
            with fitter.timing("evaluate"):
                result = _evaluate(fit, dataset, split, folder)
            _save_model(fit, fitter, split, result)
        except (KeyboardInterrupt, OSError):
            log.warning(f"to go on: --resume=true --output_dir={shlex.quote(str(folder))}")
            raise
        fitter.seconds["total"] += perf_counter() - started
        result.seconds = {phase: round(seconds, 2) for phase, seconds in fitter.seconds.items()}
        if processes.is_leader():
            result.save()
            run_folder.finish(folder)
    processes.wait_for_all()
    return result


def _read_dataset(config: Config) -> EventDataset:
    if processes.is_leader():
        find_dataset(config)  # Only one process downloads.
    processes.wait_for_all()
    if processes.count() > 1 and (own := data_digest(config)) != processes.leaders_value(own):
        raise InputError(f"the files of {config['dataset']} differ between the machines")
    return EventDataset(config)


def _begin(config: Config, run_log: logs.RunLog) -> Path:
    folder = None
    if processes.is_leader():
        folder = run_folder.begin(config, data_digest(config))
        run_log.write_to(folder / run_folder.LOG)
        log.info(f"writing to {folder}")
    return Path(processes.leaders_value(str(folder)))


def _evaluate(fit: Fit, dataset: EventDataset, split: Split, folder: Path) -> Result:
    model, config, epochs = fit.model, fit.model.config, fit.training.epochs
    log.info(f"evaluating on {len(split.test):,} users")
    valid = {"all": fit.valid.metrics, "unseen": evaluate(model, split.valid, "unseen").metrics}
    test = {ranking: evaluate(model, split.test, ranking) for ranking in RANKINGS}
    if processes.is_leader():
        ranks = {ranking: found.ranks for ranking, found in test.items()}
        run_folder.export_test(folder, dataset, split.test, ranks)
    ranking = max(reversed(RANKINGS), key=lambda name: valid[name][config["valid_metric"]])
    result = Result(
        output_dir=folder,
        model=config["model"],
        preset=config["preset"],
        dataset=config["dataset"],
        target_len=config["target_len"],
        seed=config["seed"],
        device=str(config["device"]),
        split_hash=split.digest(dataset.items.ids),
        users=len(split.test),
        items=len(dataset.items) - 1,
        interactions=len(dataset.sequences.items),
        train_targets_per_second=round(
            sum(e.targets for e in epochs) / (sum(e.seconds for e in epochs) or 1)
        ),
        seconds={},
        valid=valid,
        test={name: found.metrics for name, found in test.items()},
        coverage={name: found.coverage for name, found in test.items()},
        choices=fit.choices | {"ranking": ranking},
        saved_model="all events" if config["refit"] else "training events",
        best_epoch=fit.training.best_epoch or len(epochs),
        epochs=[asdict(epoch) for epoch in epochs],
    )
    if isinstance(model, GCB) and config["score_chains"]:
        for name, metrics in result.test.items():
            metrics |= evaluate_chains(model, split.test, name)
    if model.reads_behaviors or dataset.target_behavior:
        result.test_by_novelty = by_novelty(test["all"].ranks, split.test, config["topk"])
    if model.reads_behaviors:
        result.references = {"Recency": _rule_metrics("Recency", config, dataset, split)}
    return result


def _rule_metrics(
    name: str, config: Config, dataset: EventDataset, split: Split
) -> dict[str, Metrics]:
    shared = ("target_len", "topk", "valid_metric", "use_gpu", "gpu_id", "show_progress")
    rule_config = make_config(name, config["dataset"], None, {key: config[key] for key in shared})
    rule, _ = Fitter(dataset).train(rule_config, split.train, None, name)
    return {ranking: evaluate(rule, split.test, ranking).metrics for ranking in RANKINGS}


def _save_model(fit: Fit, fitter: Fitter, split: Split, result: Result) -> None:
    model, dataset, events = fit.model, fitter.dataset, split.train
    if model.config["refit"]:
        log.info("training again, on all events")
        events = dataset.sequences
        model, _ = fitter.train(model.config, events, None, "refit", result.best_epoch)
    if not processes.is_leader():
        return
    popularity = events.targets_only().item_counts(dataset.item_num)
    saved = SavedModel(model, dataset, popularity, result.choices["ranking"], result.saved_model)
    saved.save(result.output_dir)
    if columns := model.item_table(dataset):
        write_table(result.output_dir / run_folder.SEMANTIC_IDS, columns)
