"""From vectors to codes, coarse to fine (Eq. 4 to 11 of the GCB paper)."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recbole_ext.system.tensors import Fitted

_CHUNK = 16_384
_ITERATIONS, _POINTS_PER_CODE = 20, 64


def nearest(points: Tensor, codebook: Tensor) -> Tensor:
    """Eq. 6. [n, d], [codes, d] -> [n]"""
    norms = codebook.square().sum(dim=1)
    return torch.cat(
        [
            torch.addmm(norms, part, codebook.T, alpha=-2).argmin(dim=1)
            for part in points.split(_CHUNK)
        ]
    )


def residual_codes(points: Tensor, codebooks: Tensor) -> Tensor:
    """Eq. 7. [n, d], [levels, codes, d] -> [n, levels]"""
    codes = []
    for codebook in codebooks:
        codes.append(nearest(points, codebook))
        points = points - codebook[codes[-1]]
    return torch.stack(codes, dim=1)


def residual_kmeans(
    points: Tensor, levels: int, size: int, seed: int, start: Tensor | None = None
) -> Tensor:
    """Eq. 10: k-means on what the levels before have left. -> [levels, size, d]"""
    codebooks = []
    for level in range(levels):
        first = None if start is None else start[level]
        codebooks.append(_kmeans(points, size, (seed + level) % 2**31, first))
        points = points - codebooks[-1][nearest(points, codebooks[-1])]
    return torch.stack(codebooks)


def _kmeans(points: Tensor, size: int, seed: int, start: Tensor | None) -> Tensor:
    """Lloyd's algorithm on a sample. faiss's would bring a second OpenMP runtime. -> [size, d]"""
    if len(points) > size * _POINTS_PER_CODE:
        points = points[_draw(len(points), size * _POINTS_PER_CODE, seed)]
    centroids = points[_draw(len(points), size, seed + 1)] if start is None else start
    generator = torch.Generator().manual_seed(seed)
    for _ in range(_ITERATIONS):
        codes = nearest(points, centroids)
        counts = torch.bincount(codes, minlength=size)
        totals = torch.zeros_like(centroids).index_add_(0, codes, points)
        centroids = totals / counts.clamp(min=1)[:, None]
        if unused := int((counts == 0).sum()):  # They start again at badly served points.
            errors = (points - centroids[codes]).square().sum(dim=1) + 1e-12
            centroids[counts == 0] = points[torch.multinomial(errors, unused, generator=generator)]
    return centroids


def _draw(total: int, count: int, seed: int) -> list[int]:
    """Distinct indices, by a Mersenne Twister shuffle. A seed then starts as in faiss."""
    numbers = np.random.RandomState(seed).randint(2**32, size=count, dtype=np.uint32).tolist()
    order = list(range(total))
    for place, number in enumerate(numbers):
        other = place + number % (total - place)
        order[place], order[other] = order[other], order[place]
    return order[:count]


class ResidualKMeans(Fitted):
    codebooks: Tensor  # [levels, codes, d]

    def __init__(self) -> None:
        super().__init__("codebooks")

    def fit(self, vectors: Tensor, levels: int, size: int, seed: int) -> None:
        self.codebooks = residual_kmeans(vectors, levels, size, seed)

    def forward(self, vectors: Tensor) -> Tensor:
        """[n, d] -> [n, levels]"""
        return residual_codes(vectors, self.codebooks)


class RQVAE(ResidualKMeans):
    """Codebooks in a learnt latent space: started by k-means, trained, and refined by k-means."""

    LATENT, HIDDEN, BATCH, COMMITMENT, REVIVE_EVERY = 32, 256, 1024, 0.25, 100

    def __init__(self, width: int, steps: int) -> None:
        super().__init__()
        self.steps, self.encoder = steps, self._mlp(width, self.LATENT)

    def forward(self, vectors: Tensor) -> Tensor:
        return super().forward(self._latents(vectors))

    @torch.enable_grad()
    def fit(self, vectors: Tensor, levels: int, size: int, seed: int) -> None:
        start = residual_kmeans(self._latents(vectors), levels, size, seed)
        codebooks, decoder = nn.Parameter(start), self._mlp(self.LATENT, vectors.shape[1])
        parameters = [codebooks, *self.encoder.requires_grad_().parameters(), *decoder.parameters()]
        optimizer = torch.optim.Adam(parameters, lr=2e-3, fused=True)
        used = torch.zeros(levels, size, dtype=torch.bool)
        for step in range(1, self.steps + 1):
            batch = vectors[torch.randint(len(vectors), (self.BATCH,))] * vectors.shape[1] ** 0.5
            loss, codes, residuals = self._loss(batch, codebooks, decoder)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            used.scatter_(1, codes.T, True)
            if step % self.REVIVE_EVERY == 0:
                level, code = (~used).nonzero(as_tuple=True)
                codebooks.data[level, code] = residuals[
                    level, torch.randint(self.BATCH, code.shape)
                ]
                used.zero_()
        optimizer.zero_grad()
        self.encoder.requires_grad_(False)
        self.codebooks = residual_kmeans(self._latents(vectors), levels, size, seed, codebooks.data)

    def _loss(
        self, batch: Tensor, codebooks: Tensor, decoder: nn.Module
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Eq. 11, with the commitment term that the paper leaves out. Also codes and residuals."""
        latents = self.encoder(batch)
        codes = residual_codes(latents.detach(), codebooks.detach())
        words = torch.stack([book.index_select(0, codes[:, n]) for n, book in enumerate(codebooks)])
        residuals = latents - (words.cumsum(dim=0) - words).detach()  # [levels, n, latent]
        rebuilt = decoder(latents + (words.sum(dim=0) - latents).detach())
        pull = F.mse_loss(words, residuals.detach())
        commitment = F.mse_loss(residuals, words.detach())
        loss = F.mse_loss(rebuilt, batch) + pull + self.COMMITMENT * commitment
        return loss, codes, residuals.detach()

    @torch.no_grad()
    def _latents(self, vectors: Tensor) -> Tensor:
        latents: Tensor = self.encoder(vectors * vectors.shape[1] ** 0.5)
        return latents

    def _mlp(self, inputs: int, outputs: int) -> nn.Module:
        layers = nn.Linear(inputs, self.HIDDEN), nn.SiLU(), nn.Linear(self.HIDDEN, outputs)
        return nn.Sequential(*layers)
