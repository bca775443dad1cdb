"""A model's optimizers: the learner, and one for the sparse item tables of a large catalogue."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from recbole_ext.model.layers.item_table import sparse_parameters
from recbole_ext.settings.common import TrainingSettings
from recbole_ext.system.storage import prefixed, section
from recbole_ext.training.muon import Muon, layer_matrices

# Adam's momentum carries a seldom seen row about this many learning rates on each gradient.
_SPARSE_RATE = 16
_LEARNERS: dict[str, Callable[..., Optimizer]] = {
    "adam": partial(torch.optim.Adam, fused=True),
    "adamw": partial(torch.optim.AdamW, fused=True),
    "muon": partial(torch.optim.AdamW, fused=True),  # for what is no layer's matrix
    "sgd": torch.optim.SGD,
    "adagrad": torch.optim.Adagrad,
    "rmsprop": torch.optim.RMSprop,
}


def _learner(parameters: list[Tensor], settings: TrainingSettings) -> Optimizer:
    make = _LEARNERS[settings.learner]
    return make(parameters, lr=settings.learning_rate, weight_decay=settings.weight_decay)


class Optimizers:
    def __init__(self, model: nn.Module, settings: TrainingSettings, enable_amp: bool) -> None:
        self._clipping: Any = settings.clip_grad_norm
        sparse = sparse_parameters(model)
        self._dense: list[Tensor] = [
            p for p in model.parameters() if p.requires_grad and all(p is not s for s in sparse)
        ]
        matrices = layer_matrices(model) if settings.learner == "muon" else []
        others = [p for p in self._dense if all(p is not m for m in matrices)]
        self._parts = {"dense": (_learner(others, settings), 1)}
        if matrices:
            dtype = torch.bfloat16 if enable_amp else torch.float32
            self._parts["matrices"] = Muon(matrices, settings.weight_decay, dtype), 1
        if sparse:
            self._parts["sparse"] = torch.optim.Adagrad(sparse, eps=1e-8), _SPARSE_RATE

    def zero_grad(self) -> None:
        for optimizer, _ in self._parts.values():
            optimizer.zero_grad()

    def step(self, rate: float) -> None:
        if self._clipping:
            nn.utils.clip_grad_norm_(self._dense, **self._clipping)
        for optimizer, factor in self._parts.values():
            for group in optimizer.param_groups:
                group["lr"] = factor * rate
            with torch.sparse.check_sparse_tensor_invariants(False):
                optimizer.step()

    def state_dict(self) -> dict[str, Tensor]:
        tensors: dict[str, Tensor] = {}
        for name, (optimizer, _) in self._parts.items():
            for index, moments in optimizer.state_dict()["state"].items():
                tensors |= prefixed(f"{name}/{index}", moments)
        return tensors

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        for name, (optimizer, _) in self._parts.items():
            moments: dict[int, dict[str, Tensor]] = {}
            for path, tensor in section(name, tensors).items():
                index, _, key = path.partition("/")
                moments.setdefault(int(index), {})[key] = tensor
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
