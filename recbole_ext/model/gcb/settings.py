"""GCB's settings. The defaults were chosen on validation data."""

from typing import ClassVar, Literal

from recbole_ext.errors import InputError
from recbole_ext.items.settings import SemanticIdSettings
from recbole_ext.settings.common import TrainingSettings
from recbole_ext.settings.types import (
    BeamWidth,
    Count,
    Dropout,
    HistoryEvents,
    Learner,
    Positive,
    Share,
    Weight,
    Whole,
    check_heads,
)


class GCBSettings(SemanticIdSettings, TrainingSettings):
    """What both generators share."""

    generator: Literal["steps", "t5"] = "steps"
    """`steps` is our one-pass generator, and `t5` the paper's."""
    hidden_size: Count = 128
    """The width of inputs and states."""
    n_layers: Count = 1
    """The encoder's layers. T5 has as many in its decoder."""
    n_heads: Count = 2
    """Attention heads."""
    inner_size: Count = 256
    """The width of feed-forward layers."""
    hidden_dropout_prob: Dropout = 0.1
    """Dropout inside the layers."""
    beams: BeamWidth = 100
    """The width of the search for items; with T5, for whole chains."""
    score_chains: bool = False
    """Also evaluate whole chains."""
    history_events: HistoryEvents = "auto"
    """With behaviors: read all events, only target events, or train both and keep the better."""

    epochs: Count | None = None
    learner: Learner = "muon"
    learning_rate: Positive = 0.005
    weight_decay: Weight = 0.05
    warmup_steps: Whole = 20
    decay_share: Share = 0.6
    eval_step: Whole = 4


class StepSettings(GCBSettings):
    """For `generator: steps`."""

    largest_batch: ClassVar[int] = 1024

    decoder_size: Count = 128
    """The width of the code decoder."""
    input_dropout_prob: Dropout = 0.35
    """Dropout on item inputs."""
    id_dropout_prob: Share = 0.4
    """The share of items that lose their id embedding in a step."""
    temperature: Positive = 0.07
    """Divides the cosine between a history and an item."""
    code_loss_weight: Positive = 0.3
    """The weight of the loss on codes, beside the loss on that cosine."""
    negatives: Count = 512
    """Random items that a step scores by cosine, beside the batch's own."""
    rerank: bool = True
    """Rescore the beam's items by that cosine. False gives the generated order."""
    code_score_weight: Share = 0.3
    """The share of the codes' log-probability in a rescored item's score."""
    evidence_weight: Weight | Literal["auto"] | None = None
    """Replaces the learnt ranker by a fixed sum of three features, with this weight."""
    time_gaps: bool = True
    """When split by date, read the time between events, until a target, and since it."""
    step_lists: Literal["marginal", "chains"] = "marginal"
    """`marginal` predicts each step directly; `chains` reads the lists off whole chains."""
    chain_beams: BeamWidth = 10
    """The least width of the search for chains."""
    use_codes: bool = True
    """False is a control without semantic IDs, which scores every item."""

    history_events: HistoryEvents = "all"
    ranker: bool = True

    def check(self) -> None:
        super().check()
        check_heads(self.hidden_size, self.n_heads)
        if self.evidence_weight is not None and not self.ranker:
            raise InputError("evidence_weight sets the ranker's weights, so it needs ranker=true")


class T5Settings(GCBSettings):
    """For `generator: t5`."""

    head_size: Count = 64
    """The width of an attention head."""
    constrained: bool = True
    """Decode along the trie. False decodes freely, and drops beams that spell no item."""
    train_examples: Literal["prefixes", "last"] = "prefixes"
    """Train on every prefix, or only on each user's last k training items."""
