"""The settings of RecBole's own sequential models, and of a user's class."""

from typing import Annotated, Any, Literal

from pydantic import Field

from recbole_ext.settings.common import TrainingSettings
from recbole_ext.settings.types import Count, Dropout, HistoryEvents, LossType, Share

# Keys that many of RecBole's models have. Any other takes the type of its default.
OPTION_TYPES: dict[str, Any] = {
    **dict.fromkeys(("hidden_size", "embedding_size", "inner_size", "n_layers", "n_heads"), Count),
    **dict.fromkeys(("hidden_dropout_prob", "attn_dropout_prob", "dropout_prob"), Dropout),
    "loss_type": LossType,
    "mask_ratio": Annotated[float, Field(gt=0, le=1)],
    "ft_ratio": Share,
}


class BaselineSettings(TrainingSettings):
    recbole_class: Any = Field(exclude=True)
    """The `SequentialRecommender` that is trained."""
    options: dict[str, Any] = Field(exclude=True)
    """That class's own settings: those of its YAML in RecBole, or whatever it reads."""

    multi_step: Literal["auto", "feedback", "reuse"] = "auto"
    """For later steps: feed the top item back, reuse the list, or take the better of the two."""
    history_events: HistoryEvents = "auto"
    """With behaviors: read all events, only target events, or train both and keep the better."""

    enable_amp: bool | None = False

    def values(self) -> dict[str, Any]:
        return super().values() | self.options
