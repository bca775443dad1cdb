"""Each of RecBole's general keys is honoured, harmless or not supported: docs/recbole-keys.md."""

from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher
from functools import cache
from typing import Any

from recbole_ext.recbole.settings import BaselineSettings
from recbole_ext.settings.types import like_default
from recbole_ext.settings.yaml_files import RECBOLE, TypedLoader, read_settings

# These become settings of ours that have other names.
TRANSLATED = ("eval_args",)
HARMLESS = (
    *("worker", "reproducibility", "device", "nproc", "world_size", "ip", "port", "config_files"),
    *("save_dataset", "dataset_save_path", "save_dataloaders", "dataloaders_save_path"),
    *("loss_decimal_place", "metric_decimal_place", "enable_scaler"),
    *("repeatable", "valid_metric_bigger", "unused_col", "threshold"),
    *("LABEL_FIELD", "NEG_PREFIX", "POSITION_FIELD", "MODEL_TYPE", "MODEL_INPUT_TYPE", "eval_type"),
    *("HEAD_ENTITY_ID_FIELD", "TAIL_ENTITY_ID_FIELD", "RELATION_ID_FIELD", "ENTITY_ID_FIELD"),
    *("kg_reverse_r", "entity_kg_num_interval", "relation_kg_num_interval"),
    *("alias_of_entity_id", "alias_of_relation_id"),
)
# Each with the one value that asks for nothing. Lists of items always share the items' numbers.
NOT_SUPPORTED: dict[str, Any] = {
    "shuffle": True,
    "alias_of_user_id": None,
    "alias_of_item_id": None,
    "additional_feat_suffix": None,
    "preload_weight": None,
    "discretization": None,
}
# A model class may read these, and so they are settings of the classes that do.
OF_MODELS = ("transform", "require_pow")
# Keys of older versions, which RecBole now ignores, with their successors.
RETIRED = {
    **dict.fromkeys(("neg_sampling", "training_neg_sample_num"), "train_neg_sample_args"),
    "training_neg_sample_distribution": "train_neg_sample_args",
    **dict.fromkeys(("eval_setting", "split_ratio", "leave_one_num", "group_by_user"), "eval_args"),
    **dict.fromkeys(("min_user_inter_num", "max_user_inter_num"), "user_inter_num_interval"),
    **dict.fromkeys(("min_item_inter_num", "max_item_inter_num"), "item_inter_num_interval"),
    **dict.fromkeys(("lowest_val", "highest_val", "equal_val", "not_equal_val"), "val_interval"),
    "fields_in_same_space": "alias_of_item_id",
}
_VALUE_METRICS = ("gauc", "auc", "mae", "rmse", "logloss")


@cache
def recbole_defaults() -> dict[str, Any]:
    """What RecBole's `Config` holds for any sequential model."""
    defaults: dict[str, Any] = {}
    for name in ("overall", "dataset/sample", "quick_start_config/sequential"):
        defaults |= read_settings(RECBOLE / "properties" / f"{name}.yaml", TypedLoader)
    return defaults


def is_general(key: str) -> bool:
    """Whether RecBole has, or had, this key for every model."""
    return key in recbole_defaults() or key in HARMLESS or key in RETIRED


def unsupported(values: Mapping[str, Any]) -> list[str]:
    """What these values ask for, outside `eval_args`, that cannot be done here."""
    found = []
    history = f"{values.get('ITEM_ID_FIELD', 'item_id')}{values.get('LIST_SUFFIX', '_list')}"
    for key, neutral in NOT_SUPPORTED.items():
        value = like_default(key, values.get(key, neutral), None)
        if value not in (neutral, [], {}) and (key, value) != ("alias_of_item_id", [history]):
            found.append(f"{key}: {value}")
    metrics = [*like_default("metrics", values.get("metrics") or [], [])]
    metrics.append(str(values.get("valid_metric")).partition("@")[0])
    found += [
        f"the metric {m}" for m in dict.fromkeys(map(str, metrics)) if m.lower() in _VALUE_METRICS
    ]
    if str(values.get("learner")).lower() == "sparse_adam":
        found.append("learner: sparse_adam")
    negatives = like_default("train_neg_sample_args", values.get("train_neg_sample_args"), None)
    if isinstance(negatives, dict) and negatives.get("dynamic"):
        found.append("train_neg_sample_args with dynamic")
    return found


def near_miss(key: str, declared: Iterable[str]) -> str | None:
    """The key that this one misspells, by a letter or its case, unless another model has it."""
    for name in (*declared, *TRANSLATED, *NOT_SUPPORTED):
        blocks = SequenceMatcher(None, key.lower(), name.lower()).get_matching_blocks()
        differences = len(key) + len(name) - 2 * sum(block.size for block in blocks)
        is_close = differences <= (2 if len(key) > 4 else 1) and abs(len(key) - len(name)) <= 1
        if is_close and not key[-1:].isdigit() and key not in _keys_of_all_models():
            return name
    return None


@cache
def _keys_of_all_models() -> set[str]:
    """Every model's keys, and those of `eval_args`, which a slip of indentation leaves outside."""
    from recbole_ext.model.registry import MODELS

    keys = {"mode", "order", "group_by", *BaselineSettings.names()}
    for find in MODELS.values():
        keys |= {
            *find({}).settings_class.names(),
            *find({"generator": "t5"}).settings_class.names(),
        }
    for path in (RECBOLE / "properties" / "model").glob("*.yaml"):
        keys |= read_settings(path, TypedLoader).keys()
    return keys
