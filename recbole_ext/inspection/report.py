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

from recbole_ext import run_folder
from recbole_ext.data.histories import Histories
from recbole_ext.data.requests import Requested, read_request
from recbole_ext.files import write_text
from recbole_ext.inspection.codes import CodeTable
from recbole_ext.model.gcb.model import GCB
from recbole_ext.model.tdbsr.model import TDBSR
from recbole_ext.recommender import Recommender
from recbole_ext.result import Result
from recbole_ext.saved_model import SavedModel

_USERS, _SAMPLE = 5, 512


def write_report(folder: Path, output: Path | None = None, category: str | None = None) -> Path:
    result = Result.load(folder)
    facts: dict[str, Any] = {"result": result, "curves": _curves(result)}
    if result.model in ("GCB", "TDBSR"):
        saved = SavedModel.load(folder, show_progress=False)
        request = read_request(folder / run_folder.HISTORIES, saved.catalogue, False)
        targets = pd.read_csv(
            folder / run_folder.TARGETS, sep="\t", dtype=str, keep_default_na=False
        )
        facts["targets"] = targets.groupby("user_id")["item_id"].agg(list)
        if isinstance(saved.model, GCB):
            facts["codes"] = CodeTable(folder / run_folder.SEMANTIC_IDS, category)
            facts["chains"] = _chains(saved, request)
        elif isinstance(saved.model, TDBSR):
            facts["masks"] = _masks(saved, saved.model, request)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    output = output or folder / "report.html"
    write_text(output, templates.get_template("report.html").render(facts))
    return output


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


def _items(saved: SavedModel, histories: Histories, row: int) -> list[str]:
    return list(
        saved.catalogue.items.tokens[histories.items[histories.starts[row] : histories.ends[row]]]
    )


def _chains(saved: SavedModel, request: Requested) -> list[dict[str, Any]]:
    """The first users are a random few, since users are numbered by a hash."""
    few = Requested(request.names[:_USERS], request.histories[:_USERS], 0)
    found = pd.concat(part.to_pandas() for part in Recommender(saved).chains(few, topk=3))
    return [
        {
            "user": user,
            "history": _items(saved, few.histories, row),
            "chains": [
                (float(np.exp(chain["score"].iloc[0])), list(chain["item_id"]))
                for _, chain in found[found["user_id"] == user].groupby("rank")
            ],
        }
        for row, user in enumerate(few.names.to_pylist())
    ]


@torch.no_grad()
def _masks(saved: SavedModel, model: TDBSR, request: Requested) -> dict[str, Any]:
    """Each event of some users' windows, with its side of the mask and whether it is a repeat."""
    histories, catalogue = request.histories[:_SAMPLE].last(model.max_seq_length), saved.catalogue
    rows, positions = histories.events()
    on_trend = model.on_trend(model.interaction(histories)).cpu().numpy()
    behaviors = (
        catalogue.behaviors.tokens[histories.behaviors[positions]]
        if catalogue.behaviors.ids
        else ""
    )
    events = pd.DataFrame(
        {
            "user": request.names.take(rows).to_pylist(),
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
