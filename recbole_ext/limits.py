"""Input past these limits is refused. All lie well above real use."""

from recbole_ext.errors import InputError

FIELD_BYTES = 1 << 20
HISTORY_EVENTS = 1_000_000
BEHAVIOR_NAMES = 1000  # in a log that is converted
COUNTED_EVENTS = 10_000  # Of a longer history, the rules and the ranker count only the latest.
FEATURE_VALUES = 1 << 27  # in one padded column of sequences, for a model that reads features
WINDOW = 1024
STEPS = 32
BEAMS = 10_000
TOPK = 1000
TRAJECTORIES = 100
TRIALS = 100_000
# One request to the service: its body, its history, `allowed` or `blocked`, and any one value.
REQUEST_BYTES = 4 << 20
REQUEST_EVENTS = 10_000
REQUEST_IDS = 100_000
REQUEST_TEXT = 1000


def check_count(name: str, value: int, limit: int) -> None:
    """Refuse anything but a whole number from 1 to `limit`."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or not 1 <= value <= limit:
        raise InputError(f"{name} must be a whole number from 1 to {limit:,}, not {value!r}")
