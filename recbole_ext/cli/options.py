"""How the commands read their arguments."""

import argparse
import os
import shlex
from typing import NoReturn

from recbole_ext.errors import InputError

_SETTINGS_HELP = """Any setting can follow as --key=value, such as --output_dir=saved/first or
--train_minutes=5. docs/runs.md says where they are listed."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def with_settings(
    parser: Parser, arguments: list[str]
) -> tuple[argparse.Namespace, list[str], dict[str, str]]:
    """The declared options, the YAML files, and every other `--key=value` as text."""
    parser.add_argument("--config_files", default="", help='YAML files, as "a.yaml b.yaml"')
    parser.epilog = f"{_SETTINGS_HELP}\n\n{parser.epilog or ''}"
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


def truth(text: str) -> bool:
    """Any spelling that a setting takes."""
    from recbole_ext.settings.types import convert

    try:
        return bool(convert("the value", text, bool))
    except InputError:
        raise argparse.ArgumentTypeError(f"it is true or false, not {text!r}") from None


def add_switch(parser: Parser, name: str, text: str) -> None:
    """Both `--name` and, as for settings, `--name=true`."""
    parser.add_argument(
        f"--{name}", nargs="?", type=truth, const=True, default=False, metavar="true", help=text
    )
