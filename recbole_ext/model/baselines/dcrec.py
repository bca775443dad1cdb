"""DCRec: Huang et al., "Dual Conditional Diffusion Models for Sequential Recommendation"."""

import torch
import torch.nn.functional as F
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.histories import Histories
from recbole_ext.model.base import Choices
from recbole_ext.model.baselines.network import AttentionSettings, Network, SoftmaxSettings
from recbole_ext.model.layers.diffusion import HistoryNoise, NoiseSchedule, StepEmbedding
from recbole_ext.model.layers.dropout import Dropout
from recbole_ext.model.layers.linear import Linear
from recbole_ext.model.layers.matmul import look_up
from recbole_ext.model.layers.transformer import Attention, FeedForward
from recbole_ext.settings import types
from recbole_ext.settings.types import Count, Positive, Share, Window

_HINT = 0.1  # the weight of the known items in the noise


class DCRecSettings(SoftmaxSettings, AttentionSettings):
    input_dropout_prob: types.Dropout = 0.4
    """Dropout on embeddings."""
    diffusion_steps: Count = 50
    """The steps of the noising process."""
    sampling_steps: Count = 1
    """How many of them are visited, evenly spaced from the last. Training draws only these."""
    ranking_weight: Share = 0.9
    """Lambda at the start: the cross-entropy's share of the loss. It falls over 150 epochs."""
    initializer_range: Positive = 0.05
    """The standard deviation at which item and position embeddings start."""

    hidden_dropout_prob: types.Dropout = 0.0
    attn_dropout_prob: types.Dropout = 0.1
    learning_rate: Positive = 0.008
    warmup_steps: types.Whole = 30
    MAX_ITEM_LIST_LENGTH: Window = 10


class Modulation(nn.Module):
    """A layer norm whose gain and bias come from the step and the history."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.project, self.dropout = Linear(width, 2 * width), Dropout(dropout)
        nn.init.zeros_(self.project.weight)
        nn.init.zeros_(self.project.bias)

    def forward(self, states: Tensor, condition: Tensor) -> Tensor:
        bias, gain = self.dropout(self.project(condition)).chunk(2, dim=2)
        return torch.addcmul(bias, F.layer_norm(states, states.shape[2:]), 1 + gain)


class Block(nn.Module):
    def __init__(self, settings: DCRecSettings) -> None:
        super().__init__()
        width, dropout = settings.hidden_size, settings.hidden_dropout_prob
        self.modulation = Modulation(width, dropout)
        self.own, self.cross = (
            Attention(width, settings.n_heads, settings.attn_dropout_prob) for _ in range(2)
        )
        self.query_norm, self.history_norm, self.feed_norm = (nn.LayerNorm(width) for _ in range(3))
        self.feed = FeedForward(width, width, dropout, nn.ReLU())

    def forward(
        self, states: Tensor, history: Tensor, condition: Tensor, real: Tensor, wanted: Tensor
    ) -> Tensor:
        """[rows, window, d] thrice, [rows, window], [n] positions -> [rows, n, d]"""
        modulated = self.modulation(states, condition)
        shifted = F.pad(real[:, 1:], (0, 1), value=True)[:, wanted]
        asking, states = modulated.index_select(1, wanted), states.index_select(1, wanted)
        states = states + self.own(asking, modulated, live=shifted)
        asking, history = self.query_norm(states), self.history_norm(history)
        states = states + self.cross(asking, history, live=real[:, wanted])
        output: Tensor = states + self.feed(self.feed_norm(states))
        return output


class DCRec(Network):
    """It denoises the window shifted by one, whose last position is the target."""

    settings_class = DCRecSettings
    settings: DCRecSettings
    embedding_std = 1
    most_epochs = 12
    visited: Tensor  # [sampling steps], the noisiest first
    progress: Tensor  # [2]: the examples trained on so far, and those in an epoch

    def __init__(self, settings: DCRecSettings, catalogue: Catalogue, choices: Choices) -> None:
        super().__init__(settings, catalogue, choices)
        width, spread = settings.hidden_size, settings.initializer_range
        self.items.weight.data *= spread
        self.positions = nn.Parameter(spread * torch.randn(self.max_seq_length, width))
        self.dropout, self.norm = Dropout(settings.input_dropout_prob), nn.LayerNorm(width)
        self.step_embedding = StepEmbedding(width)
        self.blocks = nn.ModuleList(Block(settings) for _ in range(settings.n_layers))
        self.output = Modulation(width, settings.hidden_dropout_prob)
        # The release scales the usual schedule of 1,000 steps to its own number of them.
        self.stretch = 1000 / settings.diffusion_steps
        betas = (min(0.999, beta * self.stretch) for beta in (1e-4, 0.02))
        self.schedule = NoiseSchedule(settings.diffusion_steps, *betas)
        count = min(settings.diffusion_steps, settings.sampling_steps)
        visited = torch.arange(count, 0, -1) * settings.diffusion_steps // count - 1
        self.register_buffer("visited", visited, persistent=False)
        self.noise = HistoryNoise(width)
        self.register_buffer("progress", torch.tensor([0, 1]))

    def prepare(self, catalogue: Catalogue, train: Histories) -> None:
        super().prepare(catalogue, train)
        self.progress[1] = self.batches(train).n_targets

    def after_step(self, interaction: Interaction) -> None:
        self.progress[0] += len(interaction)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        items, window = self.left_padded(interaction), self.max_seq_length
        steps = self.visited[torch.randint(len(self.visited), (len(items),), device=items.device)]
        noise = torch.randn(*items.shape, self.settings.hidden_size, device=items.device)
        # Of the positions before the last, only the mean square is asked, and one estimates it.
        other = torch.randint(max(1, window - 1), (1,), device=items.device)
        return self.denoising_loss(items, interaction[self.ITEM_ID], steps, noise, other)

    def denoising_loss(
        self, items: Tensor, targets: Tensor, steps: Tensor, noise: Tensor, others: Tensor
    ) -> Tensor:
        """`others` are the positions that stand for all but the last."""
        window, epoch = self.max_seq_length, self.progress[0] // self.progress[1]
        history, hint = self._embed(items), self._embed(F.pad(items[:, 1:], (0, 1)))
        clean = torch.cat([hint[:, :-1], self._embed(targets[:, None])], dim=1)
        noisy = self.schedule(clean, noise.add(hint, alpha=_HINT), steps)
        guess = self.denoise(noisy, history, items, steps, F.pad(others, (0, 1), value=window - 1))
        last = guess[:, -1].float()
        size = guess[:, :-1].float().square().mean().lerp(last.square().mean(), 1 / window)
        weight = 0.003 + self.settings.ranking_weight * (1 - epoch / 150).clamp(min=0) ** 9
        ranking = self.softmax(last, targets, self.embed_items)
        return F.mse_loss(last, clean[:, -1]).lerp(ranking, weight.clamp(max=1)) + size

    def denoise(
        self, states: Tensor, history: Tensor, items: Tensor, steps: Tensor, wanted: Tensor
    ) -> Tensor:
        """The clean window's estimate at the wanted positions. -> [rows, wanted, d]"""
        distinct, index = steps.unique(return_inverse=True)
        embedded = look_up(self.step_embedding(distinct * self.stretch), index)
        condition = F.silu(embedded[:, None] + history)
        every = torch.arange(self.max_seq_length, device=items.device)
        for block in self.blocks:
            positions = wanted if block is self.blocks[-1] else every
            states = block(states, history, condition, items > 0, positions)
        output: Tensor = self.output(states, condition.index_select(1, wanted))
        return output

    def queries(self, interaction: Interaction) -> Tensor:
        """Ancestral sampling, which may skip steps."""
        items, steps = self.left_padded(interaction), self.visited
        every, kept = torch.arange(items.shape[1], device=items.device), self.schedule.kept[steps]
        history, hint = self._embed(items), self._embed(F.pad(items[:, 1:], (0, 1)))
        states = self.noise(items, every) + _HINT * hint
        for number in range(len(steps) - 1):
            guess = self.denoise(states, history, items, steps[number].expand(len(items)), every)
            now, then = kept[number : number + 2]
            beta, fresh = 1 - now / then, self.noise(items, every + (number + 1) * len(every))
            mean = (beta * then.sqrt() * guess + (1 - then) * (1 - beta).sqrt() * states) / (
                1 - now
            )
            states = mean + fresh * (beta * (1 - then) / (1 - now)).sqrt()
        return self.denoise(states, history, items, steps[-1].expand(len(items)), every[-1:])[:, 0]

    def _embed(self, items: Tensor) -> Tensor:
        """Items that end where the window does. [rows, n] -> [rows, n, d]"""
        inputs = self.items(items) + self.positions[-items.shape[1] :]
        embedded: Tensor = self.norm(self.dropout(inputs))
        return embedded
