"""The types of settings, each of which also reads its values from text."""

import codecs
import os
import re
from typing import Annotated, Any, Literal
from unicodedata import normalize

import numpy as np
import yaml
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    with_config,
)
from typing_extensions import TypedDict

from recbole_ext import limits
from recbole_ext.errors import InputError
from recbole_ext.settings.intervals import within
from recbole_ext.settings.yaml_files import TextLoader, TypedLoader

RECBOLE_METRICS = (
    *("recall", "hit", "ndcg", "mrr", "precision", "map"),
    *("itemcoverage", "averagepopularity", "giniindex", "shannonentropy", "tailpercentage"),
)


def oriented(metric: str, value: float) -> float:
    """With its sign turned where, as RecBole has it, less is better."""
    return -value if metric.partition("@")[0] in ("averagepopularity", "giniindex") else value


def check_heads(width: int, n_heads: int, name: str = "hidden_size") -> None:
    if width % n_heads:
        raise InputError(f"{name} is {width}, and must be a multiple of n_heads, {n_heads}")


def split_list(value: Any) -> Any:
    """Read `1,2,3`, `[1, 2, 3]` or a lone value as a list."""
    if isinstance(value, str) and value != "*":  # To YAML, a lone star is a broken alias.
        return _parse_yaml(value if value.startswith("[") else f"[{value}]")
    return list(value) if isinstance(value, list | tuple) else [value]


def parse_mapping(value: Any) -> Any:
    """Read `{a: 1}` as a mapping."""
    return _parse_yaml(value) if isinstance(value, str) else value


def _parse_yaml(text: str) -> Any:
    try:
        return yaml.load(text, TextLoader)
    except yaml.YAMLError:
        raise InputError("expected a list or mapping in YAML's notation") from None


def _interval(value: Any) -> str:
    # Unquoted, the closed interval [5,10] reaches us as a YAML list.
    text = f"[{','.join(map(str, value))}]" if isinstance(value, list) else str(value)
    within(np.empty(0), text)
    return text


def _metric(name: str) -> str:
    name = re.sub(r"^ndcg@", "mndcg@", re.sub(r"^(hit|recall|hr)@", "mhr@", name.lower()))
    if not re.fullmatch(rf"([ms](hr|ndcg)|{'|'.join(RECBOLE_METRICS)})@[1-9]\d*", name):
        raise ValueError(
            "expected mhr, mndcg, shr, sndcg or one of RecBole's ranking metrics, and a cut-off, "
            "as in mrr@10"
        )
    return name


def _recbole_metric(name: str) -> str:
    if name.lower() not in RECBOLE_METRICS:
        raise ValueError(f"expected some of {', '.join(RECBOLE_METRICS)}")
    return name.lower()


def _mode(text: str) -> str:
    match = re.fullmatch(r"full|(?:uni|pop)([1-9]\d*)", text)
    if not match or int(match[1] or 0) > limits.TOPK:
        raise ValueError(f"expected full, or uniN or popN with N up to {limits.TOPK}")
    return text


def _separator(text: str) -> str:
    text = text.replace("\\t", "\t")
    if len(text.encode()) != 1 or text in '"\r\n':
        raise ValueError("expected one ASCII character")
    return text


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError("no such encoding") from None


def _path(value: Any) -> Any:
    return os.path.expanduser(value) if isinstance(value, str | os.PathLike) else value


def _log_level(value: Any) -> Any:
    """RecBole also has `critical`, at which nothing is logged here."""
    return "error" if _lower(value) == "critical" else _lower(value)


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


Count = Annotated[int, Field(ge=1)]
Whole = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
Name = Annotated[str, Field(min_length=1)]
Behavior = Annotated[Name, AfterValidator(lambda name: normalize("NFC", name))]
FilePath = Annotated[Name, BeforeValidator(_path)]
Interval = Annotated[str, BeforeValidator(_interval)]
Separator = Annotated[str, AfterValidator(_separator)]
Encoding = Annotated[str, AfterValidator(_encoding)]


@with_config(ConfigDict(extra="forbid"))
class Clipping(TypedDict, total=False):
    max_norm: Positive
    norm_type: Positive


Metric = Annotated[str, AfterValidator(_metric)]
MetricNames = Annotated[
    list[Annotated[str, AfterValidator(_recbole_metric)]], BeforeValidator(split_list)
]
Mode = Annotated[str, AfterValidator(_mode)]
Ratios = Annotated[list[Weight], BeforeValidator(split_list), Field(min_length=3, max_length=3)]
LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(_log_level)]
Learner = Annotated[
    Literal["adam", "adamw", "muon", "sgd", "adagrad", "rmsprop"], BeforeValidator(_lower)
]
GradientClipping = Annotated[Clipping, BeforeValidator(parse_mapping)]
Names = Annotated[list[Name], BeforeValidator(split_list)]
ColumnLists = Annotated[dict[str, Names], BeforeValidator(parse_mapping)]
ColumnWidths = Annotated[dict[str, Count], BeforeValidator(parse_mapping)]
ColumnNames = Annotated[dict[str, Name], BeforeValidator(parse_mapping)]
BehaviorIntervals = Annotated[dict[Behavior, Interval], BeforeValidator(parse_mapping)]
ValueRules = Annotated[dict[str, str | list[str]], BeforeValidator(parse_mapping)]
HistoryEvents = Literal["auto", "all", "target"]
LossType = Annotated[Name, AfterValidator(str.upper)]
Window = Annotated[int, Field(ge=1, le=limits.WINDOW)]
BeamWidth = Annotated[int, Field(ge=1, le=limits.BEAMS)]
Cutoffs = Annotated[
    list[Annotated[int, Field(ge=1, le=limits.TOPK)]],
    BeforeValidator(split_list),
    AfterValidator(lambda cutoffs: sorted(set(cutoffs))),
    Field(min_length=1),
]

STRICTNESS = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


def convert(name: str, value: Any, kind: Any) -> Any:
    """`value` as `kind`, or an error that names it."""
    try:
        return TypeAdapter(kind, config=STRICTNESS).validate_python(bool_as_text(value))
    except ValidationError as error:
        raise invalid(name, value, error) from None


def like_default(name: str, value: Any, default: Any) -> Any:
    """A setting that has no declared type, such as a RecBole model's, takes its default's."""
    try:
        value = _guess_types(split_list(value) if isinstance(default, list) else value)
    except (yaml.YAMLError, InputError):
        raise InputError(f"{name} cannot be {value!r}") from None
    if type(default) is int and isinstance(value, float):
        return value  # RecBole writes some fractional settings with a whole default.
    return convert(name, value, type(default)) if isinstance(default, int | float | str) else value


def bool_as_text(value: Any) -> Any:
    """As text, True suits a switch and nothing else; as itself, it would pass for 1."""
    return str(value) if isinstance(value, bool) else value


def invalid(name: str, value: Any, error: ValidationError) -> InputError:
    reason = error.errors()[0]["msg"].removeprefix("Value error, ")
    return InputError(f"{name} cannot be {bool_as_text(value)!r}: {reason[0].lower()}{reason[1:]}")


def _guess_types(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _guess_types(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_guess_types(inner) for inner in value]
    return yaml.load(value, TypedLoader) if isinstance(value, str) and value else value
