"""Finding the events that a saved model came from."""

import logging
from pathlib import Path

from recbole_ext.data.sources.download import data_digest
from recbole_ext.data.splits import load_split
from recbole_ext.errors import InputError
from recbole_ext.runs import kept_events
from recbole_ext.runs.kept_events import KeptEvents
from recbole_ext.runs.output_folder import read_record
from recbole_ext.runs.record import CONFIG
from recbole_ext.runs.result import Result
from recbole_ext.runs.saved_model import SavedModel
from recbole_ext.settings.layers import dataset_folder
from recbole_ext.settings.yaml_files import read_settings

log = logging.getLogger(__name__)


def earlier_events(saved: SavedModel, folder: Path | None) -> KeptEvents:
    """From the folder's own file, or else from the dataset of its run."""
    if folder is None:
        raise InputError("this model was not loaded from a folder, so its events are not known")
    if (folder / kept_events.FILE).is_file():
        return KeptEvents.load(folder, saved)
    try:
        return _from_dataset(saved, folder)
    except InputError as error:
        raise InputError(
            f"this needs the model's earlier events, but there is no {folder / kept_events.FILE}, "
            f"and {error}. Restore them, or train anew"
        ) from None


def _from_dataset(saved: SavedModel, folder: Path) -> KeptEvents:
    if not (folder / CONFIG).is_file():
        raise InputError(f"no {CONFIG} there names a dataset")
    data_path = str(read_settings(folder / CONFIG).get("data_path", "dataset"))
    settings = saved.settings.replace(data_path=data_path)
    where = dataset_folder(settings.dataset, data_path)
    if not any(where.glob("*.inter")) and settings.dataset != "ml-100k":  # RecBole ships that.
        raise InputError(f"the dataset {where} is gone")
    changed = InputError(f"the dataset {where} has changed since the run")
    if read_record(folder).data_digest not in (None, data_digest(settings)):
        raise changed
    result, split = Result.load(folder), load_split(settings)
    if result.split_hash != split.digest():
        raise changed
    log.info(f"took the model's earlier events from {where}")
    return KeptEvents.of_run(settings, saved, split, result.best_epoch)
