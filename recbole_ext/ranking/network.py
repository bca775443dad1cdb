"""The ranker's network: one for each fold of users, so that each can be scored on unseen ones."""

from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_ext.model.layers.linear import pad_rows
from recbole_ext.system.tensors import Fitted

FOLDS = 3
HIDDEN = 48
MOST_EPOCHS, MOST_STEPS, BATCH, RATE = 8, 512, 48, 0.01
WEIGHT_DECAY = 1200  # divided by the number of users: a few hundred are easy to learn by heart
_CHECKED, _LEAST_NOISE = 2000, 0.15


@dataclass(frozen=True)
class Examples:
    inputs: Tensor  # [queries, candidates, inputs]
    shares: Tensor  # [queries, candidates, lists]
    real: Tensor  # [queries, candidates], false for padding
    hits: Tensor  # [queries, candidates], each target's weight
    targets: Tensor  # [queries], the item that was drawn
    users: Tensor  # [queries]

    @property
    def folds(self) -> Tensor:
        return self.users % FOLDS

    def __len__(self) -> int:
        return len(self.users)

    @classmethod
    def joined(cls, parts: "list[Examples]") -> "Examples":
        """Empties `parts` as it goes, so that memory does not double."""
        total, width = sum(map(len, parts)), max(part.hits.shape[1] for part in parts)
        columns = {
            "users": torch.cat([part.users for part in parts]),
            "targets": torch.cat([part.targets for part in parts]),
        }
        for field in fields(cls)[:-2]:
            first = getattr(parts[0], field.name)
            shape = (total, width, *first.shape[2:])
            columns[field.name] = torch.empty(shape, dtype=first.dtype)
        while parts:
            part = parts.pop()
            rows, total = slice(total - len(part), total), total - len(part)
            for field in fields(cls)[:-2]:
                columns[field.name][rows, : part.hits.shape[1]] = getattr(part, field.name)
                columns[field.name][rows, part.hits.shape[1] :] = 0
        return cls(**columns)

    def variety(self) -> float:
        """How many items the targets amount to: the perplexity of their distribution."""
        shares = self.targets.unique(return_counts=True)[1] / len(self)
        return float(torch.special.entr(shares).sum().exp())

    def ndcg(self, scores: Tensor) -> float:
        """The summed gain of the top 10. [queries, candidates]"""
        best = scores.masked_fill(~self.real, -torch.inf).topk(min(10, scores.shape[1])).indices
        return float((self.hits.gather(1, best) / torch.arange(2, best.shape[1] + 2).log2()).sum())


class RankerNetworks(Fitted):
    """Each has two hidden layers, and is fitted on all folds but its own. In use, they average."""

    low: Tensor  # [inputs]: inputs are held to the range that fitting saw
    high: Tensor
    mean: Tensor
    scale: Tensor
    weights: Tensor  # [folds, parameters]

    def __init__(self) -> None:
        super().__init__("low", "high", "mean", "scale", "weights")

    @property
    def is_fitted(self) -> bool:
        return len(self.weights) > 0

    def forward(self, inputs: Tensor, real: Tensor, prior: Tensor, folds: Tensor | None) -> Tensor:
        """[rows, n, inputs], [rows, n], [rows, n], [rows] -> [rows, n]"""
        if folds is None:
            flat = self._standardized(_cells(inputs, real))
            return torch.stack([_scores(w, flat, real, prior) for w in self.weights]).mean(dim=0)
        scores = torch.empty_like(prior)
        for fold, weights in enumerate(self.weights):
            own = folds == fold
            flat = self._standardized(_cells(inputs, real & own[:, None]))
            scores[own] = _scores(weights, flat, real[own], prior[own])
        return scores

    def fit(self, examples: Examples, prior: Tensor, enable_amp: bool) -> Tensor:
        """Returns each example's scores from the network that did not see it.

        All train for one number of steps, which doubles while that helps on the unseen folds.
        """
        some = torch.randperm(len(examples))[:_CHECKED]
        sample = examples.inputs[some][examples.real[some]].float()
        self.low, self.high = sample.aminmax(dim=0)
        self.mean, self.scale = sample.mean(dim=0), 1 / sample.std(dim=0).clamp(min=0.05)
        del sample
        rows = [(examples.folds != fold).nonzero()[:, 0] for fold in range(FOLDS)]
        # A fold may hold every example, and then has none to be fitted on but its own.
        trainings = [
            self._train(examples, prior, own if len(own) else some, enable_amp) for own in rows
        ]
        best, least = self.weights, torch.inf
        for snapshots in zip(*trainings, strict=True):
            self.weights = torch.stack(snapshots)
            log_probs = self.cross_fitted(examples, prior, some).log_softmax(dim=1)
            if (loss := -float((log_probs * examples.hits[some]).sum())) >= least:
                break
            best, least = self.weights, loss
        self.weights = best
        return self.cross_fitted(examples, prior, torch.arange(len(examples)))

    def cross_fitted(self, examples: Examples, prior: Tensor, rows: Tensor) -> Tensor:
        parts = rows.split(128)
        return torch.cat(
            [self(examples.inputs[p], examples.real[p], prior[p], examples.folds[p]) for p in parts]
        )

    def _train(
        self, examples: Examples, prior: Tensor, rows: Tensor, enable_amp: bool
    ) -> Iterator[Tensor]:
        """A softmax over each query's candidates, from a start that equals the prior.

        Yields a running mean of the weights, after 16 steps and each time that they double.
        """
        weights = _initial_weights(len(self.mean)).requires_grad_()
        decay = min(4, WEIGHT_DECAY / len(examples.users.unique()))
        optimizer = torch.optim.AdamW([weights], RATE, weight_decay=decay, fused=True)
        mean = weights.detach().clone()
        # Where a few items are most targets, as in news, exact inputs would name those items,
        # and the network would learn which of them rose in this one period.
        noise = min(0.5, 4 / examples.variety() ** 0.5)
        # Drawing queries by their weight spends no step on those that hardly count.
        chances = examples.hits[rows].sum(dim=1)
        for step in range(1, min(MOST_STEPS, max(16, MOST_EPOCHS * len(examples) // BATCH)) + 1):
            batch = rows[torch.multinomial(chances, BATCH, replacement=True)]
            real, hits = examples.real[batch], F.normalize(examples.hits[batch], p=1)
            flat = self._standardized(_cells(examples.inputs.index_select(0, batch), real))
            if noise > _LEAST_NOISE:
                flat.add_(torch.randn_like(flat), alpha=noise)
            with torch.enable_grad():
                with torch.autocast("cpu", torch.bfloat16, enabled=enable_amp):
                    scores = _scores(weights, flat, real, prior[batch])
                loss = -(scores.log_softmax(dim=1) * hits).sum()
                (weights.grad,) = torch.autograd.grad(loss, weights)
            optimizer.step()
            mean.lerp_(weights.detach(), 4 / (step + 3))
            if step >= 16 and step.bit_count() == 1:
                yield mean.clone()

    def _standardized(self, inputs: Tensor) -> Tensor:
        return inputs.float().clamp_(self.low, self.high).sub_(self.mean).mul_(self.scale)


def _cells(values: Tensor, chosen: Tensor) -> Tensor:
    """`values[chosen]`, by whole rows. [rows, n, inputs], [rows, n] -> [cells, inputs]"""
    return values.flatten(0, 1).index_select(0, chosen.flatten().nonzero()[:, 0])


def _shapes(n_inputs: int) -> list[tuple[int, ...]]:
    half = HIDDEN // 2
    return [(HIDDEN, n_inputs), (HIDDEN,), (half, HIDDEN), (half,), (half,), (HIDDEN,), (1,)]


def _initial_weights(n_inputs: int) -> Tensor:
    parts = [
        torch.randn(shape) * shape[1] ** -0.5 if len(shape) == 2 else torch.zeros(shape)
        for shape in _shapes(n_inputs)
    ]
    return torch.cat([part.flatten() for part in parts])


def _scores(weights: Tensor, flat: Tensor, real: Tensor, prior: Tensor) -> Tensor:
    """[parameters], [real candidates, inputs], [rows, n], [rows, n] -> [rows, n]"""
    shapes = _shapes(flat.shape[1])
    parts = weights.split([int(np.prod(shape)) for shape in shapes])
    first, first_bias, second, second_bias, output, skip, trust = map(Tensor.view, parts, shapes)
    hidden = F.silu(F.linear(pad_rows(flat), first, first_bias))
    deeper = F.silu(F.linear(hidden, second, second_bias))
    change = (F.linear(deeper, output[None]) + F.linear(hidden, skip[None]))[: len(flat), 0]
    return torch.full_like(prior, -1e9).masked_scatter(real, change + (1 + trust) * prior[real])
