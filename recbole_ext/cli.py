"""The command line. Each command imports what it needs when it runs, so `--help` is instant."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from typing import NoReturn

from recbole_ext import logs
from recbole_ext.errors import InputError, did_you_mean

_SETTINGS_HELP = "Any setting can follow as --key=value; docs/settings.md lists them."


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
        program = os.path.basename(sys.argv[0]) + ("" if name == "train" else f" {name}")
        command(_Parser(program, description=command.__doc__, allow_abbrev=False), arguments)
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\ninterrupted; a run goes on with --resume=true --output_dir=...", file=sys.stderr)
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


def _train(parser: _Parser, arguments: list[str]) -> None:
    """Train and evaluate a sequential recommender."""
    parser.epilog = f"Other commands, each with its own --help: {', '.join(list(_COMMANDS)[1:])}."
    parser.add_argument(
        "-m", "--model", help="GCB, TDBSR, Popularity, Recency, or one of RecBole's"
    )
    parser.add_argument("-d", "--dataset", help="a folder under data_path, or one to download")
    options, files, settings = _with_settings(parser, arguments)
    from recbole_ext.pipeline import run

    print(run(options.model, options.dataset, files, settings))


_COMMANDS = {"train": _train}
