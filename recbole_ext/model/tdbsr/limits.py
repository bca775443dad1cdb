"""The data that TDBSR refuses, because its tables would not fit in memory."""

from recbole_ext.data.catalogue import Catalogue
from recbole_ext.errors import InputError
from recbole_ext.model.tdbsr.settings import TDBSRSettings

BEHAVIORS = 256  # It learns a vector for each pair of them.
ITEMS_TIMES_BEHAVIORS = 1 << 26  # The repeat mixture's counts take 32 bytes for each.


def check_size(settings: TDBSRSettings, catalogue: Catalogue) -> None:
    items, behaviors = catalogue.n_items - 1, catalogue.n_behaviors - 1
    if behaviors > BEHAVIORS:
        raise InputError(
            f"{settings.dataset} has {behaviors:,} behaviors, past TDBSR's limit of {BEHAVIORS}; "
            f"check that BEHAVIOR_FIELD ({settings.BEHAVIOR_FIELD}) is the column of event types, "
            "or keep some of them with val_interval"
        )
    if settings.repeat_mixture and items * behaviors > ITEMS_TIMES_BEHAVIORS:
        raise InputError(
            f"{items:,} items times {behaviors} behaviors is past TDBSR's limit of "
            f"{ITEMS_TIMES_BEHAVIORS:,}; keep fewer of either, or set --repeat_mixture=false"
        )
