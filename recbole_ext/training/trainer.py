"""The training loop, with early stopping, and checkpoints that need no pickle."""

import logging
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_ext.data.batches import Batches
from recbole_ext.data.splits.base import Queries
from recbole_ext.errors import Diverged
from recbole_ext.evaluation.evaluator import evaluate
from recbole_ext.model.base import TrainedRecommender
from recbole_ext.ranking.stages import Stages
from recbole_ext.system import processes
from recbole_ext.system.hardware import has_fast_bfloat16, repeatable
from recbole_ext.system.progress import progress
from recbole_ext.system.seeding import seeded
from recbole_ext.system.storage import Stored, prefixed, save_tensors, section
from recbole_ext.training.optimizers import Optimizers
from recbole_ext.training.parallel import after_step, own_batches, parallel_loss
from recbole_ext.training.schedule import Schedule

log = logging.getLogger(__name__)

# Ranking for one user costs about as much as training on ten targets.
_TARGETS_PER_CHECKED_USER = 100


@dataclass
class Epoch:
    loss: float
    seconds: float
    targets: int
    valid_score: float | None = None


@dataclass
class TrainingState:
    """All that a resumed run needs, beside tensors: randomness is seeded anew in each epoch."""

    epochs: list[Epoch] = field(default_factory=list)
    best_epoch: int = 0
    best_score: float = -1.0
    checks_without_gain: int = 0
    stopped: bool = False

    @property
    def kept_epoch(self) -> int:
        """The epoch whose weights the model ends with."""
        return self.best_epoch or len(self.epochs)


class Trainer:
    """Trains one model. With a `checkpoint` path, it saves there after every epoch."""

    def __init__(
        self,
        model: TrainedRecommender,
        checkpoint: Path | None = None,
        on_epoch: Callable[[int, Epoch], None] | None = None,
    ) -> None:
        self.on_epoch = on_epoch
        self.model, self.settings, self.checkpoint = model, model.settings, checkpoint
        amp = self.settings.enable_amp
        self.enable_amp = has_fast_bfloat16(model.device) if amp is None else amp
        self.optimizer = Optimizers(model, self.settings, self.enable_amp)
        self._loss = parallel_loss(model)
        self.state = TrainingState()
        self._best: dict[str, Tensor] = {}

    def fit(
        self,
        batches: Batches,
        schedule: Schedule,
        validation: tuple[Stages, Queries] | None = None,
        on_check: Callable[[int, float], None] | None = None,
    ) -> TrainingState:
        """Train, and leave the model with its best weights, or without `validation` its last."""
        state = self.state
        log.info(
            f"training on {batches.n_targets:,} targets in {len(batches):,} steps an epoch, "
            f"in {'bfloat16' if self.enable_amp else 'float32'}"
        )
        while len(state.epochs) < schedule.last_epoch and not state.stopped:
            number, started = len(state.epochs) + 1, perf_counter()
            loss, share, state.stopped = self._train_epoch(batches, schedule, number)
            epoch = Epoch(loss, perf_counter() - started, round(share * batches.n_targets))
            state.epochs.append(epoch)
            line = f"epoch {number}/{schedule.epochs}: loss {loss:.4f}, {epoch.seconds:.1f} s"
            if state.stopped:
                line += f", cut at {share:.0%} by train_minutes"
            if validation and self._is_checked(number, state.stopped or number == schedule.epochs):
                sample = validation[1].sample(self._valid_users(batches))
                epoch.valid_score = score = self._check(validation[0], sample)
                line += f", {self.settings.valid_metric} {score:.4f} on {len(sample):,} users"
            log.info(line)
            left = min(schedule.last_epoch * epoch.seconds, schedule.seconds) - epoch.seconds
            if number == 1 and left > 120:
                log.info(f"at this pace, the other epochs take {left / 60:,.0f} minutes")
            self._save_checkpoint()
            if self.on_epoch:
                self.on_epoch(number, epoch)
            if on_check and epoch.valid_score is not None:
                on_check(number, self.settings.score({self.settings.valid_metric: score}))
        if self._best:
            self.model.load_state_dict(self._best)
            log.info(f"keeping the weights of epoch {state.best_epoch}")
        return state

    def step(self, batch: Any, rate: float) -> float:
        """One update. Returns the loss."""
        device = self.model.device
        batch = batch.to(device)
        self.optimizer.zero_grad()
        with repeatable(device):
            with torch.autocast(device.type, torch.bfloat16, enabled=self.enable_amp):
                loss = self._loss(batch)
            loss.backward()
            self.optimizer.step(rate)
            after_step(self.model, batch)
        return float(processes.summed(np.array(loss.item()))) / processes.count()

    def resume(self, checkpoint: Stored) -> None:
        tensors, state = checkpoint.tensors, dict(checkpoint.metadata)
        self.state = TrainingState([Epoch(**epoch) for epoch in state.pop("epochs")], **state)
        self.model.load_state_dict(section("model", tensors))
        self._best = section("best", tensors)
        self.optimizer.load_state_dict(section("optimizer", tensors))
        log.info(f"resuming after epoch {len(self.state.epochs)}")

    def _save_checkpoint(self) -> None:
        if self.checkpoint and processes.is_leader():
            tensors = prefixed("model", self.model.state_dict()) | prefixed("best", self._best)
            tensors |= prefixed("optimizer", self.optimizer.state_dict())
            save_tensors(self.checkpoint, tensors, asdict(self.state))

    def _train_epoch(
        self, batches: Batches, schedule: Schedule, number: int
    ) -> tuple[float, float, bool]:
        """The mean loss, the share of the epoch that was trained, and whether time ran out."""
        rng = np.random.default_rng([self.settings.seed, number])
        self.model.train()
        steps, total, elapsed = len(batches), 0.0, sum(e.seconds for e in self.state.epochs)
        started = perf_counter() - elapsed
        label, show = f"epoch {number}/{schedule.epochs}", self.settings.show_progress
        with seeded(int(rng.integers(2**32)) ^ processes.rank(), self.model.device):
            for step, batch in enumerate(progress(own_batches(batches, rng), label, show, steps)):
                rate = schedule.rate((number - 1) * steps + step, steps, elapsed)
                loss = self.step(batch, max(0, rate))
                if not math.isfinite(loss):
                    raise Diverged(
                        f"the loss is {loss} at step {step + 1} of epoch {number}; lower "
                        "learning_rate, or set clip_grad_norm"
                    )
                total += loss
                if schedule.seconds < math.inf:
                    elapsed = processes.leaders_value(perf_counter() - started)
                    if elapsed >= schedule.seconds:
                        return total / (step + 1), (step + 1) / steps, True
        return total / steps, 1, False

    def _is_checked(self, epoch: int, is_last: bool) -> bool:
        every = self.settings.eval_step
        due = every > 0 and (epoch % every == 0 or is_last)
        return due and epoch > self.settings.eval_after

    def _valid_users(self, batches: Batches) -> int:
        """Counted, not timed, so that a seed gives the same run on any machine."""
        between_checks = batches.n_targets * self.settings.eval_step
        affordable = between_checks // _TARGETS_PER_CHECKED_USER
        return int(self.settings.valid_users or np.clip(affordable, 1000, 20_000))

    def _check(self, stages: Stages, sample: Queries) -> float:
        """Early stopping as in RecBole: a tie counts as a gain."""
        state, metrics = self.state, evaluate(stages, sample).metrics
        if (score := self.settings.score(metrics)) >= state.best_score or not state.best_epoch:
            state.best_score, state.best_epoch = score, len(state.epochs)
            state.checks_without_gain = 0
            self._best = {name: t.clone() for name, t in self.model.state_dict().items()}
        else:
            state.checks_without_gain += 1
            state.stopped |= state.checks_without_gain > self.settings.stopping_step
        return metrics[self.settings.valid_metric]
