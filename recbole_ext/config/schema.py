"""The type of each setting. Defaults, and what each setting means, are in `properties/`."""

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
from recbole_ext.config.intervals import within
from recbole_ext.config.yaml_files import TextLoader, TypedLoader
from recbole_ext.errors import InputError


def split_list(value: Any) -> Any:
    """Read `1,2,3`, `[1, 2, 3]` or a lone value as a list."""
    if isinstance(value, str):
        return yaml.load(value if value.startswith("[") else f"[{value}]", TextLoader)
    return list(value) if isinstance(value, list | tuple) else [value]


def _parse_mapping(value: Any) -> Any:
    return yaml.load(value, TextLoader) if isinstance(value, str) else value


def _interval(value: Any) -> str:
    # Unquoted, the closed interval [5,10] reaches us as a YAML list.
    text = f"[{','.join(map(str, value))}]" if isinstance(value, list) else str(value)
    within(np.empty(0), text)
    return text


def _metric(name: str) -> str:
    name = re.sub(r"^ndcg@", "mndcg@", re.sub(r"^(hit|recall|hr)@", "mhr@", name.lower()))
    if not re.fullmatch(r"[ms](hr|ndcg)@[1-9]\d*", name):
        raise ValueError("expected mhr, mndcg, shr or sndcg and a cut-off, as in mndcg@10")
    return name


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


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _list_of(kind: Any) -> Any:
    return Annotated[list[kind], BeforeValidator(split_list)]


def _mapping_to(kind: Any, key: Any = str) -> Any:
    return Annotated[dict[key, kind], BeforeValidator(_parse_mapping)]


def _count_to(limit: int) -> Any:
    return Annotated[int, Field(ge=1, le=limit)]


Count = Annotated[int, Field(ge=1)]
Whole = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
Name = Annotated[str, Field(min_length=1)]
Behavior = Annotated[Name, AfterValidator(lambda name: normalize("NFC", name))]
FilePath = Annotated[Name, BeforeValidator(lambda path: os.path.expanduser(os.fspath(path)))]
Interval = Annotated[str, BeforeValidator(_interval)]
Separator = Annotated[str, AfterValidator(_separator)]
Encoding = Annotated[str, AfterValidator(_encoding)]


@with_config(ConfigDict(extra="forbid"))
class Clipping(TypedDict, total=False):
    max_norm: Positive
    norm_type: Positive


TYPES: dict[str, Any] = {
    # The run
    "preset": Name | None,
    "output_dir": FilePath | None,
    "checkpoint_dir": FilePath,
    "overwrite": bool,
    "resume": bool,
    "refit": bool,
    "seed": Annotated[int, Field(ge=0, lt=2**32)],
    "use_gpu": bool,
    "gpu_id": Whole | None,
    "show_progress": bool,
    "state": Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(_lower)],
    # Data
    "data_path": FilePath,
    "encoding": Encoding,
    "field_separator": Separator,
    "seq_separator": Separator,
    "USER_ID_FIELD": Name,
    "ITEM_ID_FIELD": Name,
    "TIME_FIELD": Name | None,
    "RATING_FIELD": Name,
    "BEHAVIOR_FIELD": Name | None,
    "target_behavior": Behavior | None,
    "rating_behaviors": _mapping_to(Interval, Behavior) | None,
    "load_col": _mapping_to(_list_of(str)) | None,
    "unload_col": _mapping_to(_list_of(str)) | None,
    "benchmark_filename": Annotated[_list_of(Name), Field(min_length=3, max_length=3)] | None,
    "rm_dup_inter": Literal["first", "last"] | None,
    "rm_dup_behavior": bool,
    "val_interval": _mapping_to(str | list[str]) | None,
    "filter_inter_by_user_or_item": bool,
    "user_inter_num_interval": Interval | None,
    "item_inter_num_interval": Interval | None,
    "item_target_num_interval": Interval | None,
    "user_target_num_interval": Interval | None,
    "rm_held_out_items": bool,
    "target_len": _count_to(limits.STEPS),
    "MAX_ITEM_LIST_LENGTH": _count_to(limits.WINDOW),
    # Training and evaluation
    "epochs": Count,
    "train_batch_size": Count | None,
    "learner": Annotated[
        Literal["adam", "adamw", "sgd", "adagrad", "rmsprop"], BeforeValidator(_lower)
    ],
    "learning_rate": Positive,
    "weight_decay": Weight,
    "warmup_steps": Whole,
    "decay_share": Share,
    "clip_grad_norm": Annotated[Clipping, BeforeValidator(_parse_mapping)] | None,
    "enable_amp": bool | None,
    "eval_step": Whole,
    "eval_after": Whole,
    "stopping_step": Whole,
    "valid_metric": Annotated[str, AfterValidator(_metric)],
    "valid_users": Count | None,
    "topk": Annotated[_list_of(_count_to(limits.TOPK)), Field(min_length=1)],
    "eval_batch_size": Count,
    "history_events": Literal["auto", "all", "target"],
    # Layers
    "hidden_size": Count,
    "embedding_size": Count,
    "inner_size": Count,
    "n_layers": Count,
    "n_heads": Count,
    "hidden_dropout_prob": Dropout,
    "attn_dropout_prob": Dropout,
    "input_dropout_prob": Dropout,
    "dropout_prob": Dropout,
    "temperature": Positive,
    "negatives": Count,
    "loss_type": Annotated[Name, AfterValidator(str.upper)],
    # GCB
    "item_vectors": Literal["auto", "text", "cooccurrence", "file", "random"],
    "text_encoder": FilePath | None,
    "item_vector_file": FilePath | None,
    "vector_size": _count_to(4096) | None,
    "whitening": Share,
    "neighbor_weight": Weight,
    "quantizer": Literal["kmeans", "rqvae"],
    "code_levels": _count_to(8),
    "codebook_size": Annotated[int, Field(ge=2, le=65536)],
    "rqvae_steps": Count,
    "decoder_size": Count,
    "id_dropout_prob": Share,
    "code_loss_weight": Positive,
    "beams": _count_to(limits.BEAMS),
    "rerank": bool,
    "code_score_weight": Share,
    "evidence_weight": Weight | Literal["auto"],
    "generator": Literal["steps", "t5"],
    "use_codes": bool,
    "step_lists": Literal["marginal", "chains"],
    "chain_beams": _count_to(limits.BEAMS),
    "score_chains": bool,
    "head_size": Count,
    "constrained": bool,
    "train_examples": Literal["prefixes", "last"],
    # TDBSR
    "use_teem": bool,
    "use_mask": bool,
    "use_hitm": bool,
    "use_abip": bool,
    "use_idem": bool,
    "tail_share": Share,
    "tail_alpha": Share,
    "tail_beta": Share,
    "tail_reach": _count_to(limits.WINDOW),
    "tail_write_back": bool,
    "recent_items": Count,
    "trend_threshold": Annotated[float, Field(ge=-1, le=1)],
    "token_inner_size": Count,
    "intent_length": _count_to(limits.WINDOW),
    "trend_weight": Share,
    "learn_trend_weight": bool,
    "gate_bias": Annotated[float, Field(ge=-10, le=10)],
    "tie_outputs": bool,
    "repeat_mixture": bool,
    "repeat_size": Count,
    "repeat_layers": Whole,
    "auxiliary_ratio": Weight,
    # RecBole's models
    "multi_step": Literal["auto", "feedback", "reuse"],
    "mask_ratio": Annotated[float, Field(gt=0, le=1)],
    "ft_ratio": Share,
}

_STRICTNESS = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


def typed(key: str, value: Any, default: Any = None) -> Any:
    """`value` in the type of its setting. A key of RecBole's or the user's follows its default."""
    try:
        if key in TYPES:
            return convert(key, value, TYPES[key])
        value = _guess_types(value)
    except (yaml.YAMLError, TypeError):
        raise InputError(f"{key} cannot be {value!r}") from None
    if isinstance(default, list):
        return _guess_types(split_list(value))
    if isinstance(default, int) and not isinstance(default, bool) and isinstance(value, float):
        return value  # RecBole writes some fractional settings with a whole default.
    return convert(key, value, type(default)) if isinstance(default, int | float | str) else value


def convert(name: str, value: Any, kind: Any) -> Any:
    """`value` as `kind`, or an error that names it."""
    try:
        # As text, True suits a switch and nothing else; as itself, it would pass for 1.
        value = str(value) if isinstance(value, bool) else value
        return TypeAdapter(kind, config=_STRICTNESS).validate_python(value)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError(f"{name} cannot be {value!r}: {reason[0].lower()}{reason[1:]}") from None


def _guess_types(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _guess_types(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_guess_types(inner) for inner in value]
    return yaml.load(value, TypedLoader) if isinstance(value, str) and value else value
