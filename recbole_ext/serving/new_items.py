"""Items that join a saved model's catalogue by their text or vector alone."""

import copy
from dataclasses import replace

import torch.nn.functional as F

from recbole_ext.data.atomic import Frame, Source
from recbole_ext.data.values import as_numpy
from recbole_ext.data.vocabulary import Vocabulary, respelled
from recbole_ext.errors import InputError
from recbole_ext.model.protocols import AddsItems, HasItemVectors
from recbole_ext.runs.saved_model import SavedModel


def with_items(saved: SavedModel, source: Source) -> SavedModel:
    """A copy of the model that also knows these items. Those that it knew stay as they are."""
    model, known = saved.stages.model, saved.catalogue.items
    if not isinstance(model, AddsItems) or not isinstance(model, HasItemVectors):
        name = saved.settings.model
        raise InputError(f"{name} does not take new items without retraining; GCB does")
    if (new := _unknown_rows(source, saved)) is None:
        return saved
    ids, vectors = model.get_item_vectors().describe(new)
    grown = copy.deepcopy(model)
    grown.add_items(vectors)
    popularity = F.pad(saved.stages.popularity, (0, len(ids)))
    return replace(
        saved,
        stages=replace(saved.stages, model=grown, popularity=popularity),
        catalogue=replace(saved.catalogue, items=Vocabulary([*known.ids, *ids])),
    )


def _unknown_rows(source: Source, saved: SavedModel) -> Source | None:
    """The table without the catalogue's items, whose rows are then neither checked nor encoded."""
    rows = source.read(list(source.types))
    ids = as_numpy(rows.ids(source.require(saved.settings.ITEM_ID_FIELD, "ITEM_ID_FIELD")))
    known = saved.catalogue.items
    new = rows.table.to_pandas()[known.numbers(respelled(ids, known)) == 0]
    new.columns = [f"{name}:{kind or 'token'}" for name, kind in source.types.items()]
    return Frame(new, source.name) if len(new) else None
