"""How an encoder's authors say to use it, from the files that sentence-transformers saves."""

import json
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from safetensors.torch import load
from torch import Tensor, nn

log = logging.getLogger(__name__)

# Each takes states and their positions, from 1. [batch, tokens, width], [tokens] -> [batch, width]
POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda states, _: states[:, 0],
    "max": lambda states, _: states.amax(dim=1),
    "mean": lambda states, _: states.mean(dim=1),
    "mean_sqrt_len_tokens": lambda states, _: states.sum(dim=1) / states.shape[1] ** 0.5,
    "weightedmean": lambda states, positions: positions / positions.sum() @ states,
    "lasttoken": lambda states, _: states[:, -1],
}
_POOLING_FLAGS = {"cls": "cls_token", "max": "max_tokens", "mean": "mean_tokens"}
_POOLING_FLAGS["weightedmean"] = "weightedmean_tokens"
_ACTIVATIONS = {kind.__name__: kind for kind in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU, nn.SiLU)}
# E5 has no prompt file. Its authors ask for "query: " wherever vectors serve as features.
_E5 = re.compile(r"(?<![a-z0-9])e5[-_](small|base|large)(?![-_]instruct)", re.IGNORECASE)


class Recipe(BaseModel):
    """The steps from a text to its vector. The defaults suit a model that has no such files."""

    subfolder: str = ""  # of the transformer
    prompt: str = ""
    lowercase: bool = False
    max_tokens: int | None = None  # by default, what the model can take
    pooling: list[str] = ["mean"]
    pools_prompt: bool = True
    layers: list[tuple[str, str]] = []  # after pooling: each one's kind and subfolder


def read_recipe(encoder: str) -> Recipe:
    """Raises ValueError for a step that only the encoder's own code could take."""
    recipe = Recipe()
    modules = _read_json(encoder, "modules.json") or []
    for module in modules:
        kind, folder = module["type"].rpartition(".")[2], module["path"]
        if not module["type"].startswith("sentence_transformers."):
            raise ValueError(f"its module {module['type']} is custom code, which is never run")
        if kind == "Transformer":
            config = _read_json(encoder, folder, "sentence_bert_config.json") or {}
            recipe.subfolder, recipe.max_tokens = folder, config.get("max_seq_length")
            recipe.lowercase = config.get("do_lower_case", False)
        elif kind == "Pooling":
            config = json.loads(_require(encoder, folder, "config.json").read_bytes())
            recipe.pooling = _pooling_modes(config)
            recipe.pools_prompt = config.get("include_prompt", True)
        elif kind in ("Dense", "Normalize"):
            recipe.layers.append((kind, folder))
        elif kind != "Dropout":
            raise ValueError(f"its {kind} module is not supported")
    config = (_read_json(encoder, "config_sentence_transformers.json") if modules else None) or {}
    prompts = config.get("prompts") or {}
    names = (config.get("default_prompt_name"), "document", "passage", "corpus")
    recipe.prompt = next((prompts[name] for name in names if prompts.get(name)), "")
    if not any(prompts.values()):
        origin = (_read_json(encoder, recipe.subfolder, "config.json") or {}).get("_name_or_path")
        recipe.prompt = "query: " if _E5.search(f"{encoder} {origin}") else ""
    return recipe


def load_layer(encoder: str, kind: str, folder: str) -> Callable[[Tensor], Tensor]:
    """One of a recipe's `layers`."""
    if kind == "Normalize":
        return nn.functional.normalize
    config = json.loads(_require(encoder, folder, "config.json").read_bytes())
    activation = config.get("activation_function", "torch.nn.Tanh")
    name = activation.rpartition(".")[2]
    if not activation.startswith("torch.") or name not in _ACTIVATIONS:
        raise ValueError(f"the activation {activation} of its Dense module is not supported")
    if config.get("use_residual"):
        raise ValueError("a Dense module with a residual connection is not supported")
    weights = load(_require(encoder, folder, "model.safetensors").read_bytes())
    linear = nn.Linear(config["in_features"], config["out_features"], "linear.bias" in weights)
    linear.load_state_dict({key.removeprefix("linear."): value for key, value in weights.items()})
    return nn.Sequential(linear, _ACTIVATIONS[name]())


def _pooling_modes(config: dict[str, Any]) -> list[str]:
    """Newer files name the modes, and older ones have a flag for each."""
    flagged = [m for m in POOLINGS if config.get(f"pooling_mode_{_POOLING_FLAGS.get(m, m)}")]
    named = config.get("pooling_mode") or flagged or "mean"
    modes = [named] if isinstance(named, str) else list(named)
    if not set(modes) <= POOLINGS.keys():
        raise ValueError(f"its pooling {named} is not supported")
    return modes


def _read_json(encoder: str, *parts: str) -> Any:
    path = _find(encoder, *parts)
    return path and json.loads(path.read_bytes())


def _require(encoder: str, *parts: str) -> Path:
    if path := _find(encoder, *parts):
        return path
    raise ValueError(f"it has no {'/'.join(parts)}")


def _find(encoder: str, *parts: str) -> Path | None:
    """A file of an encoder in a folder or on the hub, if it has that file."""
    import huggingface_hub as hub
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    name = "/".join(filter(None, parts))
    if Path(encoder).is_dir():
        return Path(encoder, name) if Path(encoder, name).is_file() else None
    try:
        return Path(hub.hf_hub_download(encoder, name))
    except LocalEntryNotFoundError:
        if hub.try_to_load_from_cache(encoder, "config.json") is None:
            raise
        if hub.try_to_load_from_cache(encoder, name) is None:
            log.warning(f"the hub did not say whether {encoder} has a {name}; going on without it")
    except EntryNotFoundError:
        pass
    return None
