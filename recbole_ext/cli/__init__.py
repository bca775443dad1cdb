"""The command line. Each command imports what it needs when it runs, so `--help` is instant."""

import io
import os
import sys
from argparse import RawDescriptionHelpFormatter
from collections.abc import Sequence
from pathlib import Path

from recbole_ext.cli import saved_models
from recbole_ext.cli.options import Parser, add_switch, with_settings
from recbole_ext.errors import InputError, did_you_mean
from recbole_ext.system.process_tuning import tune_process


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        name = "train" if arguments[0].startswith("-") else arguments.pop(0)
        if name not in _COMMANDS:
            raise InputError(f"there is no command {name}{did_you_mean(name, _COMMANDS)}")
        command = _COMMANDS[name]
        tune_process()
        program = os.path.basename(sys.argv[0]) + ("" if name == "train" else f" {name}")
        parser = Parser(program, description=command.__doc__, allow_abbrev=False)
        parser.formatter_class = RawDescriptionHelpFormatter
        command(parser, arguments)
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    return 0


def _add_model_and_dataset(parser: Parser) -> None:
    parser.add_argument(
        "-m", "--model", help="GCB, TDBSR, a rule, one of RecBole's, or my_file.py:MyModel"
    )
    parser.add_argument("-d", "--dataset", help="a folder under data_path, or one to download")


def _train(parser: Parser, arguments: list[str]) -> None:
    """Train and evaluate a sequential recommender."""
    others = [f"  {name:<11}{command.__doc__}" for name, command in list(_COMMANDS.items())[1:]]
    parser.epilog = "\n".join(["other commands, each with its own --help:", *others])
    _add_model_and_dataset(parser)
    options, files, settings = with_settings(parser, arguments)
    from recbole_ext.runs.pipeline import run
    from recbole_ext.system.processes import is_leader

    result = run(options.model, options.dataset, files, settings)
    if is_leader():
        print(result)


def _benchmark(parser: Parser, arguments: list[str]) -> None:
    """Compare models on the same splits. Run it again to resume."""
    parser.add_argument("--suite", help="a YAML file of these options, or a shipped suite's name")
    parser.add_argument("--models", help="as GCB,GCB:paper,SASRec; a preset follows a colon")
    for name, example in (("dataset", "jd,ml-100k"), ("target_len", "1,2,3"), ("seeds", "1,2,3")):
        parser.add_argument(f"--{name}", help=f"one or more, as {example}")
    parser.add_argument(
        "--sweep", action="append", help="run and draw each value, as n_heads=1,2,4; may repeat"
    )
    parser.add_argument(
        "--runs", nargs="+", action="extend", metavar="[NAME=]DIR", help="compare finished runs"
    )
    parser.add_argument("--columns", help="the metrics to show, as HR@5,NDCG@5,MRR@10")
    parser.add_argument("--reference", help="the row to test against (default: best on validation)")
    parser.add_argument("--layout", help="a row for each of the models (default) or of the steps")
    parser.add_argument("--ranking", help="show only all or unseen (default: both)")
    options, files, settings = with_settings(parser, arguments)
    from recbole_ext.reports.benchmark import benchmark

    given = {k: v for k, v in vars(options).items() if v and k != "config_files"}
    suite, runs = given.pop("suite", None), given.pop("runs", None)
    found = benchmark(suite, files, settings | given, runs)
    print(found)
    if found.failures:
        raise SystemExit(1)


def _tune(parser: Parser, arguments: list[str]) -> None:
    """Search for the best settings on validation. Run it again to resume."""
    _add_model_and_dataset(parser)
    parser.add_argument("--trials", type=int, default=20, help="earlier ones count (default: 20)")
    parser.add_argument("--space", help="a YAML search space, in place of the model's own")
    options, files, settings = with_settings(parser, arguments)
    from recbole_ext.reports.tuning import tune

    print(tune(options.model, options.dataset, options.trials, options.space, files, settings))


def _convert(parser: Parser, arguments: list[str]) -> None:
    """Make a dataset from a log in CSV, TSV, JSON lines, Parquet or Excel."""
    parser.epilog = "UserBehavior.csv, yoochoose's files and MovieLens's ratings.dat need no flags."
    add = parser.add_argument
    add("events", nargs="+", type=Path, help="one or more files of events")
    add("--name", required=True, help="the dataset's name, which --dataset then takes")
    roles = {
        "user": "user ids (default: user_id)",
        "item": "item ids (default: item_id)",
        "time": "times; null takes file order (default: timestamp)",
        "behavior": "event types, such as view and buy (default: behavior, if there is one)",
        "rating": "ratings (default: none)",
    }
    for role, text in roles.items():
        add(f"--{role}", metavar="COLUMN", help=text)
    add_switch(parser, "no_header", "the first row is data; name columns by position, from 1")
    add("--target_behavior", metavar="NAME", help="the one to predict (default: a purchase)")
    add("--missing", metavar="VALUES", help="leave out rows that have these, as NA,guest")
    add("--real_ids", metavar="IDS", help="keep these ids, though they look like missing values")
    add("--time_format", metavar="FORMAT", help="of unclear dates, as %%d/%%m/%%Y; or excel")
    add("--items", type=Path, metavar="FILE", help="a table of items, with their text")
    add("--item_key", metavar="COLUMN", help="that table's item ids (default: as --item)")
    add("--item_columns", metavar="COLUMNS", help="its text to keep, as title,brand (default: all)")
    add("--separator", metavar="TEXT", help="between columns, if not , ; | :: or a tab")
    add("--encoding", help="of the files, as cp1252 (default: utf-8)")
    add("--data_path", type=Path, metavar="DIR", help="where datasets are kept (default: dataset)")
    add_switch(parser, "overwrite", "replace a dataset of this name")
    given = {k: v for k, v in vars(parser.parse_args(arguments)).items() if v is not None}
    from recbole_ext.data.sources.convert import make_dataset

    print(make_dataset(**given))


def _inspect(parser: Parser, arguments: list[str]) -> None:
    """Write one self-contained HTML report on a run."""
    parser.add_argument("--model_dir", required=True, type=Path, help="a run's folder")
    parser.add_argument("--output", type=Path, help="(default: report.html in that folder)")
    parser.add_argument(
        "--category", metavar="COLUMN", help="the item column that names categories"
    )
    options = parser.parse_args(arguments)
    from recbole_ext.reports.report import write_report

    print(write_report(options.model_dir, options.output, options.category))


_COMMANDS = {
    "train": _train,
    "convert": _convert,
    "recommend": saved_models.recommend_command,
    "serve": saved_models.serve_command,
    "evaluate": saved_models.evaluate_command,
    "update": saved_models.update_command,
    "inspect": _inspect,
    "benchmark": _benchmark,
    "tune": _tune,
}
