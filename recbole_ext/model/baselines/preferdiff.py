"""PreferDiff: Liu et al., "Preference Diffusion for Recommendation"."""

from typing import Literal

import torch
import torch.nn.functional as F
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_ext.data.catalogue import Catalogue
from recbole_ext.model.base import Choices
from recbole_ext.model.baselines.network import AttentionSettings, CausalNetwork
from recbole_ext.model.layers.diffusion import HistoryNoise, NoiseSchedule, StepEmbedding
from recbole_ext.model.layers.dropout import Dropout
from recbole_ext.model.layers.linear import Linear
from recbole_ext.model.layers.matmul import look_up
from recbole_ext.model.layers.packing import Packing
from recbole_ext.model.layers.sampled_softmax import uniform_negatives
from recbole_ext.model.layers.transformer import FeedForward, Heads
from recbole_ext.settings import types
from recbole_ext.settings.types import Count, Positive, Share, Weight, Window

_UNCONDITIONED = 0.1  # the share of examples that are denoised without their history
_STEPS_A_BATCH = 32  # Examples share these draws, since each costs a pass through an MLP.


class PreferDiffSettings(AttentionSettings):
    diffusion_steps: Count = 2000
    """The steps of the noising process."""
    sampling_steps: Count = 20
    """The jumps in which DDIM takes them back."""
    reconstruction_weight: Share = 0.02
    """Lambda: the share of the loss on the target alone, beside the preference loss."""
    negative: Literal["single", "centroid"] = "single"
    """Prefer each target to one uniform negative or, as released, to the centroid of the others."""
    initializer_range: Positive = 0.1
    """The standard deviation at which item and position embeddings start."""
    guidance: Weight = 0.0
    """w: how far sampling leans from the unconditioned prediction to the history's."""

    hidden_dropout_prob: types.Dropout = 0.1
    attn_dropout_prob: types.Dropout = 0.1
    learning_rate: Positive = 0.02
    weight_decay: Weight = 0.0
    warmup_steps: types.Whole = 30
    MAX_ITEM_LIST_LENGTH: Window = 10


class Block(nn.Module):
    def __init__(self, settings: PreferDiffSettings) -> None:
        super().__init__()
        width = settings.hidden_size
        self.query_norm, self.feed_norm, self.norm = (nn.LayerNorm(width) for _ in range(3))
        self.attention = Heads(width, settings.n_heads, settings.attn_dropout_prob)
        self.attention.scale = width**-0.5
        self.feed = FeedForward(width, width, settings.hidden_dropout_prob, nn.ReLU())
        for projection in (self.attention.query, self.attention.key, self.attention.value):
            nn.init.xavier_uniform_(projection.weight)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        queries = self.query_norm(states)
        states = states + queries + self.attention(queries, states, mask)
        output: Tensor = self.norm(states + self.feed(self.feed_norm(states)))
        return output


class PreferDiff(CausalNetwork):
    """The denoiser is one linear map of [x; history; step], kept here as its three parts."""

    settings_class = PreferDiffSettings
    settings: PreferDiffSettings
    embedding_std = 1
    most_epochs = 20

    def __init__(
        self, settings: PreferDiffSettings, catalogue: Catalogue, choices: Choices
    ) -> None:
        super().__init__(settings, catalogue, choices)
        width, spread = settings.hidden_size, settings.initializer_range
        self.items.weight.data *= spread
        self.positions = nn.Parameter(spread * torch.randn(self.max_seq_length, width))
        self.no_history = nn.Parameter(torch.randn(width))
        self.dropout = Dropout(settings.hidden_dropout_prob)
        self.blocks = nn.ModuleList(Block(settings) for _ in range(settings.n_layers))
        self.from_noisy, self.from_history = (Linear(width, width, False) for _ in range(2))
        self.from_step = nn.Sequential(StepEmbedding(width), Linear(width, width))
        self.schedule = NoiseSchedule(settings.diffusion_steps, 1e-4, 0.02)
        self.noise = HistoryNoise(width)

    def embed_items(self, items: Tensor) -> Tensor:
        """The loss is on cosines, and says nothing about a vector's length."""
        return F.normalize(self.items(items), dim=1)

    def states(self, interaction: Interaction, packing: Packing) -> Tensor:
        inputs = self.items(packing.take(interaction[self.ITEM_SEQ]))
        states: Tensor = self.dropout(inputs + look_up(self.positions, packing.positions))
        mask = packing.mask(causal=True)
        for block in self.blocks:
            states = block(states, mask)
        return states

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        histories, targets = self.examples(interaction)
        count, device = len(targets), targets.device
        hidden = torch.rand(count, 1, device=device) < _UNCONDITIONED
        steps = torch.randint(self.settings.diffusion_steps, (_STEPS_A_BATCH,), device=device)
        noise = torch.randn(2, *histories.shape, device=device)
        return self.preference_loss(self.no_history.where(hidden, histories), targets, steps, noise)

    def preference_loss(
        self, histories: Tensor, targets: Tensor, steps: Tensor, noise: Tensor
    ) -> Tensor:
        """The examples take the steps in turn. [n, d], [n], [few], [2, n, d]"""
        turns = torch.arange(len(targets), device=targets.device) % len(steps)
        condition = self.from_history(histories) + look_up(self.from_step(steps), turns)
        wanted = self.items(targets)

        def error(clean: Tensor, own_noise: Tensor) -> Tensor:
            guess = self.from_noisy(self.schedule(clean, own_noise, steps[turns])) + condition
            cosines = (F.normalize(guess.float(), dim=1) * F.normalize(clean, dim=1)).sum(dim=1)
            return (1 - cosines).square()

        near = error(wanted, noise[0])
        if self.settings.negative == "single":
            far = error(self.items(uniform_negatives(targets, self.n_items)), noise[1])
        else:
            others = (wanted.sum(dim=0) - wanted) / max(1, len(wanted) - 1)
            near, far = near.mean(), error(others, noise[1]).mean()
        weight = self.settings.reconstruction_weight
        loss: Tensor = weight * near + (1 - weight) * F.softplus(5 * (near - far))
        return loss.mean()

    def queries(self, interaction: Interaction) -> Tensor:
        """DDIM. The denoiser is linear, so guidance is one shift of the history."""
        settings, device = self.settings, self.device
        histories = super().queries(interaction)
        guided = self.from_history(histories + settings.guidance * (histories - self.no_history))
        steps = torch.arange(settings.sampling_steps, -1, -1, device=device)
        steps = steps * settings.diffusion_steps // settings.sampling_steps
        kept = F.pad(self.schedule.kept[(steps - 1).clamp(min=0)], (0, 1), value=1)
        sample: Tensor = self.noise(interaction[self.ITEM_SEQ], steps[-1:])[:, 0]
        for step, now, then in zip(self.from_step(steps), kept[:-1], kept[1:], strict=True):
            guess = self.from_noisy(sample) + guided + step
            noise = (sample - now.sqrt() * guess) / (1 - now).sqrt()
            sample = then.sqrt() * guess + (1 - then).sqrt() * noise
        return sample
