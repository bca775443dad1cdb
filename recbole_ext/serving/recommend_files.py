"""The `recommend` command: from a file of histories to a file of lists, a part at a time."""

import logging
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import pyarrow as pa

from recbole_ext.data.atomic import write_rows
from recbole_ext.data.delimited import DelimitedFile
from recbole_ext.data.later_files import open_log
from recbole_ext.errors import InputError
from recbole_ext.runs import kept_events, record, saved_model, unrecorded
from recbole_ext.runs.output_folder import read_record
from recbole_ext.runs.saved_model import SavedModel
from recbole_ext.serving.recommender import Recommender
from recbole_ext.settings.types import Encoding, convert
from recbole_ext.system.files import replacing

log = logging.getLogger(__name__)


def recommend_files(
    model_dir: str,
    histories: Path,
    topk: int,
    output: Path | None,
    exclude_seen: str | None,
    allowed: Path | None,
    blocked: Path | None,
    at: str | None,
    field_separator: str | None,
    encoding: str | None,
    use_gpu: str,
    trajectories: str,
    no_repeat: str,
    model: str | None = None,
) -> None:
    encoding = convert("encoding", encoding, Encoding | None)
    exclude = convert("exclude_seen", exclude_seen, bool | None)
    chains = convert("trajectories", trajectories, bool)
    distinct = convert("no_repeat", no_repeat, bool)
    if distinct and not chains:
        raise InputError("--no_repeat goes with --trajectories")
    folder = Path(model_dir).expanduser()
    if output:
        _refuse_replacing(output, [histories, allowed, blocked, *_run_files(folder)])
    allowed_ids, blocked_ids = [
        _read_ids(path, encoding or "utf-8") if path else None for path in (allowed, blocked)
    ]
    saved = SavedModel.load(folder, model, use_gpu=convert("use_gpu", use_gpu, bool))
    file = open_log(histories, saved.settings, field_separator, encoding)
    recommender = Recommender(saved)
    if exclude is None:
        kept = "left out" if recommender.excludes_seen else "allowed"
        log.info(f"seen items are {kept}, as validation favored; --exclude_seen changes that")
    request = recommender.read(file, at)
    if chains:
        parts = recommender.chains(request, topk, exclude, allowed_ids, blocked_ids, distinct)
    else:
        parts = recommender.lists(request, topk, exclude, allowed_ids, blocked_ids)
    if output is None:
        _write(parts, sys.stdout.buffer)
        return
    with replacing(output) as scratch, scratch.open("wb") as sink:
        _write(parts, sink)
    log.info(f"wrote {output}")


def _refuse_replacing(output: Path, inputs: list[Path | None]) -> None:
    """By any name: a link to an input is that input, and so is a file of a Parquet folder."""
    if not output.is_file():
        return
    for path in filter(None, inputs):
        if path.exists() and (output.samefile(path) or path.resolve() in output.resolve().parents):
            raise InputError(
                f"--output would replace {output}, which is an input or part of the run"
            )


def _run_files(folder: Path) -> list[Path]:
    names = [saved_model.FILE, kept_events.FILE, record.FILE, *read_record(folder).files]
    if unrecorded.is_report(folder / record.REPORT):
        names.append(record.REPORT)
    return [folder / name for name in names]


def _read_ids(path: Path, encoding: str) -> list[str]:
    batches = DelimitedFile(path, "\t", encoding, names=("item_id",)).batches([0])
    return [item for (column,) in batches for item in column.to_pylist() if item]


def _write(parts: Iterable[pa.Table], sink: IO[bytes]) -> None:
    for number, part in enumerate(parts):
        if number == 0:
            write_rows(sink, [[name] for name in part.column_names])
        write_rows(sink, part.columns)
