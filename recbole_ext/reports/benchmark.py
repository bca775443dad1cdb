"""The `benchmark` command: run what is missing, and tabulate it all."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_ext.data.sources.download import data_digest
from recbole_ext.errors import InputError
from recbole_ext.reports.figures import draw_figures
from recbole_ext.reports.formats import as_markdown, write_tables
from recbole_ext.reports.suite import Job, plan
from recbole_ext.reports.table import Finished, summarize
from recbole_ext.runs import folder as run_folder
from recbole_ext.runs.pipeline import run_settings
from recbole_ext.runs.provenance import provenance
from recbole_ext.runs.result import Result
from recbole_ext.system import logs, processes

log = logging.getLogger(__name__)


@dataclass
class Benchmark:
    output_dir: Path
    table: pd.DataFrame  # a row for each dataset, k, model and ranking
    failures: list[str]

    def __str__(self) -> str:
        return f"{as_markdown(self.table, self.failures)}\nSaved in {self.output_dir}"


def benchmark(
    suite: str | Path | None = None,
    config_file_list: Sequence[str | Path] | None = None,
    config_dict: Mapping[str, Any] | None = None,
) -> Benchmark:
    """Compare `models` on each `dataset`, `target_len` and `seed`, which may all be lists."""
    processes.refuse_several("benchmark")
    jobs = plan(suite, config_file_list, config_dict)
    first = jobs[0].settings
    folder = Path(first.output_dir or Path(first.checkpoint_dir) / "benchmark")
    finished, failures = [], []
    with logs.to_stderr(first.state):
        for number, job in enumerate(jobs, start=1):
            settings = job.settings
            where = f"{settings.dataset}, k={settings.target_len}, seed {settings.seed}"
            title = f"{job.row.name} on {where}"
            log.info(f"run {number} of {len(jobs)}: {title}")
            try:
                finished.append(Finished(job.row, settings, _run_once(job, folder)))
            except Exception as error:
                log.error(f"{title} failed: {error}", exc_info=not isinstance(error, InputError))
                failures.append(f"{title}: {error}")
    if not finished:
        raise InputError("every run failed:\n  " + "\n  ".join(failures))
    table = summarize(finished)
    write_tables(table, failures, folder)
    draw_figures(table, folder)
    return Benchmark(folder, table, failures)


def _run_once(job: Job, parent: Path) -> Result:
    """The folder's name holds a hash of all that settles the run, so that it can be reused."""
    settings = job.settings
    key = run_folder.fingerprint(
        [run_folder.essential_settings(settings), data_digest(settings), provenance(settings)]
    )
    name = f"{settings.dataset}-k{settings.target_len}-{settings.model}-seed{settings.seed}"
    folder = parent / f"{re.sub(r'[^-A-Za-z0-9]+', '_', name)}-{key[:10]}"
    resume = bool(run_folder.stored_config(folder)) and not settings.overwrite
    return run_settings(settings.replace(output_dir=folder, resume=resume))
