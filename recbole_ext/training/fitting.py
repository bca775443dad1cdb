"""From settings to a trained model, with every `auto` settled on validation data."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

from recbole.utils import init_seed

from recbole_ext import processes
from recbole_ext.config.config import Config
from recbole_ext.data.dataset import EventDataset
from recbole_ext.data.histories import Histories
from recbole_ext.data.split import HeldOut
from recbole_ext.evaluation.evaluator import Evaluation, evaluate
from recbole_ext.model.base import MultiStepRecommender, TrainedRecommender
from recbole_ext.model.registry import build_model
from recbole_ext.training.trainer import Trainer, TrainingState

log = logging.getLogger(__name__)

_CHOICE_LISTS = 8000
_PHASES = ("data", "tokenize", "train", "evaluate", "total")


@dataclass
class Fit:
    model: MultiStepRecommender
    training: TrainingState
    valid: Evaluation
    choices: dict[str, Any]

    @property
    def score(self) -> float:
        return self.valid.metrics[self.model.config["valid_metric"]]


@dataclass
class Fitter:
    """Trains models on one dataset, and keeps the time that each phase took."""

    dataset: EventDataset
    checkpoints: Path | None = None
    on_check: Callable[[int, float], None] | None = None
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(_PHASES, 0.0))

    def fit(self, config: Config, train: Histories, valid: HeldOut) -> Fit:
        """The best variant by `valid_metric`."""
        best = None
        for choices in self._history_choices(config):
            variant = config.replace(**choices)
            if choices:
                log.info(f"trying history_events={choices['history_events']}")
            model, training = self.train(
                variant, train, valid, "-".join(["fit", *choices.values()])
            )
            with self.timing("evaluate"):
                settled = choices | _settle_ranking(model, valid)
                fit = Fit(model, training, evaluate(model, valid), settled)
            best = fit if best is None or fit.score > best.score else best
        assert best
        return best

    def train(
        self,
        config: Config,
        events: Histories,
        valid: HeldOut | None,
        stage: str,
        last_epoch: int | None = None,
    ) -> tuple[MultiStepRecommender, TrainingState]:
        init_seed(config["seed"], reproducibility=True)
        model = build_model(config, self.dataset)
        config.refuse_unread()
        events = model.visible(events)
        checkpoint = self.checkpoints and self.checkpoints / f"{stage}.safetensors"
        resumed = processes.leaders_value(bool(checkpoint and checkpoint.is_file()))
        if not resumed:
            with self.timing("tokenize"):
                self._prepare(model, events)
        model.to(config["device"])
        if not isinstance(model, TrainedRecommender):
            return model, TrainingState()
        with self.timing("train"):
            trainer = Trainer(config, model, checkpoint)
            if checkpoint and resumed:
                trainer.resume_checkpoint(checkpoint)
                earlier = sum(epoch.seconds for epoch in trainer.state.epochs)
                self.seconds["train"] += earlier
                self.seconds["total"] += earlier
            return model, trainer.fit(model.batches(events), valid, self.on_check, last_epoch)

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        started = perf_counter()
        yield
        self.seconds[phase] += perf_counter() - started

    def _prepare(self, model: MultiStepRecommender, events: Histories) -> None:
        if processes.is_leader():
            model.prepare(self.dataset, events)
        if processes.count() > 1:
            model.load_state_dict(processes.leaders_tensors(model.state_dict()))

    def _history_choices(self, config: Config) -> list[dict[str, str]]:
        if config["history_events"] == "auto" and not self.dataset.sequences.is_target.all():
            return [{"history_events": "all"}, {"history_events": "target"}]
        return [{}]


def _settle_ranking(model: MultiStepRecommender, valid: HeldOut) -> dict[str, Any]:
    """Put the best of the model's ranking choices into its config."""
    settings, sample = model.config.final_config_dict, valid.sample(_CHOICE_LISTS // model.steps)

    def score(choice: dict[str, Any]) -> float:
        settings.update(choice)
        return evaluate(model, sample).metrics[settings["valid_metric"]]

    best = max(model.ranking_choices(), key=score, default={})
    settings.update(best)
    return best
