"""From a model, a dataset and the user's values to one run's settings."""

from collections.abc import Collection, Mapping
from typing import Any

from recbole_ext.errors import InputError, did_you_mean
from recbole_ext.model.base import MultiStepRecommender
from recbole_ext.model.registry import MODELS
from recbole_ext.recbole import differences, keys, translation
from recbole_ext.recbole.settings import OPTION_TYPES, BaselineSettings, is_users_own
from recbole_ext.settings.common import Settings
from recbole_ext.settings.layers import dataset_layer, preset_layer
from recbole_ext.settings.remarks import Remarks
from recbole_ext.settings.types import convert, like_default


def resolve_settings(
    model: str | type,
    dataset: str,
    given: Mapping[str, Any],
    complete: bool = False,
    from_files: Collection[str] = (),
) -> Settings:
    """Later layers win: the model's defaults, the dataset's YAML, the preset, and `given`.

    Stored settings are `complete`, so that no YAML which has changed since can alter them. A key
    that this model lacks is an error, unless it is RecBole's or `from_files` and no near miss.
    """
    if isinstance(model, type):
        model = vars(model).get("core_name", model)
    name = getattr(model, "__name__", str(model))
    given = {**given, "model": name, "dataset": dataset}
    typed = frozenset(() if complete else given.keys() - set(from_files))
    layer = {} if complete else dataset_layer(str(dataset), given.get("data_path", "dataset"))
    preset = None if complete else given.get("preset")
    if not complete:
        given = _translated(given, layer, typed)
    is_ours = isinstance(model, type) and issubclass(model, MultiStepRecommender)
    if not is_ours and (not isinstance(model, str) or model not in MODELS):
        settings, ignored = _recbole_settings(model, layer, preset, given, typed)
    else:
        values = layer | preset_layer(preset, name, [name]) | given
        cls: Any = model if is_ours else MODELS[name](values)
        declared = cls.settings_class.names()
        ignored = _ignored(values, declared, typed)
        values = {key: value for key, value in values.items() if key in declared}
        settings = cls.settings_class.of(values | {"model_class": cls})
    notes = [] if complete else differences.notes(settings, given, from_files)
    return settings.model_copy(update={"remarks": Remarks(tuple(ignored), tuple(notes), typed)})


def vary(settings: Settings, **changes: Any) -> Settings:
    """As `settings.replace`, also for a RecBole model's own keys and a change of class."""
    model = given_class(settings) or settings.model
    varied = resolve_settings(model, settings.dataset, settings.values() | changes, complete=True)
    if unknown := changes.keys() - varied.values().keys():
        hint = did_you_mean(min(unknown), varied.values())
        raise InputError(f"{settings.model} has no setting {min(unknown)}{hint}")
    return varied


def given_class(settings: Settings) -> type | None:
    """The model's class, if it is the user's own and so cannot be found by its name."""
    cls = getattr(settings, "recbole_class", settings.model_class)
    return cls if is_users_own(cls) else None


def _translated(
    given: dict[str, Any], layer: dict[str, Any], typed: frozenset[str]
) -> dict[str, Any]:
    """Replace RecBole's keys by the settings that they imply. One that is given itself wins."""
    split, refused = translation.from_eval_args(given)
    if refused := [*refused, *keys.unsupported(given)]:
        raise InputError(f"not supported: {'; '.join(refused)}. See docs/recbole-keys.md")
    implied = translation.from_load_col(given, layer) | split
    device = {} if given.get("gpu_id") is None else translation.from_gpu_id(given["gpu_id"])
    unset = [key for key in ("RATING_FIELD", "encoding", "metrics") if given.get(key) is None]
    dropped = {*keys.TRANSLATED, *keys.NOT_SUPPORTED, *unset}
    if "eval_args" in typed:  # It then lies over the files, as any typed value does.
        dropped |= split.keys() - typed
    return implied | {key: given[key] for key in given if key not in dropped} | device


def _recbole_settings(
    model: str | type,
    layer: dict[str, Any],
    preset: str | None,
    given: dict[str, Any],
    typed: frozenset[str],
) -> tuple[Settings, list[str]]:
    """The settings of a RecBole model, and the keys that it ignores."""
    # RecBole's models and its `Config` take seconds to import, which a run of ours need not pay.
    from recbole_ext.recbole.registry import find_recbole_class, runner_of
    from recbole_ext.recbole.views import model_defaults

    cls, name = find_recbole_class(model), given["model"]
    defaults, families = model_defaults(cls), [base.__name__ for base in cls.__mro__]
    values = defaults | layer | translation.for_baseline(given)
    values |= preset_layer(preset, name, families) | given
    declared = [*BaselineSettings.names(), *defaults]
    if is_users_own(cls):  # Only once it is built is it known what such a class reads.
        declared += [key for key in values if key in keys.OF_MODELS or not keys.is_general(key)]
    ignored = _ignored(values, declared, typed)
    values, options = {key: value for key, value in values.items() if key in declared}, {}
    for key in [key for key in values if key not in BaselineSettings.names()]:
        value = values.pop(key)
        if key in OPTION_TYPES:
            options[key] = convert(key, value, OPTION_TYPES[key])
        else:
            options[key] = like_default(key, value, defaults.get(key))
    runner = runner_of(cls, options.get("loss_type"))
    settings = BaselineSettings.of(
        values | {"model_class": runner, "recbole_class": cls, "options": options}
    )
    return settings, ignored


def _ignored(values: dict[str, Any], declared: list[str], typed: frozenset[str]) -> list[str]:
    """The keys that change nothing for this model. A mistake among them is an error."""
    ignored, mistakes = [], []
    for key in [key for key in values if key not in declared]:
        if key in keys.RETIRED:
            ignored.append(f"{key} (RecBole now reads {keys.RETIRED[key]})")
        elif keys.is_general(key):
            ignored += [] if values[key] is None else [key]
        elif key in typed:
            mistakes.append(key + did_you_mean(key, declared))
        elif meant := keys.near_miss(key, declared):
            mistakes.append(f"{key}; did you mean {meant}?")
        else:
            ignored.append(key)
    if mistakes:
        raise InputError(f"{values['model']} has no setting {' Nor '.join(mistakes)}")
    return ignored
