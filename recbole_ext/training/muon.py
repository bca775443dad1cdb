"""Muon (Jordan et al., 2024): momentum whose update is made orthogonal, for layers' matrices.

torch has one from 2.9 on, but it always computes in bfloat16, which most CPUs only emulate.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

_MOMENTUM = 0.9
# The polynomial takes singular values of 0.005 or more to between about 0.7 and 1.2.
_ITERATIONS, _POLYNOMIAL = 4, (3.4445, -4.7750, 2.0315)
_UPDATE_SIZE = 0.2  # the root mean square of a typical Adam update, so that one rate suits both
_NARROWEST, _WIDEST = 16, 4096


def layer_matrices(model: nn.Module) -> list[Tensor]:
    """The weights that Muon suits. Tables, and layers that are in effect tables, are not such."""
    weights = [module.weight for module in model.modules() if isinstance(module, nn.Linear)]
    fitting = (w for w in weights if min(w.shape) >= _NARROWEST and max(w.shape) <= _WIDEST)
    return list({id(weight): weight for weight in fitting if weight.requires_grad}.values())


def orthogonalized(matrices: Tensor) -> Tensor:
    """Newton-Schulz iteration, which keeps the singular vectors. [n, rows, columns]"""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalized(matrices.mT).mT
    linear, cubic, quintic = _POLYNOMIAL
    matrices = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = matrices @ matrices.mT
        factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, factor, matrices, beta=linear)
    return matrices


class Muon(Optimizer):
    def __init__(self, matrices: list[Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})
        self.dtype = dtype  # of the iteration

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for matrix in group["params"]:
            if matrix.grad is not None:
                by_shape[matrix.shape].append(matrix)
        for shape, matrices in by_shape.items():
            directions = torch.stack([self._direction(matrix) for matrix in matrices])
            updates = orthogonalized(directions.to(self.dtype))
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(update, alpha=group["lr"] * _UPDATE_SIZE * max(shape) ** 0.5)

    def _direction(self, matrix: Tensor) -> Tensor:
        """Nesterov's momentum."""
        assert matrix.grad is not None
        state = self.state[matrix]
        if not state:
            state["momentum"] = torch.zeros_like(matrix)
        return matrix.grad.lerp(state["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM)
