"""From a request's filters to a mask, and from its lists to tables in the user's ids."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from recbole_ext.data.requests import read_ids
from recbole_ext.errors import InputError
from recbole_ext.serving.requests import Requested
from recbole_ext.system.progress import progress

log = logging.getLogger(__name__)

Items = Iterable[Any] | None
_SOURCES = pa.array(["model", "popular"])
_ROWS_AT_ONCE = 1 << 17


def in_parts(request: Requested, topk: int) -> Iterator[tuple[Requested, np.ndarray, np.ndarray]]:
    """Some of the histories at a time, with room for their items and scores. [rows, k, topk]"""
    model = request.saved.stages.model
    # Whole batches, so that the histories of an evaluation are ranked just as they were then.
    batch = model.batch_rows()
    size = batch * max(1, _ROWS_AT_ONCE // (batch * topk * model.steps))
    starts = range(0, max(1, len(request.histories)), size)
    for start in progress(starts, "recommend", model.settings.show_progress and len(starts) > 1):
        part = request[start : start + size]
        shape = len(part.histories), model.steps, topk
        yield part, np.zeros(shape, dtype=np.int64), np.zeros(shape, dtype=np.float32)


def as_table(
    part: Requested, items: np.ndarray, scores: np.ndarray, cells: tuple[np.ndarray, ...]
) -> pa.Table:
    rows, steps, ranks = cells
    impersonal = part.saved.stages.is_impersonal(part.histories)
    columns = {
        "user_id": part.names.take(rows),
        "step": steps + 1,
        "rank": ranks + 1,
        "item_id": part.ids(items[cells]),
        "score": scores[cells],
        "source": _SOURCES.take(impersonal[rows].astype(np.int8)),
    }
    return pa.table(columns)


def allowed_mask(
    n_items: int, number: Callable[[np.ndarray], np.ndarray], allowed: Items, blocked: Items
) -> Tensor | None:
    if allowed is None and blocked is None:
        return None
    mask = np.full(n_items, allowed is None)
    for name, ids in (("allowed", allowed), ("blocked", blocked)):
        if ids is not None:
            numbers = number(read_ids(ids, name))
            mask[numbers] = name == "allowed"
            if not numbers.all():
                log.warning(f"{(numbers == 0).sum():,} {name} items are not in the catalogue")
    mask[0] = False
    if not mask.any():
        raise InputError("no item of the catalogue is both allowed and not blocked")
    return torch.from_numpy(mask)


def as_frame(parts: Iterable[pa.Table], request: Requested) -> pd.DataFrame:
    frame = pa.concat_tables(parts).to_pandas()
    frame.attrs["unknown_items"] = request.unknown_items
    frame.attrs["unknown_behaviors"] = request.unknown_behaviors
    return frame
