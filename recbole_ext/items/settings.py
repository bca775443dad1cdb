"""The settings of semantic IDs."""

from typing import Annotated, Literal

from pydantic import Field

from recbole_ext.settings.common import Settings
from recbole_ext.settings.types import Count, Weight


class SemanticIdSettings(Settings):
    neighbor_weight: Weight = 1.0
    """The weight of an item's training neighbors in the vector that is quantized."""
    quantizer: Literal["kmeans", "rqvae"] = "kmeans"
    """Residual k-means, or an RQ-VAE."""
    code_levels: Annotated[int, Field(ge=1, le=8)] = 3
    """The codes in an ID, before the one that separates collisions."""
    codebook_size: Annotated[int, Field(ge=2, le=65536)] = 256
    """The most codes on a level. Small catalogues use fewer."""
    rqvae_steps: Count = 1000
    """The RQ-VAE's training steps."""
