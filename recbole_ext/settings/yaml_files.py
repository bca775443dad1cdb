"""Reading YAML so that a value stays text until its setting's type is known."""

import re
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from recbole_ext.errors import InputError

PROPERTIES = Path(__file__).resolve().parents[1] / "properties"
RECBOLE = Path(str(files("recbole")))


class TypedLoader(yaml.SafeLoader):
    """Plain YAML, except that `1e-3` is a number, as it is in RecBole."""


TypedLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


class TextLoader(yaml.SafeLoader):
    """Every scalar but null is text, so that `007` and `no` survive. A key has only one value."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen: dict[str, str] = {}
        for key, value in node.value:
            if seen.setdefault(str(key.value), text := yaml.serialize(value)) != text:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
        return super().construct_mapping(node, deep)


def read_settings(path: Path, loader: type[yaml.SafeLoader] = TextLoader) -> dict[str, Any]:
    """The `key: value` pairs of a YAML file."""
    try:
        settings = yaml.load(path.read_bytes(), loader)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark or error.problem_mark
        where = f"{path}, line {mark.line + 1}" if mark else path
        hint = '; an interval needs quotes, as in "[5,inf)"' if "flow" in str(error.context) else ""
        raise InputError(f"{where}: {error.problem}{hint}") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    if settings is not None and not isinstance(settings, dict):
        raise InputError(f"{path} must hold `key: value` lines")
    return {str(key): value for key, value in (settings or {}).items()}


def shipped(kind: str) -> dict[str, Path]:
    """The YAML files under `properties/<kind>`, by name."""
    return {path.stem: path for path in sorted((PROPERTIES / kind).glob("*.yaml"))}
