"""M-SR: Meng et al., "Incorporating User Micro-behaviors and Item Knowledge", without knowledge."""

from typing import ClassVar

import torch
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_ext.data.batches import BEHAVIORS
from recbole_ext.data.catalogue import Catalogue
from recbole_ext.model.base import Choices
from recbole_ext.model.baselines.network import Network, SoftmaxSettings
from recbole_ext.model.layers.dropout import Dropout
from recbole_ext.model.layers.linear import Linear
from recbole_ext.model.layers.matmul import look_up
from recbole_ext.settings import types
from recbole_ext.settings.types import HistoryEvents, Positive, Window


class MSRSettings(SoftmaxSettings):
    largest_batch: ClassVar[int] = 512

    history_events: HistoryEvents = "all"
    hidden_dropout_prob: types.Dropout = 0.3
    learning_rate: Positive = 0.005
    warmup_steps: types.Whole = 30
    MAX_ITEM_LIST_LENGTH: Window = 15


class GatedGraph(nn.Module):
    """One step of a gated graph network, over the edges of all of a batch's graphs at once."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.incoming, self.outgoing = Linear(width, width), Linear(width, width)
        self.bias = nn.Parameter(torch.zeros(2 * width))
        self.cell = nn.GRUCell(2 * width, width)

    def forward(self, nodes: Tensor, sources: Tensor, sinks: Tensor) -> Tensor:
        """[nodes, d], [edges], [edges] -> [nodes, d]"""
        messages = (
            _mean_over_edges(self.incoming(nodes), sources, sinks),
            _mean_over_edges(self.outgoing(nodes), sinks, sources),
        )
        updated: Tensor = self.cell(torch.cat(messages, dim=1) + self.bias, nodes)
        return updated


def _mean_over_edges(values: Tensor, senders: Tensor, receivers: Tensor) -> Tensor:
    degrees = torch.bincount(receivers, minlength=len(values)).clamp(min=1)
    totals = torch.zeros_like(values).index_add(0, receivers, look_up(values, senders))
    return totals / degrees[:, None]


class MSR(Network):
    """A graph network reads each prefix's items, and a GRU its behaviors."""

    settings_class = MSRSettings
    settings: MSRSettings
    reads_behaviors = True
    most_epochs = 10

    def __init__(self, settings: MSRSettings, catalogue: Catalogue, choices: Choices) -> None:
        super().__init__(settings, catalogue, choices)
        width, self.target_behavior = settings.hidden_size, catalogue.target_behavior or 1
        self.behaviors = nn.Embedding(self.n_behaviors, width)
        self.dropout = Dropout(settings.hidden_dropout_prob)
        self.graph, self.gru = GatedGraph(width), nn.GRUCell(width, width)
        self.of_last, self.of_event = (Linear(2 * width, 2 * width) for _ in range(2))
        self.weigh, self.output = Linear(2 * width, 1), Linear(4 * width, width)
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -((2 * width) ** -0.5), (2 * width) ** -0.5)

    def queries(self, interaction: Interaction) -> Tensor:
        items, lengths = interaction[self.ITEM_SEQ], interaction[self.ITEM_SEQ_LEN]
        rows, places = items.nonzero(as_tuple=True)
        keys, node_of = (rows * self.n_items + items[rows, places]).unique(return_inverse=True)
        nodes, follows = self.dropout(self.items(keys % self.n_items)), places[1:] > 0
        for _ in range(self.settings.n_layers):
            nodes = self.graph(nodes, node_of[:-1][follows], node_of[1:][follows])
        operations, operation_of = self._operations(interaction[BEHAVIORS])
        events = torch.cat(
            [look_up(nodes, node_of), look_up(operations, operation_of[rows, places])], dim=1
        )
        # A history of no events has the last one of another, and so it is masked.
        last = look_up(torch.cat([events[:1] * 0, events]), lengths.cumsum(0) * (lengths > 0))
        weights = self.weigh((look_up(self.of_last(last), rows) + self.of_event(events)).sigmoid())
        summary = torch.zeros_like(last).index_add(0, rows, (weights * events).to(last.dtype))
        queries: Tensor = self.output(self.dropout(torch.cat([summary, last], dim=1)))
        return queries

    def _operations(self, behaviors: Tensor) -> tuple[Tensor, Tensor]:
        """The GRU's state for each distinct prefix of behaviors, of which there are few.

        [rows, window] -> [prefixes, d], and each event's prefix as [rows, window]
        """
        # An item that is fed back has no behavior of its own.
        behaviors = behaviors.where(behaviors > 0, self.target_behavior)
        prefix = torch.zeros_like(behaviors[:, 0])
        states, index = [self.behaviors.weight.new_zeros(1, self.settings.hidden_size)], []
        for column in behaviors.T:
            keys, prefix = (prefix * self.n_behaviors + column).unique(return_inverse=True)
            index.append(prefix + sum(map(len, states)))
            before = look_up(states[-1], keys // self.n_behaviors)
            states.append(self.gru(self.behaviors(keys % self.n_behaviors), before))
        return torch.cat(states), torch.stack(index, dim=1)
