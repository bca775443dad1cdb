"""What the diffusion recommenders share: the noise schedule, step embeddings and sampling noise."""

import torch
from torch import Tensor, nn

from recbole_ext.model.layers.linear import Linear

_NOISE_ROWS = 1021  # A prime, so that histories spread over all of them.


class NoiseSchedule(nn.Module):
    """Beta rises linearly over the steps, which count from 0."""

    kept: Tensor  # [steps], alpha-bar: the share of the variance that is still signal

    def __init__(self, steps: int, first: float, last: float) -> None:
        super().__init__()
        betas = torch.linspace(first, last, steps, dtype=torch.float64)
        self.register_buffer("kept", (1 - betas).cumprod(0).float(), persistent=False)

    def forward(self, clean: Tensor, noise: Tensor, steps: Tensor) -> Tensor:
        """x_t. [rows, ..., d] twice, [rows] -> [rows, ..., d]"""
        kept = self.kept[steps].view(-1, *[1] * (clean.dim() - 1))
        return kept.sqrt() * clean + (1 - kept).sqrt() * noise


class StepEmbedding(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.waves = max(2, width // 2)
        self.layers = nn.Sequential(
            Linear(2 * self.waves, 2 * width), nn.GELU(), Linear(2 * width, width)
        )

    def forward(self, steps: Tensor) -> Tensor:
        """[n] -> [n, d]"""
        angles = steps[:, None] * torch.logspace(0, -4, self.waves, device=steps.device)
        embedded: Tensor = self.layers(torch.cat([angles.sin(), angles.cos()], dim=1))
        return embedded


class HistoryNoise(nn.Module):
    """Gaussian noise that follows from the seed and the history, whatever else is in the batch."""

    table: Tensor  # [draws, d]

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("table", torch.randn(_NOISE_ROWS, width))

    def forward(self, history: Tensor, draws: Tensor) -> Tensor:
        """Each history's draws of these numbers. [rows, window], [n] -> [rows, n, d]"""
        places = torch.arange(1, history.shape[1] + 1, device=history.device)
        first = (history * places).sum(dim=1, keepdim=True)
        return self.table[(first + draws + draws // _NOISE_ROWS * draws) % _NOISE_ROWS]
