"""A model that a script has built, as the stages that we train and rank with."""

from dataclasses import replace

from torch import nn

from recbole_ext.data.splits.base import TrainingData
from recbole_ext.errors import InputError
from recbole_ext.model.base import Choices
from recbole_ext.model.layers.dropout import speed_up_dropout
from recbole_ext.ranking.stages import Stages
from recbole_ext.recbole.baseline import Baseline
from recbole_ext.recbole.models import CoreModel
from recbole_ext.recbole.settings import BaselineSettings
from recbole_ext.settings.common import Settings
from recbole_ext.training.fitting import Fitter


def settings_for(model: nn.Module, settings: Settings) -> Settings:
    """A config for one of RecBole's models also serves another class, such as a variant of it."""
    cls = type(model)
    if isinstance(settings, BaselineSettings):
        if cls is settings.recbole_class:
            return settings
        return settings.replace(model=cls.__name__, recbole_class=cls, model_class=Baseline)
    if vars(cls).get("core_name") != settings.model:
        raise InputError(f"the config is for {settings.model}, but the model is a {cls.__name__}")
    return settings


def stages_around(
    model: nn.Module, settings: Settings, data: TrainingData, choices: Choices
) -> Stages:
    """Stages that hold this model's own parameters, so that training them trains it."""
    if isinstance(model, CoreModel) and not isinstance(settings, BaselineSettings):
        model.stages.model.settings = settings
        return replace(model.stages, ranker=model.stages.ranker if settings.ranker else None)
    stages = Fitter().prepare(settings, data, choices)
    speed_up_dropout(model)
    stages.model.stock = model.to(stages.model.device)
    return stages


def adopt(model: nn.Module, stages: Stages) -> None:
    """Make the model the one in these stages, which may have been trained anew on more events."""
    if isinstance(stages.model, Baseline):
        vars(model).update(vars(stages.model.stock))
    elif isinstance(model, CoreModel):
        model.adopt(stages)
