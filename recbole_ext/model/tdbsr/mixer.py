"""TIEB (Eq. 4 and 5) mixes across positions; FFEB (Eq. 6 to 8) across features."""

from torch import Tensor, nn

from recbole_ext.model.layers.gelu import gelu
from recbole_ext.model.layers.linear import Linear, matmul_dtype, padded_size
from recbole_ext.model.tdbsr.events import Slots


class TokenMixing(nn.Module):
    """TIEB."""

    def __init__(self, length: int, width: int, inner: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.expand, self.shrink = Linear(length, inner, False), Linear(inner, length, False)

    def forward(self, events: Tensor, slots: Slots) -> Tensor:
        """[cells, width] -> [cells, width]. An empty cell is zero to the others.

        The slots are the window's last, so the weights of earlier positions are not needed.
        """
        length, width = slots.length, events.shape[1]
        # With positions first, mixing all rows and features is one matrix product.
        n_rows = padded_size(slots.n_rows, events)
        cells = slots.columns * n_rows + slots.rows
        normed = self.norm(events).to(matmul_dtype(events))
        grid = normed.new_zeros(length * n_rows, width).index_copy_(0, cells, normed)
        expand, shrink = self.expand.weight[:, -length:], self.shrink.weight[-length:]
        mixed = shrink @ gelu(expand @ grid.view(length, -1))
        output: Tensor = mixed.view(-1, width).index_select(0, cells)
        return output


class FeatureMixing(nn.Module):
    """FFEB."""

    def __init__(self, width: int, heads: int, inner: int) -> None:
        super().__init__()
        self.norm, part = nn.LayerNorm(width), width // heads
        self.expand, self.shrink = Linear(part, inner, False), Linear(inner, part, False)
        self.merge = Linear(width, width, False)

    def forward(self, events: Tensor) -> Tensor:
        heads = self.norm(events).unflatten(1, (-1, self.expand.in_features))
        output: Tensor = self.merge(self.shrink(self.expand(heads).sigmoid()).flatten(1))
        return output


class Mixer(nn.Module):
    """Blocks of TIEB and then FFEB, each added to its input."""

    def __init__(
        self, length: int, width: int, blocks: int, heads: int, token_inner: int, inner: int
    ) -> None:
        super().__init__()
        self.tokens = nn.ModuleList(TokenMixing(length, width, token_inner) for _ in range(blocks))
        self.features = nn.ModuleList(FeatureMixing(width, heads, inner) for _ in range(blocks))

    def forward(self, events: Tensor, slots: Slots) -> Tensor:
        for mix_tokens, mix_features in zip(self.tokens, self.features, strict=True):
            events = events + mix_tokens(events, slots)
            events = events + mix_features(events)
        return events
