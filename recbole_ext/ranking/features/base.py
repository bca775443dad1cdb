"""What every feature of the ranker is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.histories import Histories
from recbole_ext.model.lists import ItemFilter
from recbole_ext.settings.common import Settings
from recbole_ext.system.tensors import Fitted

COMPARED = 20  # the latest items of a history that candidates are compared with
# From known items to a table of unit vectors, and each item's row in it.
Embedder = Callable[[Tensor], tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class Request:
    """A batch of histories, which may be empty or hold items that the catalogue does not."""

    histories: Histories
    now: np.ndarray  # [rows], the time from which ages are measured
    latest: Tensor  # [rows, COMPARED], the last known items, latest first, padded with 0
    n_items: int  # the size of the catalogue
    topk: int
    item_filter: ItemFilter
    embedders: Sequence[Embedder]


class Evidence(NamedTuple):
    describe: Callable[[Tensor], Tensor]  # [rows, candidates] -> [rows, candidates, values]
    candidates: Sequence[Tensor] = ()  # lists that pass the filter, best first: [rows, n] each


class Feature(Fitted):
    """Describes candidates by a few numbers, and may propose some of its own."""

    buffers_fitted: tuple[str, ...] = ()

    def __init__(self, settings: Settings) -> None:
        super().__init__(*self.buffers_fitted)
        self.settings = settings

    def fit(self, catalogue: Catalogue, train: Histories) -> None:
        """Count the training events. It is called again when there are more of them."""

    def read(self, request: Request) -> Evidence:
        raise NotImplementedError


def rows_of(table: Tensor, items: Tensor) -> Tensor:
    """`table[items]`, with padding's row for the items that are past the table's end."""
    index = (items * (items < len(table))).flatten()
    return table.index_select(0, index).unflatten(0, items.shape)
