"""Models by name: ours first, and then RecBole's."""

import pkgutil
import warnings
from importlib import import_module

import torch
from recbole.model.abstract_recommender import SequentialRecommender

from recbole_ext.config.config import Config, is_users_own
from recbole_ext.data.dataset import Catalogue
from recbole_ext.errors import InputError, did_you_mean
from recbole_ext.model.base import MultiStepRecommender
from recbole_ext.model.baselines.packed import MendedBERT4Rec, OnePassSASRec
from recbole_ext.model.baselines.rules import Popularity, Recency
from recbole_ext.model.baselines.stock import Baseline
from recbole_ext.model.gcb.model import GCB
from recbole_ext.model.tdbsr.model import TDBSR

# Importing RecBole's SINE turns autograd's anomaly detection on for the whole process, which
# makes every model train three times slower. Leaving this block puts it back as it was.
with torch.autograd.set_detect_anomaly(False), warnings.catch_warnings():
    warnings.simplefilter("ignore", SyntaxWarning)  # Its docstrings have stray backslashes.
    from recbole.model import sequential_recommender as stock

    from recbole_ext.model.baselines.repeatnet import LeanRepeatNet

OURS = {cls.__name__: cls for cls in (GCB, TDBSR, Popularity, Recency)}
REFUSED = {
    **dict.fromkeys(("DIEN", "DIN"), "user and item features, and scores one item at a time"),
    **dict.fromkeys(("FDSA", "GRU4RecF", "S3Rec", "SASRecF"), "item features"),
    **dict.fromkeys(("GRU4RecKG", "KSR"), "a knowledge graph"),
    "FEARec": "a stored copy of every training prefix",
}
_FASTER = {
    stock.SASRec: OnePassSASRec,
    stock.BERT4Rec: MendedBERT4Rec,
    stock.RepeatNet: LeanRepeatNet,
}


def recbole_models() -> dict[str, type]:
    """RecBole's sequential models. Each is the class that is named like its module."""
    models: dict[str, type] = {}
    for entry in pkgutil.iter_modules(stock.__path__):
        members = vars(import_module(f"{stock.__name__}.{entry.name}"))
        models |= {name: cls for name, cls in members.items() if name.lower() == entry.name}
    return models


def find_model(model: str | type) -> type:
    if isinstance(model, type):
        if not issubclass(model, SequentialRecommender):
            raise InputError(f"{model.__name__} is not a RecBole SequentialRecommender")
        found = model
    else:
        known = OURS if model in OURS else recbole_models() | OURS
        if model not in known:
            raise InputError(
                f"there is no sequential model {model}{did_you_mean(str(model), known)}"
            )
        found = known[model]
    if not is_users_own(found) and found.__name__ in REFUSED:
        needs = REFUSED[found.__name__]
        raise InputError(
            f"{found.__name__} cannot run here: beside item sequences, it needs {needs}"
        )
    return found


def build_model(config: Config, dataset: Catalogue) -> MultiStepRecommender:
    """An untrained model on the CPU. A one-step RecBole class comes wrapped."""
    cls = config.model_class
    if not issubclass(cls, MultiStepRecommender):
        cls = _FASTER.get(cls, Baseline) if config["loss_type"] == "CE" else Baseline
    try:
        model: MultiStepRecommender = cls(config, dataset.with_config(config))
    except (NotImplementedError, AssertionError, ValueError) as error:
        # That is how RecBole's models refuse a setting.
        raise InputError(f"{config['model']}: {error}") from None
    return model
