"""A model class that the user names as `my_file.py:MyModel`."""

import sys
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from recbole_ext.errors import InputError, did_you_mean

T = TypeVar("T")


def imported(model: T) -> T | type:
    """The class, if `model` names a file. This runs the file, so nothing stored may reach it."""
    if not isinstance(model, str) or not (model.endswith(".py") or ".py:" in model):
        return model
    file, _, name = model.partition(".py:")
    if not name:
        raise InputError(f"name the class after its file, as in {model.rstrip(':')}:MyModel")
    if not (path := Path(f"{file}.py").expanduser().resolve()).is_file():
        raise InputError(f"there is no file {path}")
    members = vars(_module(path, path.stat().st_mtime_ns))
    classes = {key: value for key, value in members.items() if isinstance(value, type)}
    if name not in classes:
        raise InputError(f"{path} has no class {name}{did_you_mean(name, classes)}")
    return classes[name]


@cache
def _module(path: Path, version: int) -> ModuleType:
    """As for a script, the modules beside the file can be imported while it runs."""
    spec = spec_from_file_location(f"model_file_{path.stem}", path)
    assert spec
    assert spec.loader
    sys.modules[spec.name] = module = module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    try:
        spec.loader.exec_module(module)
    finally:
        sys.path.remove(str(path.parent))
    return module
