"""The file format of models and checkpoints: safetensors, with a version and a checksum."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from recbole_ext.errors import InputError
from recbole_ext.system.files import replacing
from recbole_ext.system.tensors import json_tensor, tensor_json

FORMAT_VERSION = 2
_METADATA = "facts.json"


class Stored(NamedTuple):
    tensors: dict[str, Tensor]
    metadata: dict[str, Any]
    version: int


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, Any]) -> None:
    """Write tensors and JSON as one file, which appears whole or not at all."""
    plain, storages = {_METADATA: json_tensor(metadata)}, set()
    for name, tensor in tensors.items():
        plain[name] = tensor.detach().cpu().contiguous()
        if (storage := plain[name].untyped_storage().data_ptr()) in storages:
            plain[name] = plain[name].clone()  # safetensors refuses tied weights.
        storages.add(storage)
    with replacing(path) as scratch:
        scratch.touch()
        mode = scratch.stat().st_mode
        try:
            save_file(
                plain, scratch, {"format_version": str(FORMAT_VERSION), "crc32": _checksum(plain)}
            )
        except SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from None
        scratch.chmod(mode)


def load_tensors(path: Path) -> Stored:
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
            version = int(header["format_version"])
            # Copies, since Windows cannot replace a file while a tensor maps it.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, ValueError) as error:
        raise InputError(
            f"{path} is damaged, or was not written by recbole-ext ({error})"
        ) from None
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this recbole-ext reads up to "
            f"{FORMAT_VERSION}; upgrade it"
        )
    if header.get("crc32") != _checksum(tensors):
        raise InputError(f"{path} is damaged: its contents do not match its checksum")
    return Stored(tensors, tensor_json(tensors.pop(_METADATA)), version)


def is_stored(path: Path) -> bool:
    """Whether `save_tensors` wrote this file, in any version."""
    try:
        with safe_open(path, "pt") as file:
            return {"format_version", "crc32"} <= set(file.metadata() or {})
    except (SafetensorError, OSError):
        return False


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def section(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The reverse of `prefixed`."""
    start = f"{prefix}/"
    return {name.removeprefix(start): t for name, t in tensors.items() if name.startswith(start)}


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    value = 0
    for name in sorted(tensors):
        value = zlib.crc32(f"{name}{list(tensors[name].shape)}".encode(), value)
        if tensors[name].numel():
            value = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, value)
    return f"{value:08x}"
