"""A run's `output_dir`: when it may be used, and the files beside the model and result."""

import hashlib
import json
import shutil
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from recbole_ext.errors import InputError
from recbole_ext.recbole.config import given_class, resolve_settings
from recbole_ext.runs import result, saved_model
from recbole_ext.runs.exports import HISTORIES, SEMANTIC_IDS, TARGETS
from recbole_ext.runs.migrations import upgrade_config
from recbole_ext.settings.common import Settings
from recbole_ext.settings.yaml_files import read_settings
from recbole_ext.system.files import PARTIAL, write_text

CONFIG, LOG, CHECKPOINTS = "config.yaml", "run.log", "checkpoints"
_PRODUCTS = (result.FILE, saved_model.FILE, HISTORIES, TARGETS, SEMANTIC_IDS)
# Changing these changes no figure.
INCIDENTAL = (
    *("output_dir", "checkpoint_dir", "overwrite", "resume", "data_path"),
    *("use_gpu", "gpu_id", "show_progress", "state"),
)


def essential_settings(settings: Settings) -> dict[str, Any]:
    return {key: value for key, value in settings.values().items() if key not in INCIDENTAL}


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def stored_settings(output_dir: str | Path | None) -> dict[str, Any]:
    """The settings of the run that `resume` is to go on with."""
    if not output_dir:
        raise InputError("resume needs output_dir, the folder of the run to go on with")
    path = Path(output_dir).expanduser() / CONFIG
    if not path.is_file():
        raise InputError(f"there is no run to resume in {output_dir}")
    return upgrade_config(read_settings(path))


def check_usable(settings: Settings) -> None:
    """Refuse, before any work, a folder in which this run would destroy something."""
    if not settings.output_dir or settings.overwrite or settings.resume:
        return
    folder = Path(settings.output_dir)
    if any((folder / name).exists() for name in (result.FILE, saved_model.FILE)):
        raise InputError(f"{folder} holds a finished run; choose another, or set --overwrite=true")
    if any((folder / CHECKPOINTS).glob("*.safetensors")):
        raise InputError(f"{folder} holds an unfinished run; set --resume=true or --overwrite=true")
    for name in (CONFIG, CHECKPOINTS, *_PRODUCTS):
        if (folder / name).exists() and not (folder / LOG).exists():
            raise InputError(f"this run would replace {folder / name}; choose another output_dir")


def check_same_settings(settings: Settings) -> None:
    stored = stored_settings(settings.output_dir)
    model = given_class(settings) or stored["model"]
    before = essential_settings(resolve_settings(model, stored["dataset"], stored))
    for key, value in essential_settings(settings).items():
        if value != before.get(key):
            raise InputError(
                f"cannot resume with {key}={value}: the run in {settings.output_dir} "
                f"has {key}={before.get(key)}"
            )


def begin(settings: Settings, data_digest: str) -> Path:
    """Make the folder, or for a resumed run see that the data is still the same."""
    folder = Path(settings.output_dir or _new_folder(settings))
    record = folder / CHECKPOINTS / "data.txt"
    if settings.resume and record.is_file() and record.read_text() != data_digest:
        raise InputError(f"cannot resume: the data has changed since the run in {folder} began")
    for path in (*folder.glob(f".*{PARTIAL}"), *record.parent.glob(f".*{PARTIAL}")):
        path.unlink()
    if not settings.resume:
        for path in (*(folder / name for name in _PRODUCTS), *record.parent.glob("*.safetensors")):
            path.unlink(missing_ok=True)
        write_text(folder / LOG, "")
        values = essential_settings(settings) | {
            "data_path": str(Path(settings.data_path).absolute())
        }
        write_text(folder / CONFIG, yaml.safe_dump(values, sort_keys=False, allow_unicode=True))
    write_text(record, data_digest)
    return folder


def finish(folder: Path) -> None:
    shutil.rmtree(folder / CHECKPOINTS)


def _new_folder(settings: Settings) -> Path:
    stem = f"{settings.model}-{Path(settings.dataset).name}-{datetime.now():%Y%m%d-%H%M%S}"
    Path(settings.checkpoint_dir).mkdir(parents=True, exist_ok=True)
    for attempt in count(1):
        folder = Path(settings.checkpoint_dir) / (stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        return folder
    raise AssertionError
