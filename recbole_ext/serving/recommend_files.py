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
from recbole_ext.serving.recommender import Recommender
from recbole_ext.settings.types import Encoding, convert
from recbole_ext.system.files import refuse_input_as_output, replacing

log = logging.getLogger(__name__)


def recommend_files(
    model_dir: Path,
    histories: Path,
    topk: int,
    output: Path | None,
    exclude_seen: bool | None,
    allowed: Path | None,
    blocked: Path | None,
    at: str | None,
    field_separator: str | None,
    encoding: str | None,
    use_gpu: bool,
    trajectories: bool,
    no_repeat: bool,
    model: str | None,
) -> None:
    encoding = convert("encoding", encoding, Encoding | None)
    if no_repeat and not trajectories:
        raise InputError("--no_repeat goes with --trajectories")
    if output:
        run_files = _run_files(saved_model.model_folder(model_dir))
        refuse_input_as_output(output, [histories, allowed, blocked, *run_files])
    allowed_ids, blocked_ids = [
        _read_ids(path, encoding or "utf-8") if path else None for path in (allowed, blocked)
    ]
    recommender = Recommender.load(model_dir, model, use_gpu)
    file = open_log(histories, recommender.saved.settings, field_separator, encoding)
    if exclude_seen is None:
        verb = "leaving out" if recommender.excludes_seen else "also listing"
        log.info(f"{verb} items already bought, which did better on validation (--exclude_seen)")
    arguments = recommender.read(file, at), topk, exclude_seen, allowed_ids, blocked_ids
    if trajectories:
        parts = recommender.chains(*arguments, no_repeat)
    else:
        parts = recommender.lists(*arguments)
    if output is None:
        _write(parts, sys.stdout.buffer)
        return
    with replacing(output) as scratch, scratch.open("wb") as sink:
        _write(parts, sink)
    log.info(f"wrote {output}")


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
