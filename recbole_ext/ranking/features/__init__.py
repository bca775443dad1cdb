"""What the ranker knows of a candidate beside the model's score."""

from recbole_ext.ranking.features.base import Feature
from recbole_ext.ranking.features.covisits import Covisits
from recbole_ext.ranking.features.evidence import Followers, Lateness
from recbole_ext.ranking.features.likeness import Likeness
from recbole_ext.ranking.features.own_history import OwnHistory
from recbole_ext.ranking.features.trend import Trend

# A saved ranker names the features that it was fitted with, so adding one changes no saved model.
FEATURES: dict[str, type[Feature]] = {
    "followers": Followers,
    "likeness": Likeness,
    "lateness": Lateness,
    "covisits": Covisits,
    "trend": Trend,
    "own_history": OwnHistory,
}
