"""Learnt rows for each item, whose updates need not cost in proportion to the catalogue."""

from torch import Tensor, nn

from recbole_ext.model.layers.matmul import look_up

LARGE_CATALOGUE = 1 << 16


class ItemTable(nn.Embedding):
    """In a large catalogue the gradient is sparse, and the trainer updates only its rows."""

    def __init__(self, weight: Tensor, may_be_sparse: bool = True) -> None:
        sparse = may_be_sparse and len(weight) > LARGE_CATALOGUE
        super().__init__(len(weight), weight.shape[1], sparse=sparse, _weight=weight)

    def forward(self, items: Tensor) -> Tensor:
        return super().forward(items) if self.sparse else look_up(self.weight, items)


def sparse_parameters(model: nn.Module) -> list[Tensor]:
    return [m.weight for m in model.modules() if isinstance(m, nn.Embedding) and m.sparse]
