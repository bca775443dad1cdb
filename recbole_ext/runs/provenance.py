"""What settles a run's figures beside its settings and data: the code, and the kind of device."""

import hashlib
import inspect
import platform
import secrets
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from recbole_ext.recbole.config import given_class
from recbole_ext.settings.common import Settings
from recbole_ext.system.hardware import has_fast_bfloat16

_PACKAGE = Path(__file__).parents[1]
_NO_PART_IN_A_RUN = ("cli", "reports", "serving")
_LIBRARIES = (
    *("faiss-cpu", "numpy", "pandas", "pyarrow", "recbole", "scikit-learn", "scipy"),
    *("sentence-transformers", "torch", "transformers"),
)


def provenance(settings: Settings) -> dict[str, Any]:
    own_class = given_class(settings)
    return {
        "code": _package_digest(),
        "libraries": {name: _version(name) for name in _LIBRARIES},
        "own_class": [_class_digest(base) for base in own_class.__mro__] if own_class else None,
        "device": _device_kind(settings.device),
    }


@cache
def _package_digest() -> str:
    """Of the source, since a checkout changes without a new version number."""
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        if path.relative_to(_PACKAGE).parts[0] not in _NO_PART_IN_A_RUN:
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _class_digest(cls: type) -> str:
    """Of its whole module, which holds its helpers. A class without source matches nothing."""
    if cls.__module__.partition(".")[0] in ("abc", "builtins", "recbole", "torch", "typing"):
        return ""
    try:
        return hashlib.sha256(Path(inspect.getfile(cls)).read_bytes()).hexdigest()
    except (OSError, TypeError):
        return secrets.token_hex()


@cache
def _version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None


def _device_kind(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    instructions = torch.backends.cpu.get_cpu_capability()
    return f"{platform.system()} {platform.machine()} {instructions} {has_fast_bfloat16(device)}"
