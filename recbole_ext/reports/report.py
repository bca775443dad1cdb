"""The `inspect` command. It reads only the run's folder."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from recbole_ext.errors import InputError
from recbole_ext.model.protocols import HasSemanticIds, PredictsChains, SplitsTrend
from recbole_ext.model.registry import MODELS
from recbole_ext.reports.codes import CodeTable
from recbole_ext.runs import exports
from recbole_ext.runs.output_folder import OutputFolder, read_record
from recbole_ext.runs.record import CONFIG, REPORT
from recbole_ext.runs.record import FILE as RECORD
from recbole_ext.runs.result import FILE as RESULT
from recbole_ext.runs.result import Result
from recbole_ext.runs.saved_model import FILE as MODEL
from recbole_ext.runs.saved_model import SavedModel
from recbole_ext.runs.unrecorded import is_report
from recbole_ext.serving.recommender import Recommender
from recbole_ext.serving.requests import Requested, number_request
from recbole_ext.system.files import refuse_input_as_output, write_text

_USERS, _SAMPLE = 5, 512
_INPUTS = (
    *(RECORD, RESULT, MODEL, CONFIG),
    *(exports.HISTORIES, exports.TARGETS, exports.SEMANTIC_IDS),
)


def write_report(folder: Path, output: Path | None = None, category: str | None = None) -> Path:
    if read_record(folder).outgoing is not None:
        with OutputFolder.open(folder):  # This finishes replacing the earlier run.
            pass
    if (folder / MODEL).is_file() and not any((folder / n).exists() for n in (RESULT, CONFIG)):
        raise InputError(
            f"{folder} holds an updated or saved model, and no run with a test to report on; "
            "inspect the folder of its run, or score it with `evaluate`"
        )
    result, output = Result.load(folder), _check_output(folder, output)
    metadata: dict[str, Any] = {"result": result, "curves": _curves(result)}
    if _has_more_to_show(result.model):
        saved = SavedModel.load(folder, show_progress=False)
        model, request = saved.stages.model, number_request(folder / exports.HISTORIES, saved)
        targets = pd.read_csv(folder / exports.TARGETS, sep="\t", dtype=str, keep_default_na=False)
        metadata["targets"] = targets.groupby("user_id")["item_id"].agg(list)
        if isinstance(model, HasSemanticIds):
            metadata["codes"] = CodeTable(folder / exports.SEMANTIC_IDS, category)
        if isinstance(model, PredictsChains):
            metadata["chains"] = _chains(saved, request)
        if isinstance(model, SplitsTrend):
            metadata["masks"] = _masks(saved, model, request)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    write_text(output, templates.get_template("report.html").render(metadata))
    return output


def _has_more_to_show(name: str) -> bool:
    """Whether the model has parts that are worth loading it for. RecBole's and users' have none."""
    return name in MODELS and issubclass(MODELS[name]({}), (HasSemanticIds, SplitsTrend))


def _check_output(folder: Path, output: Path | None) -> Path:
    if output:
        names = {*read_record(folder).files, *_INPUTS} - {REPORT}
        refuse_input_as_output(output, (folder / name for name in names))
        return output
    if (folder / REPORT).exists() and not is_report(folder / REPORT):
        raise InputError(
            f"this would replace {folder / REPORT}, which recbole-ext did not write; "
            "move it, or name another file with --output"
        )
    return folder / REPORT


def _curves(result: Result) -> str | None:
    """Training loss and validation score by epoch, as a base64 PNG."""
    if not result.epochs:
        return None
    figure, image = Figure((9, 2.8), dpi=150, layout="constrained"), io.BytesIO()
    titles = {"loss": "Training loss", "valid_score": "Validation score, on a sample of users"}
    for axes, (key, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        points = {
            n: epoch[key] for n, epoch in enumerate(result.epochs, 1) if epoch[key] is not None
        }
        axes.plot(list(points), list(points.values()), marker="o", markersize=3)
        axes.set(title=title, xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(image, format="png")
    return base64.b64encode(image.getvalue()).decode()


def _items(request: Requested, row: int) -> list[str]:
    histories = request.histories
    return list(
        request.ids(histories.items[histories.starts[row] : histories.ends[row]]).to_pylist()
    )


def _chains(saved: SavedModel, request: Requested) -> list[dict[str, Any]]:
    """The first users are a random few, since users are numbered by a hash."""
    few = request[:_USERS]
    found = pd.concat(part.to_pandas() for part in Recommender(saved).chains(few, topk=3))
    return [
        {
            "user": user,
            "history": _items(few, row),
            "chains": [
                (float(np.exp(chain["score"].iloc[0])), list(chain["item_id"]))
                for _, chain in found[found["user_id"] == user].groupby("rank")
            ],
        }
        for row, user in enumerate(few.names.to_pylist())
    ]


@torch.no_grad()
def _masks(saved: SavedModel, model: SplitsTrend, request: Requested) -> dict[str, Any]:
    """Each event of some users' windows, with its side of the mask and whether it is a repeat."""
    catalogue = saved.catalogue
    histories = request.histories[:_SAMPLE].within(catalogue.n_items, catalogue.n_behaviors)
    readable = np.flatnonzero(histories.lengths > 0)
    histories = histories[readable].last(saved.settings.MAX_ITEM_LIST_LENGTH)
    rows, positions = histories.events()
    on_trend = model.on_trend(histories).cpu().numpy()
    behaviors = (
        catalogue.behaviors.tokens[histories.behaviors[positions]]
        if catalogue.behaviors.ids
        else ""
    )
    events = pd.DataFrame(
        {
            "user": request.names.take(readable[rows]).to_pylist(),
            "item": catalogue.items.tokens[histories.items[positions]],
            "behavior": behaviors,
            "side": np.where(
                on_trend[rows, positions - histories.ends[rows]], "trend", "diversity"
            ),
        }
    )
    events["repeat"] = events.duplicated(["user", "item"])
    users = [
        (user, own.to_dict("records"), own["repeat"].mean())
        for user, own in list(events.groupby("user", sort=False))[:_USERS]
    ]
    sides = events.groupby("side")["repeat"].agg(["size", "mean"]).iloc[::-1]
    return {
        "users": users,
        "sample": len(histories),
        "sides": [(s, n / len(events), r) for s, n, r in sides.itertuples()],
    }
