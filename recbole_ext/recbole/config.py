"""From a model, a dataset and the user's values to one run's settings."""

from collections.abc import Mapping
from typing import Any

from recbole_ext.errors import InputError, did_you_mean
from recbole_ext.model.base import MultiStepRecommender
from recbole_ext.model.registry import MODELS
from recbole_ext.recbole.settings import OPTION_TYPES, BaselineSettings
from recbole_ext.recbole.views import model_defaults, recbole_defaults
from recbole_ext.settings.common import Settings
from recbole_ext.settings.layers import dataset_layer, preset_layer
from recbole_ext.settings.types import convert, like_default

# RecBole keys that are fixed here, with what they are fixed to. Stating that value is harmless.
_PROTOCOL = {
    "eval_args": {
        "split": {"LS": "valid_and_test"},
        "group_by": "user",
        "order": "TO",
        "mode": {"valid": "full", "test": "full"},
    },
    "metrics": ["Hit", "Recall", "NDCG"],
    "train_neg_sample_args": None,
}


def resolve_settings(
    model: str | type, dataset: str, given: Mapping[str, Any], complete: bool = False
) -> Settings:
    """Later layers win: the model's defaults, the dataset's YAML, the preset, and `given`.

    Stored settings are `complete`, so that no YAML which has changed since can alter them.
    """
    name = getattr(model, "__name__", str(model))
    given = {**given, "model": name, "dataset": dataset}
    layer = {} if complete else dataset_layer(str(dataset), given.get("data_path", "dataset"))
    preset = None if complete else given.get("preset")
    is_ours = isinstance(model, type) and issubclass(model, MultiStepRecommender)
    if not is_ours and (not isinstance(model, str) or model not in MODELS):
        return _recbole_settings(model, layer, preset, given)
    values = layer | preset_layer(preset, name, [name]) | given
    cls: Any = model if is_ours else MODELS[name](values)
    values = _without_restated(values, cls.settings_class.names())
    return cls.settings_class.of(values | {"model_class": cls})


def vary(settings: Settings, **changes: Any) -> Settings:
    """As `settings.replace`, also for a RecBole model's own keys and a change of class."""
    model = given_class(settings) or settings.model
    return resolve_settings(model, settings.dataset, settings.values() | changes, complete=True)


def given_class(settings: Settings) -> type | None:
    """The model's class, if it is the user's own and so cannot be found by its name."""
    cls = getattr(settings, "recbole_class", settings.model_class)
    return None if cls.__module__.partition(".")[0] in ("recbole", "recbole_ext") else cls


def _recbole_settings(
    model: str | type, layer: dict[str, Any], preset: str | None, given: dict[str, Any]
) -> Settings:
    # Importing all of RecBole's models takes a second, which a run of ours need not pay.
    from recbole_ext.recbole.registry import find_recbole_class, is_users_own, runner_of

    cls, name = find_recbole_class(model), given["model"]
    defaults, families = model_defaults(cls), [base.__name__ for base in cls.__mro__]
    declared = [*BaselineSettings.names(), *defaults]
    values = defaults | layer | preset_layer(preset, name, families) | given
    values = _without_restated(values, declared)
    options = {}
    for key in [key for key in values if key not in BaselineSettings.names()]:
        if key not in defaults and not is_users_own(cls):
            raise InputError(f"{name} has no setting {key}{did_you_mean(key, declared)}")
        value = values.pop(key)
        if key in OPTION_TYPES:
            options[key] = convert(key, value, OPTION_TYPES[key])
        else:
            options[key] = like_default(key, value, defaults.get(key))
    runner = runner_of(cls, options.get("loss_type"))
    return BaselineSettings.of(
        values | {"model_class": runner, "recbole_class": cls, "options": options}
    )


def _without_restated(values: dict[str, Any], declared: list[str]) -> dict[str, Any]:
    """Drop RecBole's keys that state what is done here anyway, and refuse its others."""
    fixed = {k: v for k, v in (recbole_defaults() | _PROTOCOL).items() if k not in declared}
    for key in values.keys() & fixed.keys():
        if not _restates(like_default(key, values[key], None), fixed[key]):
            raise InputError(
                f"{key} is a RecBole setting that would have no effect here, where it is "
                f"always {fixed[key]}; remove it"
            )
    return {key: value for key, value in values.items() if key not in fixed}


def _restates(value: Any, fixed: Any) -> bool:
    """Whether `value` asks for nothing but `fixed`, or a part of it."""
    if isinstance(fixed, dict) and isinstance(value, dict):
        return all(key in fixed and _restates(inner, fixed[key]) for key, inner in value.items())
    if isinstance(fixed, dict):
        return all(value == inner for inner in fixed.values())
    if isinstance(fixed, list) and isinstance(value, list):
        return {str(v).lower() for v in value} <= {str(v).lower() for v in fixed}
    return bool(value == fixed)
