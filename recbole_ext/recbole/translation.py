"""What RecBole's keys mean, as settings of ours."""

from collections.abc import Mapping
from typing import Any

from recbole_ext.errors import InputError
from recbole_ext.settings.types import ColumnLists, convert, like_default, split_list


def from_eval_args(given: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The settings that `eval_args` stands for, and its parts that are not supported."""
    args = like_default("eval_args", given.get("eval_args"), None) or {}
    if not isinstance(args, dict):
        raise InputError(f"eval_args is a mapping of split, group_by, order and mode, not {args}")
    refused = [f"eval_args.{key}" for key in args.keys() - {"split", "group_by", "order", "mode"}]
    if args.get("order", "TO") != "TO":
        refused.append(f"eval_args.order: {args['order']} (RecBole too needs TO for sequences)")
    if (group := str(args.get("group_by", "user")).lower()) not in ("user", "none"):
        refused.append(f"eval_args.group_by: {group}")

    # An `eval_args` that RecBole runs at all has an order, and then its default split is RS.
    split = args.get("split", {"RS": [0.8, 0.1, 0.1]} if "order" in args else None)
    settings: dict[str, Any] = {}
    if isinstance(split, dict) and list(split) == ["LS"]:
        settings = {"split": "leave_k_out", "leave_out": split["LS"]} | _short_users(given)
    elif isinstance(split, dict) and list(split) == ["RS"]:
        settings = {"split": "ratio", "split_ratios": split["RS"], "split_by_user": group == "user"}
    elif split not in (None, "None"):
        refused.append(f"eval_args.split: {split}")

    mode = args.get("mode") or {}
    modes = mode if isinstance(mode, dict) else {"valid": mode}
    for part in ("valid", "test") if modes else ():
        settings[f"{part}_mode"] = modes.get(part, modes.get("valid", modes.get("test", "full")))
    if "labeled" in modes.values():
        refused.append("eval_args.mode: labeled")
    return settings, refused


def from_load_col(given: Mapping[str, Any], layer: Mapping[str, Any]) -> dict[str, Any]:
    """A `load_col` that RecBole could run gives RecBole's events, each of which is a target."""
    columns = convert("load_col", given.get("load_col", {}), ColumnLists | None)
    if columns is not None and "inter" not in columns:
        return {}
    values = {**layer, **given}
    dropped = convert("unload_col", values.get("unload_col") or {}, ColumnLists).get("inter", [])
    loaded = columns["inter"] if columns else ["*"]

    def is_loaded(column: str) -> bool:
        return (loaded == ["*"] or column in loaded) and column not in dropped

    settings: dict[str, Any] = {"filter_inter_by_user_or_item": True} | _short_users(given)
    if not any(given.get(key) for key in ("BEHAVIOR_FIELD", "target_behavior", "rating_behaviors")):
        settings["target_behavior"] = None
        if not is_loaded(values.get("BEHAVIOR_FIELD") or "behavior"):
            settings["BEHAVIOR_FIELD"] = None
        if not is_loaded(values.get("RATING_FIELD") or "rating"):
            settings["rating_behaviors"] = None
    return settings


def _short_users(given: Mapping[str, Any]) -> dict[str, Any]:
    """RecBole trains on every user and tests all that it can, unless they are to be dropped."""
    return {"train_short_users": True, "test_short_users": given.get("train_short_users", True)}


def from_gpu_id(value: Any) -> dict[str, Any]:
    """RecBole sees the devices that it lists, and takes the first; "" and -1 show it none."""
    first = [*split_list("" if value is None else value), -1][0]
    return {"gpu_id": None, "use_gpu": False} if str(first) == "-1" else {"gpu_id": first}


def for_baseline(given: Mapping[str, Any]) -> dict[str, Any]:
    """RecBole's rate is constant and its patience counts epochs, so our defaults step aside."""
    settings: dict[str, Any] = {}
    has_schedule = given.get("preset") or {"warmup_steps", "decay_share"} & given.keys()
    if "learning_rate" in given and not has_schedule:
        settings |= {"warmup_steps": 0, "decay_share": 0}
    if "stopping_step" in given:
        settings["eval_step"] = 1
    return settings
