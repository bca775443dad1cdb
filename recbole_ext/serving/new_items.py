"""Items that join a saved model's catalogue by their text or vector alone."""

import copy
from dataclasses import replace

import torch.nn.functional as F

from recbole_ext.data.atomic import Source
from recbole_ext.data.vocabulary import Vocabulary
from recbole_ext.errors import InputError
from recbole_ext.model.protocols import AddsItems, HasItemVectors
from recbole_ext.runs.saved_model import SavedModel


def with_items(saved: SavedModel, source: Source) -> SavedModel:
    """A copy of the model that also knows these items."""
    model, known = saved.stages.model, saved.catalogue.items
    if not isinstance(model, AddsItems) or not isinstance(model, HasItemVectors):
        name = saved.settings.model
        raise InputError(f"{name} does not take new items without retraining; GCB does")
    ids, vectors = model.get_item_vectors().describe(source)
    if (repeated := known.numbers(ids) > 0).any():
        raise InputError(f"item {ids[repeated.argmax()]} is already in the catalogue")
    grown = copy.deepcopy(model)
    grown.add_items(vectors)
    popularity = F.pad(saved.stages.popularity, (0, len(ids)))
    return replace(
        saved,
        stages=replace(saved.stages, model=grown, popularity=popularity),
        catalogue=replace(saved.catalogue, items=Vocabulary([*known.ids, *ids])),
    )
