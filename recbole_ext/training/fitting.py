"""From settings to a trained model, with every `auto` settled on validation data."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter

from recbole.utils import init_seed

from recbole_ext.config.config import Config
from recbole_ext.data.dataset import EventDataset
from recbole_ext.data.histories import Histories
from recbole_ext.data.split import HeldOut, Split
from recbole_ext.evaluation.evaluator import Evaluation, evaluate
from recbole_ext.model.base import MultiStepRecommender, TrainedRecommender
from recbole_ext.model.registry import build_model
from recbole_ext.training.trainer import Trainer, TrainingState

log = logging.getLogger(__name__)


@dataclass
class Fit:
    model: MultiStepRecommender
    training: TrainingState
    valid: Evaluation
    choices: dict[str, str]

    @property
    def score(self) -> float:
        return self.valid.metrics[self.model.config["valid_metric"]]


@dataclass
class Fitter:
    """Trains models on one dataset, and keeps the time that each phase took."""

    dataset: EventDataset
    checkpoints: Path | None = None
    on_check: Callable[[int, float], None] | None = None
    seconds: Counter[str] = field(default_factory=Counter)

    def fit(self, config: Config, split: Split) -> Fit:
        """The best variant by `valid_metric`. The test data is not touched."""
        best = None
        for choices in self._history_choices(config):
            variant = config.replace(**choices) if choices else config
            if choices:
                log.info(f"trying history_events={choices['history_events']}")
            model, training = self.train(
                variant, split.train, split.valid, "-".join(["fit", *choices.values()])
            )
            fit = self._with_best_steps(model, training, split.valid, choices)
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
        resumed = checkpoint if checkpoint and checkpoint.is_file() else None
        if not resumed:
            with self.timing("tokenize"):
                model.prepare(self.dataset, events)
        model.to(config["device"])
        if not isinstance(model, TrainedRecommender):
            return model, TrainingState()
        with self.timing("train"):
            trainer = Trainer(config, model, checkpoint)
            if resumed:
                trainer.resume_checkpoint(resumed)
                earlier = sum(epoch.seconds for epoch in trainer.state.epochs)
                self.seconds.update(train=earlier, total=earlier)
            return model, trainer.fit(model.batches(events), valid, self.on_check, last_epoch)

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        started = perf_counter()
        yield
        self.seconds.update({phase: perf_counter() - started})

    def _history_choices(self, config: Config) -> list[dict[str, str]]:
        if config["history_events"] == "auto" and not self.dataset.sequences.is_target.all():
            return [{"history_events": "all"}, {"history_events": "target"}]
        return [{}]

    def _with_best_steps(
        self,
        model: MultiStepRecommender,
        training: TrainingState,
        valid: HeldOut,
        choices: dict[str, str],
    ) -> Fit:
        config, fits = model.config, []
        undecided = config["multi_step"] == "auto" and model.steps > 1
        for more in [{"multi_step": "reuse"}, {"multi_step": "feedback"}] if undecided else [{}]:
            config.final_config_dict.update(more)
            with self.timing("evaluate"):
                fits.append(Fit(model, training, evaluate(model, valid), choices | more))
        best = max(fits, key=lambda fit: fit.score)
        config.final_config_dict.update(best.choices)
        return best
