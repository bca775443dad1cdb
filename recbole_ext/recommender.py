"""Recommendations from a run's folder alone, in the user's own ids."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from recbole_ext import limits, saved_model
from recbole_ext.data.atomic import AtomicFile, Frame
from recbole_ext.data.dataset import Catalogue
from recbole_ext.data.histories import Histories
from recbole_ext.data.requests import Request, Requested, read_request
from recbole_ext.data.vocabulary import Vocabulary
from recbole_ext.errors import InputError
from recbole_ext.hardware import tune_memory
from recbole_ext.model.base import ranked_batches
from recbole_ext.model.gcb.model import GCB
from recbole_ext.model.ranking import ItemFilter, RankedLists, top_items
from recbole_ext.progress import progress
from recbole_ext.saved_model import SavedModel

log = logging.getLogger(__name__)

Items = Iterable[str] | None
_SOURCES = pa.array(["model", "popular"])
_ROWS_AT_ONCE = 1 << 17


class _Part(NamedTuple):
    """Some of a request's histories, and room for what is found for them."""

    names: pa.Array
    cold: np.ndarray  # whether each holds nothing that the model can read
    warm: np.ndarray  # the rows of the others
    histories: Histories  # those others
    items: np.ndarray  # [rows, k, topk]
    scores: np.ndarray  # [rows, k, topk]


class Recommender:
    """A trained model of any kind."""

    def __init__(self, saved: SavedModel) -> None:
        self._saved = saved

    @classmethod
    def load(
        cls,
        model_dir: str | Path,
        model: type | None = None,
        use_gpu: bool = True,
        show_progress: bool = True,
    ) -> "Recommender":
        """Open a run's folder. `model` is needed only for a class of your own."""
        tune_memory()
        folder = Path(model_dir).expanduser()
        return cls(SavedModel.load(folder, model, use_gpu=use_gpu, show_progress=show_progress))

    @property
    def items(self) -> list[str]:
        """The catalogue."""
        return self._saved.catalogue.items.ids

    @property
    def excludes_seen(self) -> bool:
        """The default of `exclude_seen`: whether that did at least as well on validation."""
        return self._saved.ranking == "unseen"

    def recommend(
        self,
        histories: Request,
        topk: int = 10,
        exclude_seen: bool | None = None,
        allowed: Items = None,
        blocked: Items = None,
    ) -> pd.DataFrame:
        """A list for each history and step, as user_id, step, rank, item_id, score and source.

        Histories are lists of items or of (item, behavior) pairs, oldest first; a dict of those by
        user; or a DataFrame or atomic file of events. Unknown items are skipped, and counted in
        `attrs["unknown_items"]`. A history with nothing left gets popular items.
        """
        request = self.read(histories)
        return _frame(self.lists(request, topk, exclude_seen, allowed, blocked), request)

    def trajectories(
        self,
        histories: Request,
        topk: int = 5,
        exclude_seen: bool | None = None,
        allowed: Items = None,
        blocked: Items = None,
        no_repeat: bool = False,
    ) -> pd.DataFrame:
        """GCB's most likely chains of k items, in `recommend`'s columns, sorted by rank and step.

        `rank` and `score`, a log-probability, are the whole chain's. A history with no known item
        gets one chain, of popular items.
        """
        request = self.read(histories)
        return _frame(
            self.chains(request, topk, exclude_seen, allowed, blocked, no_repeat), request
        )

    def read(self, histories: Request) -> Requested:
        request = read_request(histories, self._saved.catalogue, self._saved.model.reads_behaviors)
        if request.unknown_items:
            log.warning(f"skipped {request.unknown_items:,} events on items not in the catalogue")
        return request

    def lists(
        self,
        request: Requested,
        topk: int = 10,
        exclude_seen: bool | None = None,
        allowed: Items = None,
        blocked: Items = None,
    ) -> Iterator[pa.Table]:
        """`recommend`'s rows a part at a time, for output that need not fit in memory."""
        model, wanted = self._saved.model, self._wanted(allowed, blocked)
        exclude = self.excludes_seen if exclude_seen is None else exclude_seen
        for part in self._parts(request, topk):
            for rows, found in ranked_batches(model, part.histories, topk, exclude, wanted):
                part.items[part.warm[rows]], part.scores[part.warm[rows]] = found
            if part.cold.any():
                part.items[part.cold], part.scores[part.cold] = self._popular(topk, wanted)
            yield self._table(part, *part.items.nonzero())

    def chains(
        self,
        request: Requested,
        topk: int = 5,
        exclude_seen: bool | None = None,
        allowed: Items = None,
        blocked: Items = None,
        no_repeat: bool = False,
    ) -> Iterator[pa.Table]:
        """`trajectories`' rows a part at a time."""
        model, wanted = self._gcb("predicts trajectories"), self._wanted(allowed, blocked)
        exclude = self.excludes_seen if exclude_seen is None else exclude_seen
        for part in self._parts(request, topk):
            for rows, found in model.chain_batches(
                part.histories, topk, exclude, wanted, no_repeat
            ):
                part.items[part.warm[rows]] = found.items.mT
                part.scores[part.warm[rows]] = found.scores[:, None]
            if part.cold.any():
                items, counts = self._popular(model.steps, wanted)
                part.items[part.cold, :, 0] = items * items.all()
                part.scores[part.cold, :, 0] = (counts / self._saved.popularity.sum()).log().sum()
            owners, ranks, steps = part.items.transpose(0, 2, 1).nonzero()
            yield self._table(part, owners, steps, ranks)

    def add_items(self, items: pd.DataFrame | str | Path) -> None:
        """Let GCB read and recommend new items, from a table or atomic file like its `.item`."""
        saved, model = self._saved, self._gcb("takes new items without retraining")
        is_table = isinstance(items, pd.DataFrame)
        source = Frame(items, "the table of items") if is_table else AtomicFile(Path(items))
        old = saved.catalogue
        ids, vectors = model.tokenizer.encoder.describe(source)
        if (known := old.items.numbers(ids) > 0).any():
            raise InputError(f"item {ids[known.argmax()]} is already in the catalogue")
        model.add_items(vectors)
        grown = Vocabulary([*old.items.ids, *ids])
        saved.catalogue = Catalogue(old.config, old.users, grown, old.behaviors)
        saved.popularity = np.pad(saved.popularity, (0, len(ids)))

    def save(self, model_dir: str | Path, overwrite: bool = False) -> None:
        """Write a folder that `load` opens."""
        folder = Path(model_dir).expanduser()
        if (folder / saved_model.FILE).exists() and not overwrite:
            raise InputError(
                f"{folder} holds a model; choose another folder, or pass overwrite=True"
            )
        self._saved.save(folder)

    def _gcb(self, feature: str) -> GCB:
        model = self._saved.model
        if not isinstance(model, GCB):
            raise InputError(f"only GCB {feature}, and this model is {model.config['model']}")
        return model

    def _parts(self, request: Requested, topk: int) -> Iterator[_Part]:
        limits.check_count("topk", topk, limits.TOPK)
        model = self._saved.model
        # Whole batches, so that the histories of an evaluation are ranked just as they were then.
        batch = model.batch_rows()
        size = batch * max(1, _ROWS_AT_ONCE // (batch * topk * model.steps))
        starts = range(0, max(1, len(request.histories)), size)
        for start in progress(
            starts, "recommend", model.config["show_progress"] and len(starts) > 1
        ):
            histories = request.histories[start : start + size]
            cold = model.visible(histories).lengths == 0
            items = np.zeros((len(histories), model.steps, topk), dtype=np.int64)
            names, scores = request.names[start : start + size], np.zeros(items.shape, np.float32)
            yield _Part(names, cold, np.flatnonzero(~cold), histories[~cold], items, scores)

    def _table(
        self, part: _Part, rows: np.ndarray, steps: np.ndarray, ranks: np.ndarray
    ) -> pa.Table:
        columns = {
            "user_id": part.names.take(rows),
            "step": steps + 1,
            "rank": ranks + 1,
            "item_id": self._saved.catalogue.items.text.take(part.items[rows, steps, ranks]),
            "score": part.scores[rows, steps, ranks],
            "source": _SOURCES.take(part.cold[rows].astype(np.int8)),
        }
        return pa.table(columns)

    def _popular(self, topk: int, wanted: Tensor | None) -> RankedLists:
        counts, nothing = torch.tensor(self._saved.popularity[None]).float(), torch.zeros(0).long()
        return top_items(ItemFilter(wanted, nothing, nothing).apply(counts), topk)

    def _wanted(self, allowed: Items, blocked: Items) -> Tensor | None:
        if allowed is None and blocked is None:
            return None
        wanted = np.full(len(self._saved.catalogue.items), allowed is None)
        for name, ids in (("allowed", allowed), ("blocked", blocked)):
            if isinstance(ids, str | Path | pd.DataFrame):
                raise InputError(f"{name} takes a list of item ids")
            if ids is not None:
                numbers = self._saved.catalogue.items.numbers([str(item).strip() for item in ids])
                wanted[numbers] = name == "allowed"
                if not numbers.all():
                    log.warning(f"{(numbers == 0).sum():,} {name} items are not in the catalogue")
        wanted[0] = False
        if not wanted.any():
            raise InputError("no item of the catalogue is both allowed and not blocked")
        return torch.from_numpy(wanted)


def _frame(parts: Iterable[pa.Table], request: Requested) -> pd.DataFrame:
    frame = pa.concat_tables(parts).to_pandas()
    frame.attrs["unknown_items"] = request.unknown_items
    return frame
