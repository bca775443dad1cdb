"""RecBole's sequential models by name, and the class of ours that runs each."""

import pkgutil
import warnings
from importlib import import_module

import torch
from recbole.model.abstract_recommender import SequentialRecommender

from recbole_ext.errors import InputError, did_you_mean
from recbole_ext.model.registry import MODELS
from recbole_ext.recbole.baseline import Baseline
from recbole_ext.recbole.packed import FastBERT4Rec, OnePassSASRec
from recbole_ext.recbole.settings import is_users_own

# Importing RecBole's SINE turns autograd's anomaly detection on for the whole process, which
# makes every model train three times slower. Leaving this block puts it back as it was.
with torch.autograd.set_detect_anomaly(torch.is_anomaly_enabled()), warnings.catch_warnings():
    warnings.simplefilter("ignore", SyntaxWarning)  # Its docstrings have stray backslashes.
    from recbole.model import sequential_recommender as stock

    from recbole_ext.recbole.repeatnet import LeanRepeatNet

REFUSED = {
    **dict.fromkeys(("DIEN", "DIN"), "labelled negative rows, and scores one item at a time"),
    "S3Rec": "a stage of pre-training, which it saves as a pickle",
    **dict.fromkeys(("GRU4RecKG", "KSR"), "a knowledge graph"),
    "FEARec": "a stored copy of every training prefix",
}
_FASTER: dict[type, type[Baseline]] = {
    stock.SASRec: OnePassSASRec,
    stock.BERT4Rec: FastBERT4Rec,
    stock.RepeatNet: LeanRepeatNet,
}


def recbole_models() -> dict[str, type]:
    """RecBole's sequential models. Each is the class that is named like its module."""
    models: dict[str, type] = {}
    for entry in pkgutil.iter_modules(stock.__path__):
        members = vars(import_module(f"{stock.__name__}.{entry.name}"))
        models |= {name: cls for name, cls in members.items() if name.lower() == entry.name}
    return models


def find_recbole_class(model: str | type) -> type:
    if not isinstance(model, type):
        known = recbole_models()
        if model not in known:
            hint = did_you_mean(str(model), [*MODELS, *known])
            raise InputError(f"there is no sequential model {model}{hint}")
        model = known[model]
    if not issubclass(model, SequentialRecommender):
        raise InputError(f"{model.__name__} is not a RecBole SequentialRecommender")
    if not is_users_own(model) and (needs := REFUSED.get(model.__name__)):
        raise InputError(f"{model.__name__} is not supported: it needs {needs}")
    return model


def runner_of(recbole_class: type, loss_type: str | None) -> type[Baseline]:
    return _FASTER.get(recbole_class, Baseline) if loss_type == "CE" else Baseline
