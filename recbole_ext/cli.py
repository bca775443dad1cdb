"""The command line. Each command imports what it needs when it runs, so `--help` is instant."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

from recbole_ext.errors import InputError, did_you_mean
from recbole_ext.system import logs
from recbole_ext.system.process_tuning import tune_process

_SETTINGS_HELP = "Any setting can follow as --key=value; docs/runs.md says where they are listed."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    try:
        name = "train" if arguments[0].startswith("-") else arguments.pop(0)
        if name not in _COMMANDS:
            raise InputError(f"there is no command {name}{did_you_mean(name, _COMMANDS)}")
        command = _COMMANDS[name]
        tune_process()
        program = os.path.basename(sys.argv[0]) + ("" if name == "train" else f" {name}")
        command(_Parser(program, description=command.__doc__, allow_abbrev=False), arguments)
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    return 0


def _with_settings(
    parser: _Parser, arguments: list[str]
) -> tuple[argparse.Namespace, list[str], dict[str, str]]:
    """The declared options, the YAML files, and every other `--key=value` as text."""
    parser.add_argument("--config_files", default="", help='YAML files, as "a.yaml b.yaml"')
    parser.epilog = f"{_SETTINGS_HELP} {parser.epilog or ''}"
    options, rest = parser.parse_known_args(arguments)
    settings: dict[str, str] = {}
    while rest:
        key, equals, value = rest.pop(0).partition("=")
        if not key.startswith("--") or (not equals and (not rest or rest[0].startswith("--"))):
            parser.error(f"expected --key=value, not {key}{equals}{value}")
        value = value if equals else rest.pop(0)
        if settings.setdefault(key[2:], value) != value:
            parser.error(f"{key} is given twice")
    files = options.config_files
    return options, [files] if os.path.isfile(files) else shlex.split(files), settings


def _add_switch(parser: _Parser, name: str, text: str) -> None:
    """Both `--name` and, as for settings, `--name=true`."""
    parser.add_argument(
        f"--{name}", nargs="?", const="true", default="false", metavar="true", help=text
    )


def _add_model_and_dataset(parser: _Parser) -> None:
    parser.add_argument(
        "-m", "--model", help="GCB, TDBSR, a rule, one of RecBole's, or my_file.py:MyModel"
    )
    parser.add_argument("-d", "--dataset", help="a folder under data_path, or one to download")


def _train(parser: _Parser, arguments: list[str]) -> None:
    """Train and evaluate a sequential recommender."""
    parser.epilog = f"Other commands, each with its own --help: {', '.join(list(_COMMANDS)[1:])}."
    _add_model_and_dataset(parser)
    options, files, settings = _with_settings(parser, arguments)
    from recbole_ext.runs.pipeline import run
    from recbole_ext.system.processes import is_leader

    result = run(options.model, options.dataset, files, settings)
    if is_leader():
        print(result)


def _benchmark(parser: _Parser, arguments: list[str]) -> None:
    """Compare models on the same splits. Run it again to go on where it stopped."""
    parser.add_argument("--suite", help="a YAML file of these options, or a shipped suite's name")
    parser.add_argument("--models", help="as GCB,GCB:paper,SASRec; a preset follows a colon")
    for name, example in (("dataset", "jd,ml-100k"), ("target_len", "1,2,3"), ("seeds", "1,2,3")):
        parser.add_argument(f"--{name}", help=f"one or more, as {example}")
    options, files, settings = _with_settings(parser, arguments)
    from recbole_ext.reports.benchmark import benchmark

    axes = {key: getattr(options, key) for key in ("models", "dataset", "target_len", "seeds")}
    found = benchmark(options.suite, files, settings | {k: v for k, v in axes.items() if v})
    print(found)
    if found.failures:
        raise SystemExit(1)


def _tune(parser: _Parser, arguments: list[str]) -> None:
    """Search for settings on validation data, and write the best as YAML. A study resumes."""
    _add_model_and_dataset(parser)
    parser.add_argument("--trials", type=int, default=20, help="earlier ones count (default: 20)")
    parser.add_argument("--space", help="a YAML search space, in place of the model's own")
    options, files, settings = _with_settings(parser, arguments)
    from recbole_ext.reports.tuning import tune

    print(tune(options.model, options.dataset, options.trials, options.space, files, settings))


def _recommend(parser: _Parser, arguments: list[str]) -> None:
    """Recommend items for each history in a file of events, as tab-separated rows."""
    parser.add_argument("--model_dir", required=True, help="a run's folder")
    parser.add_argument("--model", help="for a class of your own, as my_file.py:MyModel")
    parser.add_argument(
        "--histories", required=True, type=Path, help="events, in any form that convert reads"
    )
    parser.add_argument("--at", metavar="TIME", help="when the lists will be shown")
    parser.add_argument("--topk", type=int, default=10, help="the lists' length (default: 10)")
    parser.add_argument("--output", type=Path, help="a file, in place of standard output")
    parser.add_argument(
        "--exclude_seen", help="true or false; by default, the better on validation"
    )
    parser.add_argument(
        "--allowed", type=Path, help="a file of the only item ids to use, one a line"
    )
    parser.add_argument("--blocked", type=Path, help="a file of item ids to leave out, one a line")
    _add_switch(parser, "trajectories", "GCB's best whole chains, in place of a list for each step")
    _add_switch(parser, "no_repeat", "no item twice in a chain")
    parser.add_argument("--field_separator", help="of the histories, if it is an unusual one")
    parser.add_argument("--encoding", help="of the files (default: as in convert, or UTF-8)")
    parser.add_argument("--use_gpu", default="true", help="true or false")
    options = parser.parse_args(arguments)
    from recbole_ext.serving.recommend_files import recommend_files

    with logs.to_stderr():
        recommend_files(**vars(options))


def _add_saved_model(parser: _Parser) -> None:
    parser.add_argument("--model_dir", required=True, type=Path, help="a run's or update's folder")
    parser.add_argument("--model", help="for a class of your own, as my_file.py:MyModel")
    parser.add_argument("--use_gpu", type=_truth, default=True, help="true or false")


def _add_later_events(parser: _Parser) -> None:
    text = "one or more files, with the columns that convert was given"
    parser.add_argument("--events", required=True, nargs="+", action="extend", type=Path, help=text)


def _truth(text: str) -> bool:
    from recbole_ext.settings.types import convert

    return bool(convert("the value", text, bool))


def _evaluate(parser: _Parser, arguments: list[str]) -> None:
    """Score a saved model on events that came after it, beside the rules."""
    _add_saved_model(parser)
    _add_later_events(parser)
    options = parser.parse_args(arguments)
    from recbole_ext.serving.jobs import evaluate

    print(evaluate(**vars(options)))


def _update(parser: _Parser, arguments: list[str]) -> None:
    """Teach a saved model later events and items, and write it to a new folder."""
    _add_saved_model(parser)
    _add_later_events(parser)
    parser.add_argument("--items", type=Path, help="the item table, whole or only what is new")
    parser.add_argument("--output_dir", required=True, type=Path, help="the new folder")
    _add_switch(parser, "overwrite", "replace a model that is in output_dir")
    options = parser.parse_args(arguments)
    from recbole_ext.serving.jobs import update

    options.overwrite = _truth(options.overwrite)
    print(update(**vars(options)))


def _serve(parser: _Parser, arguments: list[str]) -> None:
    """Serve recommendations over HTTP, and follow changes of the folder or of a link to it."""
    parser.epilog = "It has no authentication: keep it behind your site's own server."
    _add_saved_model(parser)
    parser.add_argument("--host", default="127.0.0.1", help="(default: 127.0.0.1)")
    parser.add_argument("--port", type=int, default=8000, help="0 for any free one (default: 8000)")
    options = parser.parse_args(arguments)
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError("serve needs FastAPI and uvicorn: pip install 'recbole-ext[serve]'")
    from recbole_ext.serving.http.app import serve

    with logs.to_stderr():
        serve(**vars(options))


def _convert(parser: _Parser, arguments: list[str]) -> None:
    """Make atomic files from events in CSV, TSV, JSON lines, Parquet or Excel files."""
    parser.epilog = "UserBehavior.csv, yoochoose's files and MovieLens's ratings.dat need no flags."
    parser.add_argument("events", nargs="+", type=Path, help="one or more files of events")
    parser.add_argument("--name", required=True, help="the dataset's name")
    roles = {
        "user": "user_id",
        "item": "item_id",
        "time": "timestamp; null takes file order",
        "behavior": "behavior, if any",
        "rating": "none",
    }
    for role, default in roles.items():
        parser.add_argument(f"--{role}", metavar="COLUMN", help=f"(default: {default})")
    _add_switch(parser, "no_header", "the first row is data; name columns by position, from 1")
    parser.add_argument("--target_behavior", help="to predict (default: the word for a purchase)")
    parser.add_argument("--missing", help="values that mean none, as NA,guest")
    parser.add_argument("--real_ids", help="ids that only look missing, as NA")
    parser.add_argument("--time_format", help="a strptime layout, for dates that are ambiguous")
    parser.add_argument("--items", type=Path, help="a table of the items' text")
    parser.add_argument("--item_key", metavar="COLUMN", help="its ids (default: as --item)")
    parser.add_argument(
        "--item_columns", default="", help="its text, as title,brand (default: all)"
    )
    parser.add_argument("--separator", help="if not a comma, tab, semicolon, bar or ::")
    parser.add_argument("--encoding", default="utf-8")
    parser.add_argument("--data_path", type=Path, default=Path("dataset"), help="where to write")
    _add_switch(parser, "overwrite", "replace the dataset")
    given = {k: v for k, v in vars(parser.parse_args(arguments)).items() if v is not None}
    from recbole_ext.data.sources.convert import make_dataset

    print(make_dataset(**given))


def _inspect(parser: _Parser, arguments: list[str]) -> None:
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
    "benchmark": _benchmark,
    "tune": _tune,
    "recommend": _recommend,
    "evaluate": _evaluate,
    "update": _update,
    "serve": _serve,
    "convert": _convert,
    "inspect": _inspect,
}
