"""The `benchmark` command: run what is missing, and tabulate it all."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_ext.data.sources.download import data_digest
from recbole_ext.errors import InputError
from recbole_ext.reports import figures
from recbole_ext.reports.columns import default_columns
from recbole_ext.reports.finished import Finished, read_runs
from recbole_ext.reports.latex import as_latex
from recbole_ext.reports.markdown import as_markdown, breakdowns_as_markdown
from recbole_ext.reports.options import TableOptions
from recbole_ext.reports.report_folder import ReportFolder
from recbole_ext.reports.suite import Job, all_values, plan
from recbole_ext.reports.table import summarize, with_mrr
from recbole_ext.runs import folder as run_folder
from recbole_ext.runs.pipeline import run_settings
from recbole_ext.runs.provenance import provenance
from recbole_ext.runs.result import Result
from recbole_ext.settings.types import RECBOLE_METRICS, FilePath, convert
from recbole_ext.system import logs, processes

log = logging.getLogger(__name__)

_FILES = ("table.md", "table.tex", "table.csv", "breakdowns.md", *figures.FILES)


@dataclass
class Benchmark:
    output_dir: Path
    table: pd.DataFrame  # a row for each dataset, k, model and ranking
    failures: list[str]
    markdown: str

    def __str__(self) -> str:
        return f"{self.markdown}\nSaved in {self.output_dir}"


def benchmark(
    suite: str | Path | None = None,
    config_file_list: Sequence[str | Path] | None = None,
    config_dict: Mapping[str, Any] | None = None,
    runs: Sequence[str | Path] | str | Path | None = None,
) -> Benchmark:
    """Compare `models` on each `dataset`, `target_len` and `seed`, which may all be lists.

    With `runs`, the folders of finished runs, it compares those and trains nothing.
    """
    processes.refuse_several("benchmark")
    values = all_values(suite, config_file_list, config_dict)
    options, path = TableOptions.of(values), _output_dir(values)
    if runs:
        _refuse_settings(config_dict or {})
        finished = read_runs([runs] if isinstance(runs, str | Path) else runs)
        reference = options.reference_among(dict.fromkeys(run.name for run in finished))
        with ReportFolder.open(path, _FILES) as folder:
            return _report(finished, [], replace(options, reference=reference), folder)
    jobs = plan(suite, config_file_list, config_dict)
    reference = options.reference_among(dict.fromkeys(job.row.name for job in jobs))
    longest = max(job.settings.target_len for job in jobs)
    for column in options.columns:
        for job in jobs:
            column.check(job.settings.topk, job.settings.metrics, longest)
    with logs.to_stderr(jobs[0].settings.state), ReportFolder.open(path, _FILES) as folder:
        return _report(*_run_all(jobs, path), replace(options, reference=reference), folder)


def _output_dir(values: Mapping[str, Any]) -> Path:
    own, parent = (
        convert(key, values.get(key), FilePath | None) for key in ("output_dir", "checkpoint_dir")
    )
    return Path(own or Path(parent or "saved") / "benchmark")


def _refuse_settings(typed: Mapping[str, Any]) -> None:
    if unused := typed.keys() - {*TableOptions.names(), *run_folder.INCIDENTAL}:
        raise InputError(f"with runs nothing is trained, so {min(unused)} has no use")


def _report(
    runs: list[Finished], failures: list[str], options: TableOptions, folder: ReportFolder
) -> Benchmark:
    cutoffs = [column.cutoff for column in options.columns if column.metric == "mrr"]
    runs = [with_mrr(run, cutoffs) for run in runs]
    table = summarize(runs, options.reference)
    options = _with_columns(options, [run.result for run in runs])
    shown = table[table["ranking"] == options.ranking] if options.ranking else table
    texts = {
        "table.md": as_markdown(shown, options, failures),
        "table.tex": as_latex(shown, options),
        # A spreadsheet would run a name that starts like a formula.
        "table.csv": table.replace(r"^([-=+@])", r"'\1", regex=True).to_csv(
            index=False, lineterminator="\n"
        ),
        "breakdowns.md": breakdowns_as_markdown(shown),
    }
    files = {name: text.encode() for name, text in texts.items() if text}
    folder.write(files | figures.Figures(shown, runs).draw())
    return Benchmark(folder.path, table, failures, texts["table.md"])


def _with_columns(options: TableOptions, results: list[Result]) -> TableOptions:
    """A column that only some of the runs have is left empty for the others."""
    keys = [key.partition("@") for result in results for key in result.test["all"]]
    metrics = dict.fromkeys(name for name, _, _ in keys if name in RECBOLE_METRICS)
    topk = {int(cutoff) for name, _, cutoff in keys if name == "mhr"}
    for column in options.columns:
        column.check(topk, metrics, max(result.target_len for result in results))
    cutoff = int(results[0].valid_metric.partition("@")[2])
    return replace(options, columns=options.columns or tuple(default_columns(cutoff, metrics)))


def _run_all(jobs: list[Job], folder: Path) -> tuple[list[Finished], list[str]]:
    finished, failures = [], []
    for number, job in enumerate(jobs, start=1):
        row, settings = job.row, job.settings
        title = f"{row.name} on {settings.dataset}, k={settings.target_len}, seed {settings.seed}"
        log.info(f"run {number} of {len(jobs)}: {title}")
        try:
            result = _run_once(job, folder)
        except Exception as error:
            log.error(f"{title} failed: {error}", exc_info=not isinstance(error, InputError))
            failures.append(f"{title}: {error}")
        else:
            values, changed = settings.values(), frozenset(row.changes)
            finished.append(Finished(row.name, row.provenance, values, result, changed, row.point))
    if not finished:
        raise InputError("every run failed:\n  " + "\n  ".join(failures))
    return finished, failures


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
