"""TDBSR's settings. The defaults were chosen on validation data."""

from typing import Annotated, ClassVar

from pydantic import Field

from recbole_ext.errors import InputError
from recbole_ext.settings.common import TrainingSettings
from recbole_ext.settings.types import (
    Count,
    Dropout,
    Learner,
    LossType,
    Positive,
    Share,
    Weight,
    Whole,
    Window,
    check_heads,
)


class TDBSRSettings(TrainingSettings):
    largest_batch: ClassVar[int] = 512

    # The paper's parts. The first four switches are its ablations
    use_teem: bool = True
    """TEEM, the tail item enhancement."""
    use_hitm: bool = True
    """HITM, the mixer over the trend's events."""
    use_abip: bool = True
    """ABIP, the mixer over the latest auxiliary events."""
    use_idem: bool = True
    """IDEM, the scorer of diversity events."""
    use_mask: bool = True
    """The mask generator. Without it, every event is trend."""
    embedding_size: Count = 64
    """d, the width of item and behavior embeddings."""
    tail_share: Share = 0.05
    """The share of items, rarest first, that TEEM enhances."""
    tail_alpha: Share = 0.3
    """alpha, the rate of the context's moving average."""
    tail_beta: Share = 0.3
    """beta, the context's share of a tail item's embedding."""
    tail_reach: Window = 2
    """s, the neighbors on each side that make the context."""
    tail_write_back: bool = False
    """Write the blend into the embedding table after each step."""
    recent_items: Count = 3
    """f, the latest items that make the trend proxy."""
    trend_threshold: Annotated[float, Field(ge=-1, le=1)] = 0.0
    """gamma, the cosine to the proxy above which an event is trend."""
    n_layers: Count = 1
    """N, the blocks of TIEB and FFEB."""
    n_heads: Count = 2
    """H, FFEB's heads."""
    token_inner_size: Count = 16
    """TIEB's hidden width."""
    inner_size: Count = 64
    """FFEB's hidden width."""
    intent_length: Window = 5
    """L', the events of each auxiliary behavior that ABIP reads."""
    trend_weight: Share = 0.8
    """lambda, the trend's weight beside the diversity's."""
    dropout_prob: Dropout = 0.1
    """Dropout on the pooled trend."""
    loss_type: LossType = "CE"
    """CE, or the paper's BCE."""

    # Our additions
    learn_trend_weight: bool = True
    """Learn lambda, starting from trend_weight."""
    gate_bias: Annotated[float, Field(ge=-10, le=10)] = 3.0
    """The gate's first logit for HITM against ABIP. At 3, ABIP starts with 5%."""
    input_dropout_prob: Dropout = 0.1
    """Dropout on the events that HITM and IDEM read."""
    tie_outputs: bool = True
    """Score by cosine to the item embeddings; IDEM then pools first."""
    temperature: Positive = 0.08
    """Divides that cosine."""
    negatives: Count = 2048
    """Random items scored in a step, beside its targets; or all, if twice as many."""
    repeat_mixture: bool = True
    """Choose between the window's items and something new."""
    repeat_size: Count = 64
    """The width of that chooser."""
    repeat_layers: Whole = 1
    """Its mixer blocks."""
    auxiliary_ratio: Weight = 2.0
    """Auxiliary events to predict in an epoch, for each target event."""

    # Training
    epochs: Count | None = None
    learner: Learner = "muon"
    learning_rate: Positive = 0.01
    weight_decay: Weight = 0.05
    warmup_steps: Whole = 20
    decay_share: Share = 0.6
    ranker: bool = True

    def check(self) -> None:
        super().check()
        check_heads(2 * self.embedding_size, self.n_heads, "twice embedding_size")
        if self.use_idem and not self.use_mask:
            raise InputError("use_idem needs use_mask, without which no event is diversity")
        if self.loss_type not in ("CE", "BCE"):
            raise InputError(f"TDBSR's loss_type is CE or BCE, not {self.loss_type}")
