"""Our files in a folder that has no record of them, as those of format 1 have none.

A name proves nothing, so each is recognized by its contents, or by those of the run around it.
"""

import re
from pathlib import Path

from recbole_ext.runs import result, saved_model
from recbole_ext.runs.exports import HISTORIES, SEMANTIC_IDS, TARGETS
from recbole_ext.runs.record import CHECKPOINTS, CONFIG, LOG, Draft, Record, signature
from recbole_ext.system.files import PARTIAL, remove_if_empty
from recbole_ext.system.storage import is_stored

_DIGEST = f"{CHECKPOINTS}/data.txt"
_BEGINNINGS = {
    CONFIG: r"model: .+\ndataset: .+\npreset: ",
    LOG: r"\d\d:\d\d:\d\d  .+ on .+, device ",
    result.FILE: r'(?s)\{\n  "model": .*\n  "split_hash": ',
    HISTORIES: r".+:token\t.+:float\n",
    TARGETS: r"user_id\tstep\titem_id\trank_",
    SEMANTIC_IDS: r"item_id\tsemantic_id\b",
    _DIGEST: r"[0-9a-f]{16}\Z",
}
_REPORT = (
    r'(?s)\s*<!doctype html>.*(<meta name="generator" content="recbole-ext">'
    r"|\n\.cluster \{ display: grid; grid-template-columns: 2fr 1fr 1fr 1fr;)"
)


def recognize(folder: Path) -> Record:
    names = [name for name, start in _BEGINNINGS.items() if _begins(folder / name, start)]
    model = [saved_model.FILE] if _is_tensors(folder / saved_model.FILE) else []
    if result.FILE not in names and _DIGEST not in names:
        # Without a run around it, a config.yaml is a copy that the user keeps.
        return Record(_signed(folder, model))
    names += model
    if _DIGEST in names:
        paths = list(filter(_is_tensors, (folder / CHECKPOINTS).glob("*.safetensors")))
        paths += (folder / CHECKPOINTS).glob(f".*.safetensors.*{PARTIAL}")
        names += [f"{CHECKPOINTS}/{path.name}" for path in paths]
    if result.FILE in names:
        return Record(_signed(folder, names))
    return Record(drafts=[Draft(1, (folder / _DIGEST).read_text(), names)])


def adopt_checkpoints(folder: Path, draft: Draft) -> None:
    """Move an interrupted run's checkpoints to its work folder, where they are kept today."""
    for name in draft.visible:
        if name.startswith(f"{CHECKPOINTS}/") and (folder / name).exists():
            (folder / draft.work / CHECKPOINTS).mkdir(parents=True, exist_ok=True)
            (folder / name).replace(folder / draft.work / name)
            remove_if_empty([folder / CHECKPOINTS])


def is_report(path: Path) -> bool:
    """`inspect` only reads a run, so it takes no lock and adds nothing to the record."""
    return _begins(path, _REPORT)


def _begins(path: Path, pattern: str) -> bool:
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        return bool(re.match(pattern, file.read(4096)))


def _is_tensors(path: Path) -> bool:
    return path.is_file() and is_stored(path)


def _signed(folder: Path, names: list[str]) -> dict[str, str]:
    return {name: signature(folder / name) or "" for name in names}
