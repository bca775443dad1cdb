"""From settings and events to trained stages, with every `auto` settled on validation data."""

import copy
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from torch import Tensor, nn

from recbole_ext.data.batches import SELECTED
from recbole_ext.data.histories import Histories
from recbole_ext.data.splits.base import Queries, Split, TrainingData
from recbole_ext.evaluation.evaluator import RANKINGS, Evaluation, evaluate, evaluate_rankings
from recbole_ext.items.counts import TRENDING_HALF_LIFE, decayed_sales
from recbole_ext.model.base import Choices, MultiStepRecommender, TrainedRecommender
from recbole_ext.model.protocols import ContinuesTraining
from recbole_ext.ranking.ranker import Ranker
from recbole_ext.ranking.second_stage import SecondStage
from recbole_ext.ranking.stages import Stages, build_ranker
from recbole_ext.settings.common import Settings
from recbole_ext.system import processes
from recbole_ext.system.seeding import seeded
from recbole_ext.system.storage import Stored, load_tensors
from recbole_ext.training.schedule import Schedule
from recbole_ext.training.trainer import Epoch, Trainer, TrainingState

log = logging.getLogger(__name__)

_CHOICE_LISTS, _RANKER_LISTS = 8000, 24_000
_REPLAYED_EVENTS = 50_000
_PHASES = ("data", "tokenize", "train", "evaluate", "total")


@dataclass
class Fit:
    stages: Stages
    training: TrainingState
    by_ranking: dict[str, Evaluation]  # on validation
    choices: dict[str, Any]  # what validation chose

    @property
    def valid(self) -> Evaluation:
        return self.by_ranking["all"]

    @property
    def ranking(self) -> str:
        """The better one on validation. In a tie, lists leave out what the user has had."""
        score = self.stages.model.settings.score
        return max(reversed(self.by_ranking), key=lambda n: score(self.by_ranking[n].metrics))

    @property
    def score(self) -> float:
        return self.stages.model.settings.score(self.valid.metrics)


@dataclass
class Fitter:
    """Trains models, and keeps the time that each phase took. It never reads a test query."""

    checkpoints: Path | None = None
    read_checkpoint: Callable[[Path], Stored] = load_tensors
    on_check: Callable[[int, float], None] | None = None
    on_epoch: Callable[[str, int, Epoch], None] | None = None  # first, the training's name
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(_PHASES, 0.0))
    trainings: int = 1  # how many share `train_minutes`

    def fit(self, settings: Settings, split: Split, rankings: Sequence[str] = RANKINGS) -> Fit:
        """The best variant by `valid_metric`, trained on the events before validation."""
        best, data = None, split.before_valid
        options = settings.model_class.training_options(settings, data.events)
        self.trainings = len(options) + bool(split.before_test) + settings.saves_all_events
        for choices in options:
            if choices and issubclass(settings.model_class, TrainedRecommender):
                log.info("trying " + ", ".join(f"{key}={value}" for key, value in choices.items()))
            name = "-".join(["fit", *map(str, choices.values())])
            stages = self.prepare(settings, data, choices, name)
            training = self._train(stages, data.events, name, Schedule.of, split.valid)
            with self.timing("train"):
                self.fit_ranker(stages, split.more_valid or split.valid)
            with self.timing("evaluate"):
                chosen = {**choices, **_choose_ranking(stages, split.valid)}
                valid = evaluate_rankings(replace(stages, cross_fitted=True), split.valid, rankings)
            fit = Fit(stages, training, valid, chosen)
            best = fit if best is None or fit.score > best.score else best
        assert best
        return best

    def advance(
        self, earlier: Stages, data: TrainingData, name: str, epochs: int, new: np.ndarray | None
    ) -> Stages:
        """The same choices and ranker over more events.

        A model that can do so goes on from its weights, mainly on the events that `new` marks.
        Any other, or any model without `new`, is trained anew for `epochs`.
        """
        model = earlier.model
        same_behaviors = model.n_behaviors == data.catalogue.n_behaviors
        if new is not None and isinstance(model, ContinuesTraining) and same_behaviors:
            stages = self.prepare(model.settings, data, model.choices, name, earlier.ranker, model)
            selected = _with_replay(data.events, new)
            events = data.events.with_columns(**{SELECTED: selected})
            self._train(stages, events, name, partial(Schedule.continuing, share=selected.mean()))
        else:
            stages = self.prepare(model.settings, data, model.choices, name, earlier.ranker)
            self._train(stages, data.events, name, lambda *args: Schedule.of(*args).cut(epochs))
        return stages

    def prepare(
        self,
        settings: Settings,
        data: TrainingData,
        choices: Choices,
        name: str = "",
        ranker: SecondStage | None = None,
        start: ContinuesTraining | None = None,
    ) -> Stages:
        """Build the stages, and fit all that comes before gradient descent.

        A given `ranker` is copied, and counts these events. The model goes on from any `start`.
        """
        catalogue, events = data
        with seeded(settings.seed), self.timing("tokenize"):
            model: MultiStepRecommender = settings.model_class(settings, catalogue, choices)
            ranker = copy.deepcopy(ranker) if ranker else build_ranker(model, {})
            if processes.is_leader() and not self._has_checkpoint(name):
                if start and isinstance(model, ContinuesTraining):
                    model.inherit(start, catalogue, model.visible(events))
                else:
                    model.prepare(catalogue, model.visible(events))
            _share(model)
        if ranker:
            with seeded(settings.seed), self.timing("tokenize"):
                if processes.is_leader():
                    ranker.prepare(model, catalogue, events)
                _share(ranker)
        return Stages(model.to(model.device), _popularity(settings, data), ranker)

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        started = perf_counter()
        yield
        self.seconds[phase] += perf_counter() - started

    def _train(
        self,
        stages: Stages,
        events: Histories,
        name: str,
        plan: Callable[[TrainedRecommender, int], Schedule],
        valid: Queries | None = None,
    ) -> TrainingState:
        model = stages.model
        if not isinstance(model, TrainedRecommender):
            return TrainingState()
        with self.timing("train"):
            checkpoint, batches = self._checkpoint(name), model.batches(model.visible(events))
            trainer = Trainer(model, checkpoint, self.on_epoch and partial(self.on_epoch, name))
            if checkpoint and processes.leaders_value(self._has_checkpoint(name)):
                trainer.resume(self.read_checkpoint(checkpoint))
                earlier = sum(epoch.seconds for epoch in trainer.state.epochs)
                self.seconds["train"] += earlier
                self.seconds["total"] += earlier
            minutes, alone = model.settings.train_minutes, replace(stages, ranker=None)
            schedule = plan(model, batches.n_targets).within(minutes, 1 / self.trainings)
            return trainer.fit(batches, schedule, (alone, valid) if valid else None, self.on_check)

    def fit_ranker(self, stages: Stages, queries: Queries) -> None:
        """On queries that come after all that these stages know."""
        ranker, model = stages.ranker, stages.model
        if isinstance(ranker, Ranker):
            if processes.is_leader():
                with seeded(model.settings.seed):
                    ranker.fit(
                        stages.candidate_batches(queries.sample(_RANKER_LISTS // model.steps))
                    )
            ranker.choices = processes.leaders_value(ranker.choices)
            _share(ranker.networks)

    def _checkpoint(self, name: str) -> Path | None:
        return self.checkpoints / f"{name}.safetensors" if self.checkpoints and name else None

    def _has_checkpoint(self, name: str) -> bool:
        return bool((path := self._checkpoint(name)) and path.is_file())


def _share(module: nn.Module) -> None:
    """Give every process the leader's state."""
    if processes.count() > 1:
        module.load_state_dict(processes.leaders_tensors(module.state_dict()))


def _popularity(settings: Settings, data: TrainingData) -> Tensor:
    """What a visitor with no history gets: what sells now, if times say what now is."""
    has_now = data.catalogue.dated or settings.split == "date"
    half_life = TRENDING_HALF_LIFE if has_now else np.inf
    return decayed_sales(data.events, data.catalogue.n_items, [half_life])[0]


def _with_replay(events: Histories, new: np.ndarray) -> np.ndarray:
    """The new events; and if they are few, the latest of the others, against overfitting."""
    n_new = int(new.sum())
    count = min(len(new), max(n_new, min(2 * n_new, _REPLAYED_EVENTS), len(new) // 100, 1))
    return np.asarray(new | (events.times >= np.partition(events.times, -count)[-count]))


def _choose_ranking(stages: Stages, valid: Queries) -> dict[str, Any]:
    """Make the best of each stage's choices that need no training."""
    score, sample = stages.model.settings.score, valid.sample(_CHOICE_LISTS // stages.model.steps)
    chosen: dict[str, Any] = {}
    both: list[MultiStepRecommender | SecondStage | None] = [stages.model, stages.ranker]
    for stage in filter(None, both):
        scores = []
        for option in (options := stage.ranking_options()):
            stage.choices.update(option)
            scores.append(score(evaluate(replace(stages, cross_fitted=True), sample).metrics))
        if options:
            stage.choices.update(best := options[int(np.argmax(scores))])
            chosen |= best
    return chosen
