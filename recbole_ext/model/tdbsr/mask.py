"""The mask generator (Eq. 3): which events are on the user's current trend."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recbole_ext.model.tdbsr.settings import TDBSRSettings


class MaskGenerator(nn.Module):
    def __init__(self, settings: TDBSRSettings) -> None:
        super().__init__()
        self.recent, self.threshold = settings.recent_items, settings.trend_threshold
        # From the identity, the first split is by likeness to the recent items, and not by chance.
        self.transform = nn.Parameter(torch.eye(settings.embedding_size))

    def forward(self, vectors: Tensor, directions: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """Each event's cosine to the trend proxy, and its mask. -> 2 x [rows, length]

        The mask is 0 or 1, with the cosine's gradient: the paper's hard threshold has none.
        """
        # Rounding would move events across the threshold, so this stays in float32.
        with torch.autocast(vectors.device.type, enabled=False):
            recent = (vectors[:, -self.recent :] * real[:, -self.recent :, None]).sum(dim=1)
            proxy = F.normalize(F.linear(recent, self.transform), dim=1)
            cosine = (directions * proxy[:, None]).sum(dim=2)
        return cosine, (cosine.clamp(max=1) > self.threshold).float() + (cosine - cosine.detach())
