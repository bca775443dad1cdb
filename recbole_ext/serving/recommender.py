"""Recommendations from a run's folder alone, in the user's own ids."""

import logging
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recbole_ext import limits
from recbole_ext.data.formats import Table
from recbole_ext.data.later_files import open_items
from recbole_ext.data.requests import Request, read_ids
from recbole_ext.data.vocabulary import respelled
from recbole_ext.errors import InputError
from recbole_ext.runs.new_items import with_items
from recbole_ext.runs.output_folder import save_model
from recbole_ext.runs.saved_model import SavedModel, model_folder
from recbole_ext.serving.earlier_events import earlier_events
from recbole_ext.serving.evaluating import Scores, score_later
from recbole_ext.serving.later_events import Logs
from recbole_ext.serving.requests import Requested, number_request
from recbole_ext.serving.similar import SimilarItems
from recbole_ext.serving.tables import Items, allowed_mask, as_frame, as_table, in_parts
from recbole_ext.serving.updating import Update, write_update
from recbole_ext.system import logs

log = logging.getLogger(__name__)


class Recommender:
    """A trained model of any kind. Several threads may share one."""

    def __init__(self, saved: SavedModel, folder: Path | None = None) -> None:
        # A change replaces `_saved` whole, and a request keeps the one that it began with.
        self._saved, self._changing = saved, threading.Lock()
        self._folder, self._similar = folder, SimilarItems(saved)

    @classmethod
    def load(
        cls,
        model_dir: str | Path,
        model: type | str | None = None,
        use_gpu: bool = True,
        show_progress: bool = True,
    ) -> "Recommender":
        """Open a run's folder, or its model file. `model` is only for a class of your own."""
        folder = model_folder(model_dir).resolve()  # A link may be switched later.
        saved = SavedModel.load(folder, model, use_gpu=use_gpu, show_progress=show_progress)
        return cls(saved, folder)

    @property
    def saved(self) -> SavedModel:
        return self._saved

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
        at: Any = None,
    ) -> pd.DataFrame:
        """A list for each history and step, as user_id, step, rank, item_id, score and source.

        Histories are lists of items or of (item, behavior) pairs, oldest first; a dict or Series
        of those by user; or a DataFrame or file of events. `at` is when the lists will be shown:
        one time, or one for each user. A history with nothing to go by gets what sells now.
        """
        request = self.read(histories, at)
        return as_frame(self.lists(request, topk, exclude_seen, allowed, blocked), request)

    def trajectories(
        self,
        histories: Request,
        topk: int = 5,
        exclude_seen: bool | None = None,
        allowed: Items = None,
        blocked: Items = None,
        no_repeat: bool = False,
        at: Any = None,
    ) -> pd.DataFrame:
        """GCB's most likely chains of k items, in `recommend`'s columns, sorted by rank and step.

        `rank` and `score`, a log-probability, are the whole chain's.
        """
        request = self.read(histories, at)
        parts = self.chains(request, topk, exclude_seen, allowed, blocked, no_repeat)
        return as_frame(parts, request)

    def similar_items(
        self, items: Iterable[Any], topk: int = 10, allowed: Items = None, blocked: Items = None
    ) -> pd.DataFrame:
        """The items most like each of these in text and use, as item_id, rank, similar_id, score.

        An item that is not in the catalogue gets no rows.
        """
        limits.check_count("topk", topk, limits.TOPK)
        similar = self._similar
        known = similar.saved.catalogue.items

        def numbers(ids: np.ndarray) -> np.ndarray:
            return known.numbers(respelled(ids, known))

        asked = numbers(read_ids(items, "similar_items"))
        if unknown := int((asked == 0).sum()):
            log.warning(f"{unknown:,} items are not in the catalogue")
        mask = allowed_mask(len(known), numbers, allowed, blocked)
        frame = similar.of(asked[asked > 0], topk, mask).to_pandas()
        frame.attrs["unknown_items"] = unknown
        return frame

    def read(self, histories: Request, at: Any = None) -> Requested:
        request = number_request(histories, self._saved, at)
        if request.unknown_items:
            log.warning(f"{request.unknown_items:,} events are on items not in the catalogue")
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
        limits.check_count("topk", topk, limits.TOPK)
        stages = request.saved.stages
        mask = allowed_mask(request.n_items, request.numbers, allowed, blocked)
        exclude = self.excludes_seen if exclude_seen is None else exclude_seen
        for part, items, scores in in_parts(request, topk):
            for rows, found in stages.ranked_batches(part.histories, topk, exclude, mask):
                items[rows], scores[rows] = found
            yield as_table(part, items, scores, items.nonzero())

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
        limits.check_count("topk of trajectories", topk, limits.TRAJECTORIES)
        stages = request.saved.stages
        mask = allowed_mask(request.n_items, request.numbers, allowed, blocked)
        stages.check_predicts_chains()
        exclude = self.excludes_seen if exclude_seen is None else exclude_seen
        for part, items, scores in in_parts(request, topk):
            for rows, found in stages.chain_batches(part.histories, topk, exclude, mask, no_repeat):
                items[rows], scores[rows] = found.items.mT, found.scores[:, None]
            owners, ranks, steps = items.transpose(0, 2, 1).nonzero()
            yield as_table(part, items, scores, (owners, steps, ranks))

    def add_items(self, items: pd.DataFrame | str | Path) -> None:
        """Let GCB read and recommend new items, from a table or file like its `.item`."""
        with self._changing:
            self._saved = with_items(self._saved, open_items(items, self._saved.settings))
            self._similar = SimilarItems(self._saved)

    def evaluate(self, events: Logs) -> Scores:
        """Score the model on one or more files or DataFrames of later events, beside the rules.

        Events that it has seen, and any others from before its last one, are only history.
        """
        saved = self._saved
        with logs.to_stderr(saved.settings.state):
            return score_later(saved, earlier_events(saved, self._folder), events)

    def update(
        self,
        events: Logs,
        output_dir: str | Path,
        items: Table | None = None,
        overwrite: bool = False,
    ) -> Update:
        """Write a model that has also learnt these events and items. This one stays as it is."""
        saved, folder = self._saved, Path(output_dir).expanduser()
        with logs.to_stderr(saved.settings.state):
            return write_update(saved, self._folder, events, items, folder, overwrite)

    def save(self, model_dir: str | Path, overwrite: bool = False) -> None:
        """Write a folder that `load` opens."""
        saved, events = self._saved, None
        with suppress(InputError):  # Without its events, a model still recommends.
            events = earlier_events(saved, self._folder)
        save_model(saved, Path(model_dir).expanduser(), overwrite, events)
