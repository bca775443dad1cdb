"""A DataFrame in the place of a dataset's name."""

import hashlib
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_ext.data.atomic import Frame
from recbole_ext.data.log_layout import LogLayout
from recbole_ext.data.sources.convert import make_dataset
from recbole_ext.data.sources.converted_folder import ConvertedFolder
from recbole_ext.data.values import as_numpy
from recbole_ext.settings.types import FilePath, LogLevel, convert
from recbole_ext.system import logs

log = logging.getLogger(__name__)


def dataset_of(events: pd.DataFrame, given: Mapping[str, Any]) -> str:
    """Convert the events into `data_path`, under a name that only the same events get again."""
    options: dict[str, Any] = {"target_behavior": given.get("target_behavior")}
    if given.get("TIME_FIELD", "") is None:
        options["time"] = None
    source, digest = Frame(events, "the DataFrame"), hashlib.sha256()
    usual = [*LogLayout().columns.values(), "behavior"]
    for batch in source.batches([name for name in map(source.find, usual) if name]):
        for column in batch:
            digest.update(pd.util.hash_array(as_numpy(column)).tobytes())
    name = f"frame-{digest.hexdigest()[:12]}"
    if str(given.get("dataset")).startswith(name):  # The settings are of a run on these events.
        name = given["dataset"]
    elif options != {"target_behavior": None}:
        name += "-" + hashlib.sha256(repr(options).encode()).hexdigest()[:4]
    data_path = Path(convert("data_path", given.get("data_path", "dataset"), FilePath))
    folder = ConvertedFolder(data_path / name)
    if not (folder.path("yaml").is_file() and folder.path("inter").is_file()):
        with logs.to_stderr(convert("state", given.get("state", "info"), LogLevel)):
            log.info(make_dataset(events, name, data_path=data_path, overwrite=True, **options))
    return name
