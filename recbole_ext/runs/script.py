"""The `Config` and `Trainer` of RecBole's usual script, which train as `run` does."""

import logging
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from recbole_ext.data.clock import Clock
from recbole_ext.data.splits.base import Split, TrainingData
from recbole_ext.errors import InputError
from recbole_ext.evaluation.evaluator import evaluate
from recbole_ext.evaluation.metrics import Metrics
from recbole_ext.model.base import Choices
from recbole_ext.ranking.stages import Stages
from recbole_ext.recbole import instances
from recbole_ext.recbole.config import given_class, resolve_settings
from recbole_ext.recbole.keys import recbole_defaults
from recbole_ext.recbole.loaders import EvalLoader, TrainLoader
from recbole_ext.recbole.model_file import imported
from recbole_ext.recbole.views import ConfigView
from recbole_ext.runs import folder as run_folder
from recbole_ext.runs import saved_model
from recbole_ext.runs.experiment import model_for_use, tested_stages
from recbole_ext.runs.kept_events import KeptEvents
from recbole_ext.runs.pipeline import given_values
from recbole_ext.runs.saved_model import SavedModel
from recbole_ext.settings.common import Settings
from recbole_ext.settings.types import like_default
from recbole_ext.system import logs, processes
from recbole_ext.training import curves
from recbole_ext.training.fitting import Fit, Fitter
from recbole_ext.training.trainer import Epoch

log = logging.getLogger(__name__)


class Config(ConfigView):
    """As RecBole's, but it reads no command line, evaluates no value and changes nothing global."""

    def __init__(
        self,
        model: str | type | None = None,
        dataset: str | None = None,
        config_file_list: Sequence[str | Path] | None = None,
        config_dict: Mapping[str, Any] | None = None,
    ) -> None:
        given = given_values(config_file_list, config_dict)
        self._model = imported(model) or given.get("model")
        self._given = {"metrics": recbole_defaults()["metrics"]} | given
        self._given["dataset"] = dataset or given.get("dataset")
        if not self._model or not self._given["dataset"]:
            raise InputError('name a model and a dataset, as in Config(GCB, "ml-100k")')
        self._given.pop("metric_decimal_place", None)  # It is `Trainer`'s alone.
        super().__init__(self._resolved(self._given))
        # A script may read its own keys, such as a file name, from the config.
        known = {*self.settings.values(), "device", "MODEL_TYPE"}
        others = {key: value for key, value in given.items() if key not in known}
        self.final_config_dict |= {k: like_default(k, v, None) for k, v in others.items()}
        with logs.to_stderr(self.settings.state):
            self.settings.remarks.log()

    def __setitem__(self, key: str, value: Any) -> None:
        if isinstance(value, str | int | float | list | dict | None):
            self.settings = self._resolved(self._given | {key: value})
            self._given[key] = value
        self.final_config_dict |= {key: value} | self.settings.values()

    def _resolved(self, given: dict[str, Any]) -> Settings:
        assert self._model
        return resolve_settings(self._model, given["dataset"], given, from_files=given)


@dataclass
class _ScriptFitter(Fitter):
    """The first model that it trains is the script's own, with whatever was done to it."""

    model: nn.Module | None = None

    def prepare(
        self, settings: Settings, data: TrainingData, choices: Choices, *more: Any, **named: Any
    ) -> Stages:
        model, self.model = self.model, None
        if model is None:
            return super().prepare(settings, data, choices, *more, **named)
        return instances.stages_around(model, settings, data, choices)


class Trainer:
    """It has the calls of RecBole's `Trainer`, and is no subclass of it: the loop is `run`'s."""

    def __init__(self, config: Config, model: nn.Module) -> None:
        if not isinstance(config, Config):
            raise InputError("recbole_ext.Trainer takes a recbole_ext.Config, not RecBole's")
        processes.refuse_several("Trainer")
        self.config, self.model = config, model
        self.saved_model_file: str | None = None
        self.best_valid_score: float | None = None
        self.best_valid_result: Metrics | None = None
        self.train_loss_dict: dict[int, float] = {}
        self._validated: Stages | None = None
        self._tested: Stages | None = None

    def fit(
        self,
        train_data: TrainLoader,
        valid_data: EvalLoader | None = None,
        verbose: bool = True,
        saved: bool = True,
        show_progress: bool = False,
        callback_fn: Callable[[int, float], None] | None = None,
    ) -> tuple[float | None, Metrics | None]:
        """The best validation score, and its metrics. The model is left ready for the test.

        If `saved`, a run's folder gets the curves and a model that `Recommender.load` opens.
        """
        settings = instances.settings_for(self.model, self.config.settings)
        settings, split = settings.replace(show_progress=show_progress), train_data.dataset.split
        if settings.resume:
            raise InputError("not supported in Trainer: resume; `run` can resume")
        if valid_data and valid_data.queries is not split.valid:
            if valid_data.queries is split.test and split.before_test:
                raise InputError("this split's test cannot validate; pass its validation loader")
            split = replace(split, valid=valid_data.queries, more_valid=None)
        fitter, recorder, folder = _ScriptFitter(model=self.model), None, None

        def on_epoch(name: str, number: int, epoch: Epoch) -> None:
            if recorder:
                recorder.add_epoch(name, number, epoch)
            if callback_fn and epoch.valid_score is not None:
                callback_fn(number - 1, epoch.valid_score)
            self.train_loss_dict[number - 1] = epoch.loss

        fitter.on_epoch = on_epoch
        with logs.to_stderr(settings.state if verbose else "warning"), ExitStack() as stack:
            if saved or settings.log_wandb:
                folder = stack.enter_context(run_folder.open_for(settings))
                folder.begin()
                stack.callback(folder.discard)
            with ExitStack() as writing:  # The curves are closed before their files move.
                if folder:
                    recorder = writing.enter_context(curves.recording(folder.place, settings))
                train = self._fit if valid_data else self._fit_unvalidated
                for_use = train(fitter, settings, split)
                model = for_use() if saved else None
            if folder:
                if model:
                    model.save(folder.work)
                    epochs = len(self.train_loss_dict)
                    KeptEvents.of_run(settings, model, split, epochs).save(folder.work, model)
                    self.saved_model_file = str(folder.path / saved_model.FILE)
                folder.commit()
        assert self._tested
        instances.adopt(self.model, self._tested)
        return self.best_valid_score, self.best_valid_result

    def evaluate(
        self,
        eval_data: EvalLoader | None,
        load_best_model: bool = True,
        model_file: str | Path | None = None,
        show_progress: bool = False,
    ) -> Metrics | None:
        """RecBole's metrics by its names. After `fit`, the model already has its best weights."""
        if not eval_data:
            return None
        if load_best_model and model_file:
            stages = self._loaded(Path(model_file), eval_data)
        elif self._tested and self._validated:
            stages = self._validated if eval_data.is_validation else self._tested
        elif load_best_model:
            raise InputError("call fit first, name a model_file, or pass load_best_model=False")
        else:
            settings = instances.settings_for(self.model, self.config.settings)
            stages = instances.stages_around(self.model, settings, eval_data.known, {})
            stages = replace(stages, ranker=None)
        stages.model.settings = stages.model.settings.replace(show_progress=show_progress)
        return self._reported(evaluate(stages, eval_data.queries).metrics, eval_data.queries.mode)

    def _fit(self, fitter: Fitter, settings: Settings, split: Split) -> Callable[[], SavedModel]:
        """Train, and return a function that makes the model to save, which may train again."""
        fit: Fit = fitter.fit(settings, split)
        self._validated = replace(fit.stages, cross_fitted=True)
        self.best_valid_score = fit.valid.metrics[settings.valid_metric]
        self.best_valid_result = self._reported(fit.valid.metrics, split.valid.mode)
        self._tested = tested = tested_stages(fitter, fit, split)
        return lambda: model_for_use(fitter, fit, split, tested)

    def _fit_unvalidated(
        self, fitter: Fitter, settings: Settings, split: Split
    ) -> Callable[[], SavedModel]:
        """Every epoch is trained, nothing is chosen, and there is no ranker."""
        settings, known = settings.replace(ranker=False), split.tested
        first = instances.stages_around(self.model, settings, split.before_valid, {})
        if isinstance(fitter, _ScriptFitter) and split.before_test:
            fitter.model = None  # It was built for other events.
        stages = fitter.advance(replace(first, ranker=None), known, "fit", 2**31, None)
        self._validated = self._tested = stages = replace(stages, ranker=None)
        clock = Clock.of(known.events)
        return lambda: SavedModel(stages, known.catalogue, clock, "all", "training events")

    def _loaded(self, path: Path, eval_data: EvalLoader) -> Stages:
        settings = instances.settings_for(self.model, self.config.settings)
        scoring = {key: getattr(settings, key) for key in ("metrics", "topk", "valid_metric")}
        saved = SavedModel.load(
            path if path.is_dir() else path.parent,
            given_class(settings),
            use_gpu=settings.device != torch.device("cpu"),
            **scoring,
        )
        if saved.trained_on == "all events":
            raise InputError(f"{path} has learnt the held-out events; train it with refit=false")
        if saved.catalogue.items.ids != eval_data.known.catalogue.items.ids:
            raise InputError(f"{path} was trained on other items than this loader's")
        return saved.stages

    def _reported(self, metrics: Metrics, mode: str) -> Metrics:
        """As RecBole rounds them; for k above 1, also by step. A sampled mode is logged."""
        settings, places = self.config.settings, self.config["metric_decimal_place"]
        names = [f"{name}@{cutoff}" for name in settings.metrics for cutoff in settings.topk]
        steps = range(1, settings.target_len + 1) if settings.target_len > 1 else ()
        names += [f"step{step}_{name}" for step in steps for name in names]
        if mode != "full":
            with logs.to_stderr(settings.state):
                log.info(f"these figures are sampled ({mode}), and do not compare with full ones")
        return OrderedDict((name, round(metrics[name], int(places))) for name in names)
