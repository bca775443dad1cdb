"""What the log tells a RecBole user about settings that do not act as they would in RecBole."""

from collections.abc import Collection, Mapping
from typing import Any

from tabulate import tabulate

from recbole_ext.recbole.keys import recbole_defaults
from recbole_ext.settings.common import Settings

# A file with one of these keys was written for RecBole. A script's `Config` always has `metrics`.
_SIGNS_OF_RECBOLE = {"eval_args", "load_col", "metrics", "train_neg_sample_args", "neg_sampling"}
# Defaults that change no figure, or that differ from RecBole's only in how they are written.
_UNREMARKABLE = {
    *("gpu_id", "data_path", "state", "eval_batch_size"),
    *("train_neg_sample_args", "load_col", "metrics"),
}
# What RecBole does, in settings that it lacks or writes otherwise.
_AS_RECBOLE_ACTS = {
    "user_inter_num_interval": None,
    "item_inter_num_interval": None,
    "split": "leave_k_out",
    "train_short_users": True,
    "test_short_users": True,
    "warmup_steps": 0,
    "decay_share": 0,
    "valid_users": "all",
    "ranker": False,
}


def notes(settings: Settings, given: Mapping[str, Any], from_files: Collection[str]) -> list[str]:
    """Defaults are listed for those who brought a RecBole config, and under `state: debug`."""
    found = []
    expects_recbole = settings.state == "debug" or not _SIGNS_OF_RECBOLE.isdisjoint(from_files)
    if expects_recbole and (rows := _other_defaults(settings, given)):
        table = tabulate(rows, ("setting", "here", "RecBole"), "plain", disable_numparse=True)
        found.append("\n    ".join(["defaults that differ from RecBole's:", *table.splitlines()]))
    if given.get("gpu_id") is not None and settings.use_gpu and settings.device.type == "cpu":
        found.append(f"gpu_id is {settings.gpu_id}, but torch sees no GPU; using the CPU")
    return found


def _other_defaults(settings: Settings, given: Collection[str]) -> list[tuple[str, str, str]]:
    """Each setting that the user left alone and that RecBole would set otherwise."""
    theirs = recbole_defaults() | _AS_RECBOLE_ACTS
    if recbole_class := getattr(settings, "recbole_class", None):
        from recbole_ext.recbole.views import model_defaults  # It imports RecBole's `Config`.

        theirs |= model_defaults(recbole_class, ours=False)
    return [
        (key, "auto" if value is None else str(value), str(theirs[key]))
        for key, value in settings.values().items()
        if key not in given and key not in _UNREMARKABLE and value != theirs.get(key, value)
    ]
