"""The commands that put a saved model to use."""

from importlib.util import find_spec
from pathlib import Path

from recbole_ext.cli.options import Parser, add_switch, truth
from recbole_ext.errors import InputError
from recbole_ext.system import logs


def recommend_command(parser: Parser, arguments: list[str]) -> None:
    """Write recommendations for each user in a file of events, as TSV."""
    _add_saved_model(parser)
    add = parser.add_argument
    add("--histories", required=True, type=Path, help="events, in any form that convert reads")
    add("--output", type=Path, help="the file to write (default: standard output)")
    add("--topk", type=int, default=10, help="the length of each list (default: 10)")
    add("--at", metavar="TIME", help="when the lists will be shown, as an ISO date or Unix time")
    add(
        "--exclude_seen",
        type=truth,
        metavar="true|false",
        help="leave out items already bought (default: whichever did better on validation)",
    )
    add("--allowed", type=Path, metavar="FILE", help="the only item ids to list, one a line")
    add("--blocked", type=Path, metavar="FILE", help="item ids never to list, one a line")
    add_switch(parser, "trajectories", "GCB's best whole chains, in place of a list for each step")
    add_switch(parser, "no_repeat", "with --trajectories: no item twice in a chain")
    add("--field_separator", metavar="TEXT", help="between the histories' columns, if unusual")
    add("--encoding", help="of the input files (default: as in convert, or UTF-8)")
    options = parser.parse_args(arguments)
    from recbole_ext.serving.recommend_files import recommend_files

    with logs.to_stderr():
        recommend_files(**vars(options))


def _add_saved_model(parser: Parser) -> None:
    parser.add_argument("--model_dir", required=True, type=Path, help="a run's or update's folder")
    parser.add_argument("--model", help="for a class of your own, as my_file.py:MyModel")
    parser.add_argument(
        "--use_gpu", type=truth, default=True, metavar="false", help="(default: if there is one)"
    )


def _add_later_events(parser: Parser) -> None:
    text = "one or more files, with the columns that convert was given"
    parser.add_argument("--events", required=True, nargs="+", action="extend", type=Path, help=text)


def evaluate_command(parser: Parser, arguments: list[str]) -> None:
    """Score a saved model on events that came after it, beside simple rules."""
    parser.epilog = "If no event is a new target, it says so and exits with status 0."
    _add_saved_model(parser)
    _add_later_events(parser)
    options = parser.parse_args(arguments)
    from recbole_ext.serving.evaluating import NothingToScore
    from recbole_ext.serving.jobs import evaluate

    try:
        print(evaluate(**vars(options)))
    except NothingToScore as reason:  # A quiet day must not stop a nightly job.
        print(reason)


def update_command(parser: Parser, arguments: list[str]) -> None:
    """Train a saved model on later events and items, into a new folder."""
    _add_saved_model(parser)
    _add_later_events(parser)
    parser.add_argument("--items", type=Path, help="the item table, whole or only what is new")
    parser.add_argument("--output_dir", required=True, type=Path, help="the new folder")
    add_switch(parser, "overwrite", "replace a model that is in output_dir")
    options = parser.parse_args(arguments)
    from recbole_ext.serving.jobs import update

    print(update(**vars(options)))


def serve_command(parser: Parser, arguments: list[str]) -> None:
    """Serve recommendations over HTTP, and reload the model when it changes."""
    parser.epilog = "It has no authentication: keep it behind your site's own server."
    _add_saved_model(parser)
    parser.add_argument("--host", default="127.0.0.1", help="where to listen (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, default=8000, help="0 for any free one (default: 8000)")
    options = parser.parse_args(arguments)
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError("serve needs two more packages: pip install fastapi uvicorn")
    from recbole_ext.serving.http.app import serve

    with logs.to_stderr():
        serve(**vars(options))
