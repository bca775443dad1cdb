"""A run's `output_dir`: when it may be used, and the files beside the model and result."""

import hashlib
import json
import shutil
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import yaml

from recbole_ext import result, saved_model
from recbole_ext.config.config import Config
from recbole_ext.config.yaml_files import read_settings
from recbole_ext.data.atomic import write_table
from recbole_ext.data.dataset import EventDataset
from recbole_ext.data.split import HeldOut
from recbole_ext.errors import InputError
from recbole_ext.files import PARTIAL, write_text

CONFIG, LOG, CHECKPOINTS = "config.yaml", "run.log", "checkpoints"
HISTORIES, TARGETS, SEMANTIC_IDS = "test_histories.inter", "test_targets.tsv", "semantic_ids.tsv"
_PRODUCTS = (result.FILE, saved_model.FILE, HISTORIES, TARGETS, SEMANTIC_IDS)
# Changing these changes no figure.
INCIDENTAL = (
    *("output_dir", "checkpoint_dir", "overwrite", "resume", "data_path"),
    *("use_gpu", "gpu_id", "show_progress", "state"),
)


def essential_settings(config: Config) -> dict[str, Any]:
    settings = {key: value for key, value in config.settings.items() if key not in INCIDENTAL}
    return {"model": config["model"], "dataset": config["dataset"]} | settings


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def stored_settings(output_dir: str | Path | None) -> dict[str, Any]:
    """The settings of the run that `resume` is to go on with."""
    if not output_dir:
        raise InputError("resume needs output_dir, the folder of the run to go on with")
    path = Path(output_dir).expanduser() / CONFIG
    if not path.is_file():
        raise InputError(f"there is no run to resume in {output_dir}")
    return read_settings(path)


def check_usable(config: Config) -> None:
    """Refuse, before any work, a folder in which this run would destroy something."""
    if not config["output_dir"] or config["overwrite"] or config["resume"]:
        return
    folder = Path(config["output_dir"])
    if any((folder / name).exists() for name in (result.FILE, saved_model.FILE)):
        raise InputError(f"{folder} holds a finished run; choose another, or set --overwrite=true")
    if any((folder / CHECKPOINTS).glob("*.safetensors")):
        raise InputError(f"{folder} holds an unfinished run; set --resume=true or --overwrite=true")
    for name in (CONFIG, CHECKPOINTS, *_PRODUCTS):
        if (folder / name).exists() and not (folder / LOG).exists():
            raise InputError(f"this run would replace {folder / name}; choose another output_dir")


def check_same_settings(config: Config) -> None:
    stored = stored_settings(config["output_dir"])
    before = essential_settings(Config(config.model_class, stored["dataset"], config_dict=stored))
    for key, value in essential_settings(config).items():
        if value != before.get(key):
            raise InputError(
                f"cannot resume with {key}={value}: the run in {config['output_dir']} "
                f"has {key}={before.get(key)}"
            )


def begin(config: Config, data_digest: str) -> Path:
    """Make the folder, or for a resumed run see that the data is still the same."""
    folder = Path(config["output_dir"] or _new_folder(config))
    record = folder / CHECKPOINTS / "data.txt"
    if config["resume"] and record.is_file() and record.read_text() != data_digest:
        raise InputError(f"cannot resume: the data has changed since the run in {folder} began")
    for path in (*folder.glob(f".*{PARTIAL}"), *record.parent.glob(f".*{PARTIAL}")):
        path.unlink()
    if not config["resume"]:
        for path in (*(folder / name for name in _PRODUCTS), *record.parent.glob("*.safetensors")):
            path.unlink(missing_ok=True)
        write_text(folder / LOG, "")
        settings = essential_settings(config) | {
            "data_path": str(Path(config["data_path"]).absolute())
        }
        write_text(folder / CONFIG, yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))
    write_text(record, data_digest)
    return folder


def finish(folder: Path) -> None:
    shutil.rmtree(folder / CHECKPOINTS)


def _new_folder(config: Config) -> Path:
    stem = f"{config['model']}-{Path(config['dataset']).name}-{datetime.now():%Y%m%d-%H%M%S}"
    Path(config["checkpoint_dir"]).mkdir(parents=True, exist_ok=True)
    for attempt in count(1):
        folder = Path(config["checkpoint_dir"]) / (stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        return folder
    raise AssertionError


def export_test(
    folder: Path, dataset: EventDataset, test: HeldOut, ranks: dict[str, np.ndarray]
) -> None:
    """The test histories as an atomic file, and each target with its rank under each ranking."""
    config, histories = dataset.config, test.histories
    names = dataset.users.tokens[histories.users]
    if len(np.unique(histories.users)) < len(histories):  # Pre-split files may repeat a user.
        names = np.array([f"{name}#{row}" for row, name in enumerate(names, start=1)])
    users, items = pa.array(names, pa.string()), dataset.items.text
    rows, positions = histories.events()
    columns = {
        f"{config['USER_ID_FIELD']}:token": users.take(rows),
        f"{config['ITEM_ID_FIELD']}:token": items.take(histories.items[positions]),
    }
    if len(dataset.behaviors) > 1:
        behaviors = dataset.behaviors.text.take(histories.behaviors[positions])
        columns[f"{config['BEHAVIOR_FIELD'] or 'behavior'}:token"] = behaviors
    columns[f"{config['TIME_FIELD'] or 'timestamp'}:float"] = positions - histories.starts[rows]
    write_table(folder / HISTORIES, columns)
    rows, steps = np.indices(test.targets.shape).reshape(2, -1)
    columns = {
        "user_id": users.take(rows),
        "step": steps + 1,
        "item_id": items.take(test.targets.ravel()),
    }
    write_table(
        folder / TARGETS, columns | {f"rank_{name}": r.ravel() for name, r in ranks.items()}
    )
