"""The commands that put a saved model to use."""

from importlib.util import find_spec
from pathlib import Path

from recbole_ext.cli.options import Parser, add_switch
from recbole_ext.errors import InputError
from recbole_ext.system import logs


def recommend_command(parser: Parser, arguments: list[str]) -> None:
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
    add_switch(parser, "trajectories", "GCB's best whole chains, in place of a list for each step")
    add_switch(parser, "no_repeat", "no item twice in a chain")
    parser.add_argument("--field_separator", help="of the histories, if it is an unusual one")
    parser.add_argument("--encoding", help="of the files (default: as in convert, or UTF-8)")
    parser.add_argument("--use_gpu", default="true", help="true or false")
    options = parser.parse_args(arguments)
    from recbole_ext.serving.recommend_files import recommend_files

    with logs.to_stderr():
        recommend_files(**vars(options))


def _add_saved_model(parser: Parser) -> None:
    parser.add_argument("--model_dir", required=True, type=Path, help="a run's or update's folder")
    parser.add_argument("--model", help="for a class of your own, as my_file.py:MyModel")
    parser.add_argument("--use_gpu", type=_truth, default=True, help="true or false")


def _add_later_events(parser: Parser) -> None:
    text = "one or more files, with the columns that convert was given"
    parser.add_argument("--events", required=True, nargs="+", action="extend", type=Path, help=text)


def _truth(text: str) -> bool:
    from recbole_ext.settings.types import convert

    return bool(convert("the value", text, bool))


def evaluate_command(parser: Parser, arguments: list[str]) -> None:
    """Score a saved model on events that came after it, beside the rules."""
    _add_saved_model(parser)
    _add_later_events(parser)
    options = parser.parse_args(arguments)
    from recbole_ext.serving.jobs import evaluate

    print(evaluate(**vars(options)))


def update_command(parser: Parser, arguments: list[str]) -> None:
    """Teach a saved model later events and items, and write it to a new folder."""
    _add_saved_model(parser)
    _add_later_events(parser)
    parser.add_argument("--items", type=Path, help="the item table, whole or only what is new")
    parser.add_argument("--output_dir", required=True, type=Path, help="the new folder")
    add_switch(parser, "overwrite", "replace a model that is in output_dir")
    options = parser.parse_args(arguments)
    from recbole_ext.serving.jobs import update

    options.overwrite = _truth(options.overwrite)
    print(update(**vars(options)))


def serve_command(parser: Parser, arguments: list[str]) -> None:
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
