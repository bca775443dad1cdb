"""RecBole's `Trainer`, with a schedule, our evaluator, and checkpoints that need no pickle."""

import logging
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch
from recbole.trainer import Trainer as RecBoleTrainer
from recbole.trainer.trainer import AbstractTrainer
from recbole.utils import early_stopping, init_seed
from torch import Tensor

from recbole_ext import processes
from recbole_ext.config.config import Config
from recbole_ext.data.batches import Batches
from recbole_ext.data.split import HeldOut
from recbole_ext.errors import Diverged
from recbole_ext.evaluation.evaluator import evaluate
from recbole_ext.hardware import has_fast_bfloat16, repeatable
from recbole_ext.model.base import TrainedRecommender
from recbole_ext.progress import progress
from recbole_ext.storage import load_tensors, prefixed, save_tensors, section
from recbole_ext.training.optimizers import Optimizers
from recbole_ext.training.parallel import parallel_loss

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


class Trainer(RecBoleTrainer):
    """Trains one model. With a `checkpoint` path, it saves there after every epoch."""

    def __init__(
        self, config: Config, model: TrainedRecommender, checkpoint: Path | None = None
    ) -> None:
        # RecBole's own constructor would write TensorBoard files into the working directory.
        AbstractTrainer.__init__(self, config, model)
        self.logger, self.device, self.saved_model_file = log, config["device"], checkpoint
        self.learner, self.learning_rate = config["learner"], config["learning_rate"]
        self.epochs, self.weight_decay = config["epochs"], config["weight_decay"]
        amp = config["enable_amp"]
        self.enable_amp = has_fast_bfloat16(self.device) if amp is None else amp
        self.optimizer = Optimizers(model, self._build_optimizer)
        self._loss = parallel_loss(model)
        self.state = TrainingState()
        self._best: dict[str, Tensor] = {}

    def fit(
        self,
        train_data: Batches,
        valid_data: HeldOut | None = None,
        callback_fn: Callable[[int, float], None] | None = None,
        last_epoch: int | None = None,
    ) -> TrainingState:
        """Train, and leave the model with its best weights, or without `valid_data` its last."""
        config, state = self.config, self.state
        sample = valid_data and valid_data.sample(self._valid_users(train_data))
        log.info(
            f"training on {train_data.n_targets:,} targets in {len(train_data):,} steps an epoch, "
            f"in {'bfloat16' if self.enable_amp else 'float32'}"
        )
        while len(state.epochs) < (last_epoch or self.epochs) and not state.stopped:
            number, started = len(state.epochs) + 1, perf_counter()
            loss = self._train_epoch(train_data, number)
            epoch = Epoch(loss, perf_counter() - started, train_data.n_targets)
            state.epochs.append(epoch)
            line = f"epoch {number}/{self.epochs}: loss {loss:.4f}, {epoch.seconds:.1f} s"
            if sample and self._is_checked(number):
                epoch.valid_score = self._check(sample)
                line += (
                    f", {config['valid_metric']} {epoch.valid_score:.4f} on {len(sample):,} users"
                )
            log.info(line)
            if number == 1 and (left := ((last_epoch or self.epochs) - 1) * epoch.seconds) > 120:
                log.info(f"at this pace, the other epochs take {left / 60:,.0f} minutes")
            self._save_checkpoint()
            if callback_fn and epoch.valid_score is not None:
                callback_fn(number, epoch.valid_score)
        if self._best:
            self.model.load_state_dict(self._best)
            log.info(f"keeping the weights of epoch {state.best_epoch}")
        return state

    def evaluate(self, eval_data: HeldOut, ranking: str = "all") -> dict[str, float]:
        return evaluate(self.model, eval_data, ranking).metrics

    def resume_checkpoint(self, resume_file: Path) -> None:
        tensors, facts = load_tensors(resume_file)
        self.state = TrainingState([Epoch(**epoch) for epoch in facts.pop("epochs")], **facts)
        self.model.load_state_dict(section("model", tensors))
        self._best = section("best", tensors)
        self.optimizer.load_state_dict(section("optimizer", tensors))
        log.info(f"resuming after epoch {len(self.state.epochs)}")

    def _save_checkpoint(self) -> None:
        if self.saved_model_file and processes.is_leader():
            tensors = prefixed("model", self.model.state_dict()) | prefixed("best", self._best)
            tensors |= prefixed("optimizer", self.optimizer.state_dict())
            save_tensors(self.saved_model_file, tensors, asdict(self.state))

    def _build_optimizer(self, params: list[Tensor]) -> torch.optim.Optimizer:
        if fused := {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}.get(self.learner):
            return fused(params, self.learning_rate, weight_decay=self.weight_decay, fused=True)
        return super()._build_optimizer(params=params)

    def _train_epoch(self, train_data: Batches, epoch_idx: int) -> float:
        rng = np.random.default_rng([self.config["seed"], epoch_idx])
        init_seed(int(rng.integers(2**32)) ^ processes.rank(), reproducibility=True)
        self.model.train()
        steps, total = len(train_data), 0.0
        label, show = f"epoch {epoch_idx}/{self.epochs}", self.config["show_progress"]
        for step, batch in enumerate(progress(train_data.epoch(rng), label, show, steps)):
            loss = self.step(batch, self._rate((epoch_idx - 1) * steps + step, self.epochs * steps))
            if not math.isfinite(loss):
                raise Diverged(
                    f"the loss is {loss} at step {step + 1} of epoch {epoch_idx}; lower "
                    "learning_rate, or set clip_grad_norm"
                )
            total += loss
        return total / steps

    def step(self, batch: Any, rate: float) -> float:
        """One update. Returns the loss."""
        batch = batch.to(self.device)
        self.optimizer.zero_grad()
        with repeatable(self.device):
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.enable_amp):
                loss = self._loss(batch)
            loss.backward()
            self.optimizer.step(rate, self.config["clip_grad_norm"])
            self.model.after_step(batch)
        return float(processes.summed(np.array(loss.item()))) / processes.count()

    def _rate(self, step: int, steps: int) -> float:
        """Linear warm-up, a plateau, and linear decay."""
        rising = (step + 1) / max(1, self.config["warmup_steps"])
        falling = (steps - step) / max(1, self.config["decay_share"] * steps)
        return float(self.learning_rate * min(1, rising, falling))

    def _is_checked(self, epoch: int) -> bool:
        every = self.config["eval_step"]
        due = every > 0 and (epoch % every == 0 or epoch == self.epochs)
        return bool(due and epoch > self.config["eval_after"])

    def _valid_users(self, train_data: Batches) -> int:
        """Counted, not timed, so that a seed gives the same run on any machine."""
        between_checks = train_data.n_targets * self.config["eval_step"]
        affordable = between_checks // _TARGETS_PER_CHECKED_USER
        return int(self.config["valid_users"] or np.clip(affordable, 1000, 20_000))

    def _check(self, sample: HeldOut) -> float:
        state = self.state
        score = self.evaluate(sample)[self.config["valid_metric"]]
        state.best_score, state.checks_without_gain, state.stopped, improved = early_stopping(
            score, state.best_score, state.checks_without_gain, self.config["stopping_step"]
        )
        if improved:
            state.best_epoch = len(state.epochs)
            self._best = {name: t.clone() for name, t in self.model.state_dict().items()}
        return score
