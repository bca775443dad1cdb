"""MGNM: Tian et al., "When Multi-Level Meets Multi-Interest"."""

from typing import ClassVar, Literal

import torch
import torch.nn.functional as F
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_ext.data.catalogue import Catalogue
from recbole_ext.model.base import Choices
from recbole_ext.model.baselines.network import Network, SoftmaxSettings
from recbole_ext.model.layers.dropout import Dropout
from recbole_ext.model.layers.item_table import ItemTable
from recbole_ext.model.layers.linear import Linear
from recbole_ext.model.layers.matmul import dot_products
from recbole_ext.model.layers.sampled_softmax import uniform_negatives
from recbole_ext.settings import types
from recbole_ext.settings.types import Count, Positive, Weight, Window
from recbole_ext.system.hardware import chunk_multiplier

_MATCHES_AT_ONCE = 1 << 20
_BCE_NEGATIVES = 5


class MGNMSettings(SoftmaxSettings):
    largest_batch: ClassVar[int] = 512

    n_interests: Count = 4
    """K: the capsules at each level. `n_layers` graph convolutions make one level more."""
    loss_type: Literal["CE", "BCE"] = "CE"
    """A softmax over the final scores, or the paper's binary cross-entropy at each level."""
    graph_penalty: Weight = 1e-5
    """The weight of the graph's L1 norm."""
    temperature: Positive = 0.1
    """Divides the interests, which are shorter than 1, so that scores can spread."""
    initializer_range: Positive = 0.1
    """The standard deviation at which the capsules' matrices start."""

    hidden_size: Count = 32
    hidden_dropout_prob: types.Dropout = 0.2
    negatives: Count | None = 256
    learning_rate: Positive = 0.01
    warmup_steps: types.Whole = 30
    MAX_ITEM_LIST_LENGTH: Window = 10


class Capsules(nn.Module):
    """Three rounds of dynamic routing, of which the second reads the order through a BiLSTM."""

    start: Tensor  # [K, window]: the logits from which routing starts when it ranks

    def __init__(self, width: int, interests: int, window: int, spread: float) -> None:
        super().__init__()
        self.weights = nn.Parameter(spread * torch.randn(window, width, interests * width))
        self.lstm = nn.LSTM(interests * width, width, bidirectional=True)
        self.project = Linear(2 * width, interests * width, bias=False)
        self.register_buffer("start", torch.randn(interests, window).clamp(-2, 2))

    def forward(self, states: Tensor, real: Tensor) -> Tensor:
        """[rows, window, d], [rows, window] -> [rows, K, d]"""
        votes = states.transpose(0, 1) @ self.weights  # [window, rows, K * d]
        ordered = votes.detach() + self.project(self.lstm(votes.detach())[0])
        votes, ordered = (
            part.unflatten(2, (len(self.start), -1)).permute(1, 2, 0, 3).contiguous()
            for part in (votes, ordered)
        )
        logits = self.start.expand(votes.shape[:3])
        if self.training:
            logits = torch.randn_like(logits).clamp(-2, 2)
        for inputs in (votes.detach(), ordered):
            logits = logits + (inputs * _route(logits, inputs, real)[:, :, None]).sum(dim=3)
        return _route(logits, votes, real)


def _route(logits: Tensor, votes: Tensor, real: Tensor) -> Tensor:
    summed = ((logits.softmax(dim=1) * real[:, None])[..., None] * votes).sum(dim=2)
    norms = summed.norm(dim=2, keepdim=True)
    squashed: Tensor = summed * (norms / (1 + norms**2))
    return squashed


def level_scores(matches: Tensor) -> Tensor:
    """Each item weighs the interests by their match. [rows, levels, K, n] -> [rows, levels, n]"""
    return (matches.softmax(dim=2) * matches).sum(dim=2)


class MGNM(Network):
    """A user's vector starts at ones, and stays so for a stranger."""

    settings_class = MGNMSettings
    settings: MGNMSettings
    embedding_std = 0.1
    most_epochs = 10

    def __init__(self, settings: MGNMSettings, catalogue: Catalogue, choices: Choices) -> None:
        super().__init__(settings, catalogue, choices)
        width = settings.hidden_size
        self.users = ItemTable(torch.zeros(len(catalogue.users), width))
        self.dropout = Dropout(settings.hidden_dropout_prob)
        self.convolutions = nn.ModuleList(Linear(width, width) for _ in range(settings.n_layers))
        self.capsules = Capsules(
            width, settings.n_interests, self.max_seq_length, settings.initializer_range
        )

    def interests(self, interaction: Interaction) -> tuple[Tensor, Tensor]:
        """The interests and the graph. -> [rows, levels, K, d], [rows, window, window]"""
        items, users = self.left_padded(interaction), interaction[self.USER_ID]
        real, levels = items > 0, [self.dropout(self.items(items))]
        own = 1 + self.users(users * (users < self.users.num_embeddings))
        graph = ((levels[0] * own[:, None]) @ levels[0].mT).sigmoid()
        graph = graph * (real[:, None] & real[:, :, None])
        for convolution in self.convolutions:
            levels.append(F.leaky_relu(convolution(graph @ levels[-1]), 0.2))
        states = torch.stack(levels, dim=1).flatten(0, 1)
        found = self.capsules(states, real.repeat_interleave(len(levels), dim=0))
        return found.unflatten(0, (len(items), -1)) / self.settings.temperature, graph

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        (interests, graph), targets = self.interests(interaction), interaction[self.ITEM_ID]
        penalty = self.settings.graph_penalty * graph.sum() / len(targets)

        def scores(own_items: Tensor) -> Tensor:
            return level_scores(torch.einsum("blkd,bnd->blkn", interests, self.items(own_items)))

        wanted = scores(targets[:, None])
        if self.settings.loss_type == "BCE":
            others = uniform_negatives(targets[:, None].repeat(1, _BCE_NEGATIVES), self.n_items)
            errors: Tensor = F.softplus(torch.cat([-wanted, scores(others)], dim=2))
            return errors.sum() / len(targets) + penalty
        drawn = self.softmax.draw(targets.device)
        rivals = level_scores(interests @ self.items(drawn.items).T).amax(dim=1) + drawn.bias()
        rivals = rivals.masked_fill(drawn.items == targets[:, None], -torch.inf)
        logits = torch.cat([wanted.amax(dim=1), rivals], dim=1)
        return F.cross_entropy(logits, torch.zeros_like(targets)) + penalty

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        interests, table = self.interests(interaction)[0], self.item_table()
        matches = len(table) * interests.shape[1:3].numel()
        parts = []
        for part in interests.split(
            max(1, _MATCHES_AT_ONCE * chunk_multiplier(self.device) // matches)
        ):
            found = dot_products(part.flatten(0, 2), table).unflatten(0, part.shape[:3])
            parts.append(level_scores(found).amax(dim=1))
        return torch.cat(parts)
