"""The model in a folder, which is reloaded whenever the folder or a link to it changes."""

import asyncio
import logging
from contextlib import suppress
from pathlib import Path

from recbole_ext.errors import InputError
from recbole_ext.runs.saved_model import FILE
from recbole_ext.serving.recommender import Recommender

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5


class LiveModel:
    def __init__(self, folder: Path, model: type | str | None, use_gpu: bool) -> None:
        self._folder, self._model, self._use_gpu = folder, model, use_gpu
        self._stamp = self._file_stamp()
        self.recommender, self.version = self._load(), 1

    async def follow(self) -> None:
        """The old model answers until the new one is ready, and goes on if that cannot be read."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if (stamp := self._file_stamp()) in (None, self._stamp):
                continue
            self._stamp = stamp
            try:
                self.recommender = await asyncio.to_thread(self._load)
            except Exception as error:
                log.error(f"cannot load the new model, so the old one stays: {error}")
            else:
                self.version += 1
                log.info(f"now serving the model in {self._folder.resolve()}")

    def _file_stamp(self) -> tuple[int, ...] | None:
        with suppress(OSError):
            found = (self._folder / FILE).stat()
            return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns
        return None

    def _load(self) -> Recommender:
        """One request of each kind builds every index."""
        recommender = Recommender.load(self._folder, self._model, self._use_gpu, False)
        catalogue = recommender.saved.catalogue
        item, behaviors = catalogue.items.tokens[1], catalogue.behaviors.ids
        recommender.recommend([[(item, behavior) for behavior in behaviors] or [item], []])
        with suppress(InputError):  # Not every model has item vectors.
            recommender.similar_items([item])
        return recommender
